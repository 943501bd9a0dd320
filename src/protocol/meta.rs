//! Reserved `_meta` keys and the members that mark a stateless result.

use super::{Json, Object};

pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
pub const PROGRESS_TOKEN: &str = "progressToken";
pub const TRACEPARENT: &str = "traceparent";
pub const TRACESTATE: &str = "tracestate";
/// Stands for a session-era client's error, in one input response or in place of all. It never leaves the gateway.
pub const CLIENT_ERROR: &str = "portico/error";

/// In place of all input responses: asks only to hear when a parked call's question is withdrawn. Internal too.
pub const AWAIT_WITHDRAWAL: &str = "portico/await-withdrawal";
/// What a stateless request says about its client, and a session says once.
pub const PER_REQUEST: [&str; 4] = [VERSION, CAPABILITIES, CLIENT_INFO, LOG_LEVEL];

pub const STATELESS_VERSION: Json = Json::literal("\"2026-07-28\"");
pub const COMPLETE: Json = Json::literal("\"complete\"");
pub const INPUT_REQUIRED: Json = Json::literal("\"input_required\"");
pub const PRIVATE: Json = Json::literal("\"private\"");
pub const PUBLIC: Json = Json::literal("\"public\"");

macro_rules! portico {
    () => {
        concat!(r#"{"name":"portico","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#)
    };
}

/// How Portico introduces itself, as a client and as a server.
pub const PORTICO: Json = Json::literal(portico!());
/// The `_meta` of Portico's own results.
pub const FROM_PORTICO: Json = Json::literal(concat!(r#"{"io.modelcontextprotocol/serverInfo":"#, portico!(), "}"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultType {
    Complete,
    InputRequired,
    Task,
    /// Of an extension that the gateway does not know.
    Other,
}

impl ResultType {
    pub fn of(result: &Object) -> Self {
        match result.string("resultType").as_deref() {
            Some("input_required") => Self::InputRequired,
            Some("task") => Self::Task,
            Some("complete") | None => Self::Complete,
            Some(_) => Self::Other,
        }
    }
}

pub fn complete() -> Object {
    Object::new().with("resultType", COMPLETE)
}
