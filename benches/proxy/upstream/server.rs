//! The answers of one service, in either era.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::{Value, json};

use super::message::Message;
use crate::request::{SESSION_VERSION, STATELESS_VERSION};
use crate::tools::{self, LARGE_TEXT, LARGE_TOOL, QUESTION_TOOL, SMALL_TEXT, TASK_TOOL};

const COMPLETE: &str = r#""resultType":"complete","#;
/// What the official SDKs send by default.
const CACHE_HINTS: &str = r#""ttlMs":0,"cacheScope":"private","#;
const TASK: &str = concat!(
    r#""taskId":"7c1d52e0-96b4-4f0a-8d3e-41b7a9c0f265","createdAt":"2026-08-01T09:00:00Z","#,
    r#""lastUpdatedAt":"2026-08-01T09:00:00Z","ttlMs":60000,"pollIntervalMs":50,"status":"#,
);
pub const QUESTION: &str = concat!(
    r#""method":"elicitation/create","params":{"mode":"form","message":"Share it with whom?","#,
    r#""requestedSchema":{"type":"object","properties":{"team":{"type":"string"}},"required":["team"]}}"#,
);

pub static SMALL_JSON: LazyLock<String> = LazyLock::new(|| json!(SMALL_TEXT).to_string());
pub static LARGE_JSON: LazyLock<String> = LazyLock::new(|| json!(*LARGE_TEXT).to_string());

