//! What the layers hand each other.

mod body;
mod caller;
mod failure;
mod lines;
mod living;
mod random;
mod share;
mod sink;
mod socket;
mod unread;
mod upload;

use std::sync::Arc;

use http::HeaderMap;

pub use body::{Body, BoxError};
pub use caller::{Caller, SessionId};
pub use failure::{Failure, Kind};
pub use lines::{Line, PIPE_BUFFER, read_line, write_lines};
pub use living::Living;
pub use random::{random_bytes, random_id};
pub use share::{Holdings, Resource};
pub use sink::{Outgoing, Sink, SinkReader};
pub use socket::{MAX_BUFFER, Observer, Socket};
pub use unread::Unread;
pub use upload::Upload;

use crate::protocol::{Object, Request};

/// A stateless result, or why there is none.
pub type Reply = Result<Object, Failure>;

/// Who a request is from, and what came with it besides the body.
#[derive(Clone)]
pub struct Origin {
    pub caller: Arc<Caller>,
    /// Set for session-era clients.
    pub session: Option<SessionId>,
    /// The client's headers. Only what is copied out by name goes any further.
    pub headers: Arc<HeaderMap>,
    /// Whether the client sends `Mcp-Param-*` headers itself, as only stateless ones on HTTP do.
    pub mirrors_params: bool,
}

impl Origin {
    /// Portico itself, listing or probing.
    pub fn gateway() -> Self {
        Self::of(Caller::gateway())
    }

    /// A request that did not come over HTTP.
    pub fn of(caller: Arc<Caller>) -> Self {
        Self { caller, session: None, headers: Arc::default(), mirrors_params: false }
    }
}

/// One stateless request in flight. Dropping the future that serves it cancels it.
#[derive(Clone)]
pub struct Call {
    pub origin: Origin,
    pub request: Request,
    /// The `Mcp-Param-*` headers to send on.
    pub mirrored: HeaderMap,
    pub sink: Sink,
}

impl Call {
    pub fn new(origin: Origin, request: Request, sink: Sink) -> Self {
        Self { origin, request, mirrored: HeaderMap::new(), sink }
    }
}
