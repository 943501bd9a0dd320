//! An MCP server cheap enough to leave the proxy as the bottleneck. It is this binary, started again.

mod changing;
pub mod http;
pub mod huge;
mod message;
mod reply;
mod server;
pub mod stdio;
mod streams;

pub use message::Message;