pub struct Server {
    /// Each list method, with its result's member.
    lists: [(&'static str, String); 4],
    capabilities: Value,
    names: HashSet<String>,
    calls: AtomicU64,
    handshakes: AtomicU64,
}

pub struct Answer {
    pub status: u16,
    pub body: String,
}

impl Server {
    pub fn new(service: &str) -> Self {
        Self::offering(service, &tools::definitions(service), json!({}))
    }

    /// `more` adds to its capabilities.
    pub fn offering(service: &str, tools: &[Value], more: Value) -> Self {
        let names = tools.iter().filter_map(|tool| tool["name"].as_str()).map(String::from).collect();
        let lists = [
            ("tools/list", format!(r#""tools":{}"#, json!(tools))),
            ("prompts/list", format!(r#""prompts":{}"#, tools::prompts(service))),
            ("resources/list", format!(r#""resources":{}"#, tools::resources(service))),
            ("resources/templates/list", format!(r#""resourceTemplates":{}"#, tools::templates(service))),
        ];
        let mut capabilities = json!({ "tools": {}, "prompts": {}, "resources": {}, "completions": {} });
        more.as_object().into_iter().flatten().for_each(|(key, value)| capabilities[key] = value.clone());
        Self { lists, capabilities, names, calls: 0.into(), handshakes: 0.into() }
    }

    /// Refuses a body that disagrees with the headers, which earns it Portico's streaming lanes.
    pub fn stateless(&self, message: &Message, method: &str, name: &str) -> Answer {
        if message.is_batch() {
            return error(400, "null", -32600, "Batches are not supported");
        }
        let id = message.id().unwrap_or("null");
        if !message.has_meta() {
            return error(400, id, -32602, "_meta is missing");
        }
        if message.method() != method || (method == "tools/call" && !message.names().any(|one| one == name)) {
            return error(400, id, -32020, "The headers do not match the body");
        }
        match method {
            "tools/call" if name == QUESTION_TOOL && !message.has_answer() => {
                let start = r#""resultType":"input_required","requestState":"asked","inputRequests":{"who":{"#;
                result(id, &[start, QUESTION, "}}"])
            }
            "tools/call" if name == TASK_TOOL && !message.takes_tasks() => {
                let data = r#""data":{"requiredCapabilities":{"extensions":{"io.modelcontextprotocol/tasks":{}}}}"#;
                let error = format!(r#"{{"code":-32021,"message":"This tool needs tasks",{data}}}"#);
                Answer { status: 400, body: format!(r#"{{"error":{error},"jsonrpc":"2.0","id":{id}}}"#) }
            }
            "tools/call" if name == TASK_TOOL => result(id, &[r#""resultType":"task","#, TASK, r#""working""#]),
            "tools/call" => self.call(id, name, message, COMPLETE),
            "tasks/get" => {
                let start = r#""completed","result":{"content":[{"type":"text","text":"#;
                result(id, &[COMPLETE, TASK, start, &SMALL_JSON, "}]", &self.count(message), "}"])
            }
            "server/discover" => {
                let offer = format!(r#""supportedVersions":["{STATELESS_VERSION}"],"capabilities":"#);
                result(id, &[COMPLETE, CACHE_HINTS, &offer, &self.capabilities.to_string()])
            }
            _ => self.in_any_era(id, message, [COMPLETE, CACHE_HINTS], 404),
        }
    }

    pub fn session(&self, message: &Message) -> Answer {
        let Some(id) = message.id() else { return Answer { status: 202, body: String::new() } };
        match message.method() {
            "tools/call" => {
                let name = message.names().find(|name| self.names.contains(*name));
                self.call(id, name.unwrap_or_default(), message, "")
            }
            "initialize" => {
                self.handshakes.fetch_add(1, Relaxed);
                let about = r#"","serverInfo":{"name":"bench","version":"1.0.0"},"capabilities":"#;
                result(id, &[r#""protocolVersion":""#, SESSION_VERSION, about, &self.capabilities.to_string()])
            }
            "ping" => result(id, &[]),
            _ => self.in_any_era(id, message, ["", ""], 200),
        }
    }

    fn in_any_era(&self, id: &str, message: &Message, [kind, hints]: [&str; 2], unknown_status: u16) -> Answer {
        let counted = |members: &[&str]| result(id, &[&[kind], members, &[&self.count(message)]].concat());
        match message.method() {
            "resources/read" => {
                let text = if message.uri().ends_with(tools::LARGE_RECORD) { &LARGE_JSON } else { &SMALL_JSON };
                counted(&[hints, r#""contents":[{"uri":""#, message.uri(), r#"","text":"#, text, "}]"])
            }
            "prompts/get" => {
                counted(&[r#""messages":[{"role":"user","content":{"type":"text","text":"#, &SMALL_JSON, "}}]"])
            }
            "completion/complete" => counted(&[r#""completion":{"values":["#, &SMALL_JSON, "]}"]),
            method => match self.lists.iter().find(|list| list.0 == method) {
                Some((_, list)) => result(id, &[kind, hints, list]),
                None => error(unknown_status, id, -32601, "Method not found"),
            },
        }
    }

    fn call(&self, id: &str, name: &str, message: &Message, result_type: &str) -> Answer {
        if !self.names.contains(name) {
            return error(200, id, -32602, "Unknown tool");
        }
        let text = if name == LARGE_TOOL { &LARGE_JSON } else { &SMALL_JSON };
        result(id, &[result_type, r#""content":[{"type":"text","text":"#, text, "}]", &self.count(message)])
    }

    /// Counts a request as served, and returns the member that tells the client so.
    fn count(&self, message: &Message) -> String {
        let (calls, handshakes) = (self.calls.fetch_add(1, Relaxed) + 1, self.handshakes.load(Relaxed));
        format!(r#","structuredContent":{{"calls":{calls},"handshakes":{handshakes},"received":{}}}"#, message.0.len())
    }
}

fn result(id: &str, members: &[&str]) -> Answer {
    let parts = [&[r#"{"result":{"#], members, &[r#"},"jsonrpc":"2.0","id":"#, id, "}"]];
    Answer { status: 200, body: parts.concat().concat() }
}

pub fn error(status: u16, id: &str, code: i32, message: &str) -> Answer {
    Answer { status, body: format!(r#"{{"error":{{"code":{code},"message":"{message}"}},"jsonrpc":"2.0","id":{id}}}"#) }
}
