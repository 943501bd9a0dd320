//! JSON-RPC messages. Only the envelope is read; payloads stay as their text.

use bytes::Bytes;
use bytestring::ByteString;
use serde::{Deserialize, Serialize};

use super::json::MAX_MEMBERS;
use super::{Json, Level, Method, Object, Rope, meta};

pub mod code {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    /// Servers could use these for their own ends before 2026-07-28.
    pub const RESERVED: std::ops::RangeInclusive<i64> = -32099..=HEADER_MISMATCH;
    /// Session era only.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    /// 2025-11-25 only.
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;
}

#[derive(Clone, Debug)]
pub enum Message {
    Request(Request),
    Notification(Notification),
    Response(Response),
}

#[derive(Clone, Debug)]
pub struct Request {
    pub id: Json,
    pub method: Method,
    /// Without `_meta`.
    pub params: Object,
    pub meta: Object,
}

#[derive(Clone, Debug)]
pub struct Notification {
    pub method: ByteString,
    pub params: Object,
}

#[derive(Clone, Debug)]
pub struct Response {
    pub id: Option<Json>,
    pub outcome: Result<Object, RpcError>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }
}

/// A message that could not be read, with its id if that much was clear.
#[derive(Debug)]
pub struct Malformed {
    pub id: Option<Json>,
    pub error: RpcError,
}

impl Malformed {
    fn syntax(cause: impl std::fmt::Display) -> Self {
        Self { id: None, error: RpcError::new(code::PARSE, format!("The message is not valid JSON: {cause}")) }
    }
}

/// What one HTTP body or line holds.
pub enum Payload {
    One(Message),
    Batch(Vec<Result<Message, Malformed>>),
}

pub const MAX_BATCH: usize = 100;

impl Payload {
    pub fn parse(bytes: Bytes) -> Result<Self, Malformed> {
        let text = ByteString::try_from(bytes).map_err(Malformed::syntax)?;
        if text.trim_start().starts_with('{') {
            return Message::from_text(&text).map(Self::One);
        }
        let invalid = |cause: &str| Malformed { id: None, error: RpcError::new(code::INVALID_REQUEST, cause) };
        let not_an_object = |value: &Json| invalid(&no_object("A JSON-RPC message", value));
        let json = Json::parse(&text).map_err(Malformed::syntax)?;
        match json.count().ok_or_else(|| not_an_object(&json))? {
            0 => return Err(invalid("The batch is empty")),
            1..=MAX_BATCH => {}
            _ => return Err(invalid(&format!("A batch may hold at most {MAX_BATCH} messages"))),
        }
        let items = json.array().into_iter().flatten();
        Ok(Self::Batch(
            items.map(|item| Message::from_object(item.object().ok_or_else(|| not_an_object(&item))?, None)).collect(),
        ))
    }
}

impl Message {
    pub fn parse(bytes: Bytes) -> Result<Self, Malformed> {
        Self::from_text(&ByteString::try_from(bytes).map_err(Malformed::syntax)?)
    }

    /// Nearly every message has one object as its `params` or `result`, and is then read in one pass.
    fn from_text(text: &ByteString) -> Result<Self, Malformed> {
        let parsed = Object::parse_with(text, &["params", "result"]).or_else(|_| Object::parse_with(text, &[]));
        let (envelope, payload) = parsed.map_err(Malformed::syntax)?;
        Self::from_object(envelope, payload)
    }

