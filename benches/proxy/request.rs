//! The requests that clients send.

use serde_json::{Value, json};

use crate::scenario::{Era, Scenario, Work};
use crate::tools::{self, LARGE_TEXT, SERVICES, TARGET};

pub const STATELESS_VERSION: &str = "2026-07-28";
pub const SESSION_VERSION: &str = "2025-11-25";
pub const ID: u64 = 4711;
pub const LISTEN: &str = "subscriptions/listen";
pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
pub const LIST_CHANGED: &str = "notifications/tools/list_changed";
pub const TASKS: &str = "io.modelcontextprotocol/tasks";

#[derive(Clone)]
pub struct Request {
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Request {
    /// The request to be timed, still without credentials or a session.
    pub fn timed(scenario: &Scenario, port: u16) -> Self {
        Self::prefixed(scenario, port, &scenario.prefix(SERVICES[TARGET]))
    }

    pub fn unprefixed(scenario: &Scenario, port: u16) -> Self {
        Self::prefixed(scenario, port, "")
    }

    fn prefixed(scenario: &Scenario, port: u16, prefix: &str) -> Self {
        let (name, mut params) = params(scenario, prefix);
        let mut meta = if scenario.client == Era::Stateless { meta(scenario.work) } else { json!({}) };
        if scenario.work == Work::Progress {
            meta["progressToken"] = ID.into();
        }
        params.extend((meta != json!({})).then(|| format!(r#""_meta":{meta}"#)));
        // Written out as text to fix the order of members: the id comes last, as the TypeScript SDK sends it.
        let (method, params) = (scenario.method(), params.join(","));
        let body = format!(r#"{{"method":"{method}","params":{{{params}}},"jsonrpc":"2.0","id":{ID}}}"#);
        let request = Self::new(scenario.url(port), body);
        match scenario.client {
            Era::Session => request.with("MCP-Protocol-Version", SESSION_VERSION),
            Era::Stateless => request.mirroring(method, name.as_deref()),
        }
    }

    /// Any request of a stateless client.
    pub fn stateless(url: String, method: &str, mut params: Value) -> Self {
        params["_meta"] = meta(Work::Call);
        let body = json!({ "jsonrpc": "2.0", "id": ID, "method": method, "params": params });
        Self::new(url, body.to_string()).mirroring(method, params["name"].as_str())
    }

    /// Polls the task that this call, whose body is `call`, has started.
    pub fn about_task(&self, mut call: Value, task: Value) -> Self {
        let params = json!({ "taskId": task, "_meta": call["params"]["_meta"].take() });
        let body = json!({ "jsonrpc": "2.0", "id": ID, "method": "tasks/get", "params": params });
        Self::new(self.url.clone(), body.to_string()).mirroring("tasks/get", task.as_str())
    }

    pub fn new(url: String, body: String) -> Self {
        Self { url, headers: Vec::new(), body }
            .with("Content-Type", "application/json")
            .with("Accept", "application/json, text/event-stream")
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    fn mirroring(self, method: &str, name: Option<&str>) -> Self {
        let request = self.with("MCP-Protocol-Version", STATELESS_VERSION).with("Mcp-Method", method);
        name.into_iter().fold(request, |request, name| request.with("Mcp-Name", name))
    }
}

/// What goes in `Mcp-Name`, and the members of `params`.
fn params(scenario: &Scenario, prefix: &str) -> (Option<String>, Vec<String>) {
    let own_name = match scenario.work {
        Work::Prompt | Work::Complete => tools::PROMPT,
        Work::Progress => tools::PROGRESS_TOOL,
        Work::Question => tools::QUESTION_TOOL,
        Work::Task => tools::TASK_TOOL,
        _ if scenario.large => tools::LARGE_TOOL,
        _ => tools::SMALL_TOOL,
    };
    let name = format!("{prefix}{own_name}");
    let named = format!(r#""name":"{name}""#);
    let arguments = match scenario.work {
        Work::Prompt => r#""arguments":{"query":"quarterly planning"}"#.into(),
        _ if scenario.has_large_messages() => {
            format!(r#""arguments":{}"#, json!({ "query": "totals", "content": *LARGE_TEXT }))
        }
        _ => r#""arguments":{"query":"quarterly planning","limit":10,"state":"open"}"#.into(),
    };
    match scenario.work {
        Work::List => (None, vec![]),
        Work::NameLast => (Some(name), vec![arguments, named]),
        Work::Wrapped => {
            (Some("call_tool".into()), vec![format!(r#""name":"call_tool","arguments":{{{named},{arguments}}}"#)])
        }
        Work::Read => {
            let uri = tools::record(SERVICES[TARGET], if scenario.large { tools::LARGE_RECORD } else { "4711" });
            (Some(uri.clone()), vec![format!(r#""uri":"{uri}""#)])
        }
        Work::Complete => {
            let argument = r#""argument":{"name":"query","value":"quar"}"#.into();
            (None, vec![format!(r#""ref":{{"type":"ref/prompt",{named}}}"#), argument])
        }
        _ => (Some(name), vec![named, arguments]),
    }
}

fn meta(work: Work) -> Value {
    let capabilities = match work {
        Work::Question => json!({ "elicitation": { "form": {} } }),
        Work::Task => json!({ "extensions": { TASKS: {} } }),
        _ => json!({}),
    };
    json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
        "io.modelcontextprotocol/clientInfo": { "name": "bench", "version": "1.0.0" },
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    })
}
