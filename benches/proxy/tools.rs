//! What the upstreams offer, and what it returns.

use std::sync::LazyLock;

use serde_json::{Value, json};

pub const SERVICES: [&str; 20] = [
    "billing", "builds", "calendar", "chat", "crm", "deploys", "design", "docs", "drive", "flags", "forms", "helpdesk",
    "hiring", "logs", "mail", "metrics", "oncall", "repos", "tracker", "wiki",
];
pub const VERBS: [&str; 10] =
    ["get", "list", "search", "create", "update", "delete", "archive", "share", "import", "convert"];
pub const NOUNS: [&str; 5] = ["record", "comment", "project", "report", "attachment"];

/// The index of the service that gets the timed calls.
pub const TARGET: usize = 7;
pub const SMALL_TOOL: &str = "search_docs_record";
pub const LARGE_TOOL: &str = "convert_docs_report";
pub const HUGE_TOOL: &str = "convert_docs_attachment";
pub const PROGRESS_TOOL: &str = "archive_docs_record";
pub const QUESTION_TOOL: &str = "share_docs_record";
pub const TASK_TOOL: &str = "import_docs_record";
pub const PROMPT: &str = "summarise_docs_record";
pub const LARGE_RECORD: &str = "large";
pub const PROGRESS_STEPS: usize = 20;

pub const SMALL_TEXT: &str = "Found 2 records: \"Quarterly planning\" (updated 3 days ago) and \"Planning template\".";

/// A megabyte of source code, since quotes and escapes are what a JSON scanner has to stop for.
pub static LARGE_TEXT: LazyLock<String> = LazyLock::new(|| {
    let line = |n| format!("    if let Some(entry) = table.get(\"row-{n}\") {{ total += entry.size; }} // ≈ {n} µs\n");
    let mut text: String = (0..15_000).map(line).collect();
    text.truncate(text.floor_char_boundary(1_000_000));
    text
});

/// Names are unique across services, so that they can be served without a prefix.
pub fn definitions(service: &str) -> Vec<Value> {
    VERBS.iter().flat_map(|verb| NOUNS.map(|noun| definition(service, verb, noun))).collect()
}

pub fn prompts(service: &str) -> Value {
    let arguments = json!([{ "name": "query", "required": true }]);
    json!(NOUNS.map(|noun| json!({ "name": format!("summarise_{service}_{noun}"), "arguments": arguments })))
}

pub fn resources(service: &str) -> Value {
    json!(NOUNS.map(|noun| json!({ "name": format!("{noun}s"), "uri": format!("https://{service}.example/{noun}s") })))
}

pub fn templates(service: &str) -> Value {
    let template = |noun| json!({ "name": noun, "uriTemplate": format!("https://{service}.example/{noun}s/{{id}}") });
    json!(NOUNS.map(template))
}

/// A URI that only a template leads to.
pub fn record(service: &str, id: &str) -> String {
    format!("https://{service}.example/records/{id}")
}

fn definition(service: &str, verb: &str, noun: &str) -> Value {
    json!({
        "name": format!("{verb}_{service}_{noun}"),
        "description": format!(
            "Use this to {verb} a {noun} in the {service} service. Only items that the signed-in user may see are \
             considered, and the most recently changed come first."
        ),
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": { "type": "string", "description": format!("Words to look for in the {noun}.") },
                "limit": { "type": "integer", "minimum": 1, "maximum": 100, "default": 20 },
                "state": { "type": "string", "enum": ["open", "closed", "all"] },
                "content": { "type": "string", "description": "Text to work on, in Markdown." },
            },
            "required": ["query"],
        },
        "annotations": { "readOnlyHint": matches!(verb, "get" | "list" | "search") },
    })
}