    fn from_object(mut envelope: Object, payload: Option<Object>) -> Result<Self, Malformed> {
        let id = envelope.get("id").filter(|id| id.is_id()).cloned();
        let fail = |code, cause: &str| Malformed { id: id.clone(), error: RpcError::new(code, cause) };
        let invalid = |cause: &str| fail(code::INVALID_REQUEST, cause);
        if envelope.get("jsonrpc").is_none_or(|version| version.text() != "\"2.0\"") {
            return Err(invalid("`jsonrpc` must be \"2.0\""));
        }
        let Some(method) = envelope.get("method") else {
            let outcome = match (envelope.get("error"), envelope.get("result")) {
                (Some(error), _) => Err(error
                    .decode()
                    .filter(|_| error.is_object())
                    .ok_or_else(|| invalid("`error` needs a code and a message"))?),
                (None, Some(result)) => {
                    Ok(payload.or_else(|| result.object()).ok_or_else(|| invalid(&no_object("`result`", result)))?)
                }
                (None, None) => return Err(invalid("The message has no `method`, `result` or `error`")),
            };
            return Ok(Self::Response(Response { id, outcome }));
        };
        let method = method.string().ok_or_else(|| invalid("`method` must be a string"))?;
        refuse_ambiguous(&envelope, &["id", "method", "params"]).map_err(|cause| invalid(&cause))?;
        let take_object = |from: &mut Object, key: &str| match from.remove(key) {
            Some(value) => {
                value.object().ok_or_else(|| fail(code::INVALID_PARAMS, &no_object(&format!("`{key}`"), &value)))
            }
            None => Ok(Object::new()),
        };
        let split = payload.filter(|_| envelope.get("params").is_some() && !envelope.has("result"));
        let mut params = split.map_or_else(|| take_object(&mut envelope, "params"), Ok)?;
        if !envelope.has("id") {
            return Ok(Self::Notification(Notification { method, params }));
        }
        refuse_ambiguous(&params, &["name", "uri", "taskId", "ref", "arguments", "requestState", "_meta"])
            .map_err(|cause| invalid(&cause))?;
        let meta = take_object(&mut params, "_meta")?;
        let id = id.ok_or_else(|| Malformed {
            id: None,
            error: RpcError::new(code::INVALID_REQUEST, "`id` must be a string or a number"),
        })?;
        Ok(Self::Request(Request { id, method: Method::parse(method), params, meta }))
    }

    pub fn encode(&self) -> Rope {
        match self {
            Self::Request(request) => request.encode(),
            Self::Notification(notification) => notification.encode(),
            Self::Response(response) => response.encode(),
        }
    }
}

/// Why `value` could not be split into members.
fn no_object(what: &str, value: &Json) -> String {
    if value.is_object() {
        format!("{what} may have at most {MAX_MEMBERS} members, all with valid keys")
    } else {
        format!("{what} must be an object")
    }
}

/// Parsers disagree on which of two such keys wins, so what Portico checked might not be what runs.
pub fn refuse_ambiguous(object: &Object, keys: &[&str]) -> Result<(), String> {
    let mut seen = 0u32;
    for (name, _) in object.iter() {
        // Go's parser also folds the long s and the Kelvin sign.
        let folded = (!name.is_ascii()).then(|| name.to_uppercase().to_lowercase());
        let folded = folded.as_deref().unwrap_or(name);
        let Some(index) = keys.iter().position(|key| folded.eq_ignore_ascii_case(key)) else { continue };
        if *name != keys[index] || seen & (1 << index) != 0 {
            return Err(format!("`{}` appears twice or in another case", keys[index]));
        }
        seen |= 1 << index;
    }
    Ok(())
}

impl Request {
    pub fn new(method: Method, params: Object) -> Self {
        Self { id: Json::literal("1"), method, params, meta: Object::new() }
    }

    /// A stateless request in Portico's own name.
    pub fn own(method: Method, params: Object, capabilities: Json) -> Self {
        let meta = Object::new()
            .with(meta::VERSION, meta::STATELESS_VERSION)
            .with(meta::CAPABILITIES, capabilities)
            .with(meta::CLIENT_INFO, meta::PORTICO);
        Self { meta, ..Self::new(method, params) }
    }

    /// The value that `Mcp-Name` mirrors.
    pub fn name(&self) -> Option<ByteString> {
        self.params.string(self.method.name_param()?)
    }

    pub fn capabilities(&self) -> Json {
        self.meta.get(meta::CAPABILITIES).cloned().unwrap_or(Json::EMPTY_OBJECT)
    }

