//! Reading client and server capabilities.

use super::{Json, Method, Object};

pub const TASKS: &str = "io.modelcontextprotocol/tasks";
pub const APPS: &str = "io.modelcontextprotocol/ui";

/// Declared when listing, because servers hide tools that a client could not use.
pub const EVERYTHING: Json = Json::literal(concat!(
    r#"{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{},"#,
    r#""extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}"#
));

pub const NEEDS_TASKS: Json = Json::literal(r#"{"extensions":{"io.modelcontextprotocol/tasks":{}}}"#);

pub fn offers(capabilities: &Json, path: &[&str]) -> bool {
    capabilities.at(path).is_some_and(|value| value.text() != "false")
}

/// A session-era client is offered, and declares, neither era's tasks: Portico polls for it.
pub fn remove_tasks(capabilities: &mut Object) {
    let mut extensions = capabilities.object("extensions").unwrap_or_default();
    extensions.remove(TASKS);
    capabilities.put("extensions", (!extensions.is_empty()).then(|| extensions.into()));
    capabilities.remove("tasks");
}

pub fn has_extension(capabilities: &Json, extension: &str) -> bool {
    capabilities.at(&["extensions", extension]).is_some()
}

pub fn with_extension(capabilities: &Json, extension: &'static str) -> Json {
    let all = capabilities.object().unwrap_or_default();
    let extensions = all.object("extensions").unwrap_or_default().with(extension, Json::EMPTY_OBJECT);
    all.with("extensions", extensions).into()
}

pub fn is_url_elicitation(method: &Method, params: &Object) -> bool {
    *method == Method::Elicit && params.string("mode").as_deref() == Some("url")
}

/// The capability that a client lacks to answer this question, if any.
pub fn missing_for(capabilities: &Json, method: &Method, params: &Object) -> Option<Json> {
    let (path, needed): (&[&str], _) = match method {
        _ if is_url_elicitation(method, params) => (&["elicitation", "url"], r#"{"elicitation":{"url":{}}}"#),
        Method::Elicit if capabilities.at(&["elicitation", "url"]).is_some() => {
            (&["elicitation", "form"], r#"{"elicitation":{"form":{}}}"#)
        }
        Method::Elicit => (&["elicitation"], r#"{"elicitation":{}}"#),
        Method::Sample if params.get("tools").is_some() => (&["sampling", "tools"], r#"{"sampling":{"tools":{}}}"#),
        Method::Sample => (&["sampling"], r#"{"sampling":{}}"#),
        Method::ListRoots => (&["roots"], r#"{"roots":{}}"#),
        _ => return None,
    };
    capabilities.at(path).is_none().then(|| Json::literal(needed))
}
