//! Why a request has no result.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::protocol::{Json, Object, RpcError, code};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// The request breaks the protocol.
    Malformed,
    /// The request is well formed but cannot be served as asked.
    Invalid,
    /// Nothing has that name.
    Unknown,
    /// Policy forbids it. The caller is told exactly what `Unknown` says.
    Denied,
    /// Refused before the body was read, with this HTTP status.
    Http(u16),
    /// No usable credentials. `rejected` says that some were sent.
    Unauthenticated {
        rejected: bool,
    },
    /// A token with these scopes would be allowed.
    NeedsScope(Vec<String>),
    RateLimited(Duration),
    /// A cap on sessions, streams, processes or the like was reached.
    Overloaded,
    /// Nothing reached the upstream, so another attempt is safe.
    Unreachable,
    /// The upstream turned the request away unread with this HTTP status, so another attempt is safe.
    Refused(u16),
    /// The upstream failed after the request was sent. It may have run.
    Broken,
    Timeout,
    Cancelled,
    /// The upstream's own JSON-RPC error.
    Upstream,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub kind: Kind,
    pub error: Box<RpcError>,
}

impl Failure {
    pub fn new(kind: Kind, code: i64, message: impl Into<String>) -> Self {
        Self { kind, error: Box::new(RpcError::new(code, message)) }
    }

    pub fn with_data(mut self, data: impl Into<Json>) -> Self {
        self.error.data = Some(data.into());
        self
    }

    /// JSON-RPC has no code for these, so they borrow their HTTP status, which lies outside its reserved range.
    pub fn http(status: u16, message: impl Into<String>) -> Self {
        Self::new(Kind::Http(status), status.into(), message)
    }

    pub fn too_large(limit: usize) -> Self {
        Self::http(413, format!("The request is larger than {limit} bytes (`caps.request_bytes`)"))
    }

    pub fn malformed(error: RpcError) -> Self {
        Self { kind: Kind::Malformed, error: Box::new(error) }
    }

    pub fn mismatch(cause: impl fmt::Display) -> Self {
        Self::new(Kind::Malformed, code::HEADER_MISMATCH, format!("Header mismatch: {cause}"))
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, code::INVALID_PARAMS, message)
    }

    pub fn unknown(noun: &str, name: &str) -> Self {
        Self::new(Kind::Unknown, code::INVALID_PARAMS, format!("Unknown {noun}: {}", excerpt(name)))
    }

    pub fn unknown_method(method: &str) -> Self {
        Self::new(Kind::Unknown, code::METHOD_NOT_FOUND, format!("Method not found: {}", excerpt(method)))
    }

    pub fn missing_capability(required: Json) -> Self {
        let message = format!("This request needs the client capability {}", required.text());
        Self::new(Kind::Invalid, code::MISSING_CAPABILITY, message)
            .with_data(Object::new().with("requiredCapabilities", required))
    }

    pub fn unauthenticated(rejected: bool, message: impl Into<String>) -> Self {
        Self::new(Kind::Unauthenticated { rejected }, 401, message)
    }

    pub fn at_cap(what: &str, setting: &str, cap: usize) -> Self {
        Self::new(
            Kind::Overloaded,
            503,
            format!("Too many {what}: the limit is {cap} (`{setting}`), some of which is kept for other callers"),
        )
    }

    pub fn broken(message: impl Into<String>) -> Self {
        Self::new(Kind::Broken, code::INTERNAL, message)
    }

    pub fn cancelled() -> Self {
        Self::new(Kind::Cancelled, code::INTERNAL, "The request was cancelled")
    }

    /// `cause` continues the sentence "Upstream `name` …".
    pub fn of_upstream(kind: Kind, upstream: &str, cause: impl fmt::Display) -> Self {
        Self::new(kind, code::INTERNAL, format!("Upstream `{upstream}` {cause}"))
    }

    /// Whether the request was refused unrun because its headers and its body disagree.
    pub fn is_header_mismatch(&self) -> bool {
        self.kind == Kind::Malformed && self.code() == code::HEADER_MISMATCH
    }

    pub fn code(&self) -> i64 {
        self.error.code
    }
}

impl From<RpcError> for Failure {
    fn from(error: RpcError) -> Self {
        Self { kind: Kind::Upstream, error: Box::new(error) }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(excerpt(&self.error.message))
    }
}

impl std::error::Error for Failure {}

/// Bounds the text of others that goes into a message or a log.
fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(1024)]
}