    pub fn log_level(&self) -> Option<Level> {
        self.meta.decode(meta::LOG_LEVEL)
    }

    pub fn encode(&self) -> Rope {
        let mut out = Rope::new();
        out.text(r#"{"jsonrpc":"2.0","id":"#);
        out.json(&self.id);
        out.text(r#","method":"#);
        out.quoted(self.method.as_str());
        out.text(r#","params":{"#);
        self.params.write_members(&mut out);
        if !self.meta.is_empty() {
            out.text(if self.params.is_empty() { r#""_meta":"# } else { r#","_meta":"# });
            self.meta.write(&mut out);
        }
        out.text("}}");
        out
    }
}

impl Notification {
    pub fn new(method: &'static str, params: Object) -> Self {
        Self { method: ByteString::from_static(method), params }
    }

    /// Ties the notification to a `subscriptions/listen` request, or unties it.
    pub fn for_subscription(mut self, id: Option<&Json>) -> Self {
        let mut tags = self.params.object("_meta").unwrap_or_default();
        tags.put(meta::SUBSCRIPTION_ID, id.cloned());
        self.params.put("_meta", (!tags.is_empty()).then(|| tags.into()));
        self
    }

    pub fn encode(&self) -> Rope {
        let mut out = Rope::new();
        out.text(r#"{"jsonrpc":"2.0","method":"#);
        out.quoted(&self.method);
        if !self.params.is_empty() {
            out.text(r#","params":"#);
            self.params.write(&mut out);
        }
        out.text("}");
        out
    }
}

impl Response {
    /// Allows for a server that re-encodes ids, and for an error about a request whose id it could not read.
    pub fn answers(&self, request: &Json) -> bool {
        let Some(id) = &self.id else { return self.outcome.is_err() };
        let spelled = |id: &Json| id.string().unwrap_or_else(|| id.text().into());
        id == request
            || spelled(id) == spelled(request)
            || id.decode::<f64>().is_some_and(|id| request.decode() == Some(id))
    }

    pub fn encode(&self) -> Rope {
        let mut out = Rope::new();
        out.text(r#"{"jsonrpc":"2.0","id":"#);
        out.text(self.id.as_ref().map_or("null", Json::text));
        match &self.outcome {
            Ok(result) => {
                out.text(r#","result":"#);
                result.write(&mut out);
            }
            Err(error) => {
                out.text(r#","error":"#);
                out.json(&Json::of(error));
            }
        }
        out.text("}");
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Message, Malformed> {
        Message::parse(Bytes::copy_from_slice(text.as_bytes()))
    }

    #[test]
    fn payloads_and_numbers_keep_their_text() {
        let text = r#"{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{"name":"a","arguments":{"n": 1.0e400,"s":"\ud800"},"_meta":{"k":0.10}}}"#;
        assert_eq!(parse(text).unwrap().encode().into_bytes(), text);
    }

    #[test]
    fn keys_that_parsers_disagree_on_are_refused() {
        for members in [
            r#""method":"tools/call","method":"tools/list""#,
            r#""method":"tools/call","params":{"name":"a","Name":"b"}"#,
            r#""method":"tools/call","params":{"name":"a","n\u0061me":"b"}"#,
            r#""method":"tools/call","params":{"name":"a"},"paramſ":{"name":"b"}"#,
        ] {
            let malformed = parse(&format!(r#"{{"jsonrpc":"2.0","id":1,{members}}}"#)).unwrap_err();
            assert!(malformed.error.message.contains("twice"), "{members}");
            assert_eq!(malformed.id, Some(Json::literal("1")));
        }
    }

    #[test]
    fn an_error_must_be_an_object() {
        assert!(parse(r#"{"jsonrpc":"2.0","id":1,"error":[1,"x"]}"#).is_err());
    }

    #[test]
    fn null_params_are_no_params() {
        let message = parse(r#"{"jsonrpc":"2.0","id":"a","method":"ping","params":null}"#);
        assert!(matches!(message, Ok(Message::Request(request)) if request.params.is_empty()));
    }
}
