//! MCP with no I/O and no clock.

pub mod bulk;
pub mod capabilities;
pub mod envelope;
pub mod headers;
pub mod json;
pub mod level;
pub mod meta;
pub mod method;
pub mod params;
pub mod pieces;
pub mod rope;
pub mod scanner;
pub mod shape;
pub mod splice;
pub mod sse;
pub mod template;
pub mod verdict;
pub mod version;

pub use envelope::{Message, Notification, Request, Response, RpcError, code};
pub use json::{Json, Object};
pub use level::Level;
pub use method::{ListKind, Method};
pub use pieces::Pieces;
pub use rope::Rope;
pub use version::Version;
