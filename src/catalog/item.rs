//! One tool, prompt, resource or template, checked and serialised once.

use std::sync::OnceLock;

use bytestring::ByteString;
use http::HeaderValue;

use super::search::Terms;
use crate::observe::Series;
use crate::protocol::params::Mirrors;
use crate::protocol::{Json, ListKind, Object, headers, shape};

/// Far above the 128 that the spec recommends for names.
const MAX_NAME: usize = 512;
pub const MAX_URI: usize = 8 * 1024;

pub struct Item {
    /// The name, URI or template that clients use.
    pub name: ByteString,
    pub own_name: ByteString,
    /// `<upstream>_<own name>`, which no alias or shortening changes.
    pub qualified: String,
    pub own_json: Json,
    pub own_header: HeaderValue,
    pub definition: Json,
    session_definition: OnceLock<Json>,
    terms: OnceLock<Terms>,
    pub mirrors: Mirrors,
    pub series: OnceLock<&'static Series>,
}

impl Item {
    pub fn new(upstream: &str, name: &str, own_name: &str, definition: Json, mirrors: Mirrors) -> Self {
        Self {
            name: name.into(),
            own_name: own_name.into(),
            qualified: format!("{upstream}_{own_name}"),
            own_json: own_name.into(),
            own_header: headers::encode(own_name),
            definition,
            session_definition: OnceLock::new(),
            terms: OnceLock::new(),
            mirrors,
            series: OnceLock::new(),
        }
    }

    /// A copy to list under the upstream's own name.
    pub fn unrenamed(&self, upstream: &str) -> Self {
        let definition = self.definition.object().unwrap_or_default().with("name", self.own_json.clone());
        Self::new(upstream, &self.own_name, &self.own_name, definition.into(), Mirrors::default())
    }

    pub(super) fn terms(&self) -> &Terms {
        self.terms.get_or_init(|| Terms::of(&self.name, self.definition.text()))
    }

    pub fn session_definition(&self, kind: ListKind) -> &Json {
        if kind != ListKind::Tools {
            return &self.definition;
        }
        self.session_definition.get_or_init(|| shape::session_tool(&self.definition))
    }
}

pub fn is_valid_name(kind: ListKind, name: &str) -> bool {
    (1..=if kind.is_named() { MAX_NAME } else { MAX_URI }).contains(&name.len()) && !name.contains(char::is_control)
}

/// Refuses what would make an SDK reject the whole list, and returns the headers that a tool mirrors.
pub fn check(kind: ListKind, definition: &Object, is_session_era: bool) -> Result<Mirrors, String> {
    let strings = ["name", "title", "description", "mimeType"].map(|key| (key, "\"", "a string"));
    let objects = ["annotations", "_meta"].map(|key| (key, "{", "an object"));
    let lists = ["icons", "arguments"].map(|key| (key, "[", "a list"));
    expect(definition, strings.into_iter().chain(objects).chain(lists))?;
    if definition.get("name").is_none() {
        return Err("it has no `name`".into());
    }
    if definition.items("arguments").into_iter().flatten().any(|argument| argument.at(&["name"]).is_none()) {
        return Err("one of its `arguments` has no `name`".into());
    }
    if kind != ListKind::Tools {
        return Ok(Mirrors::default());
    }

    let hints =
        ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"].map(|key| (key, "tf", "true or false"));
    expect(&definition.object("annotations").unwrap_or_default(), hints)?;
    let schema = definition.get("inputSchema").filter(|schema| shape::describes_object(schema));
    let schema = schema.ok_or("its `inputSchema` is missing or not of type \"object\"")?;
    for schema in ["inputSchema", "outputSchema"].into_iter().filter_map(|key| definition.object(key)) {
        expect(&schema, [("properties", "{", "an object"), ("required", "[", "a list")])?;
    }
    let task_support = definition.get("execution").and_then(|execution| execution.at(&["taskSupport"])?.string());
    if is_session_era && task_support.is_some_and(|support| support == "required") {
        return Err("it requires 2025-11-25 tasks, which the gateway does not translate".into());
    }
    Mirrors::of(schema)
}

/// Checks members by the first character of their JSON text.
fn expect<'a>(object: &Object, rules: impl IntoIterator<Item = (&'a str, &'a str, &'a str)>) -> Result<(), String> {
    for (key, initials, expected) in rules {
        if object
            .iter()
            .any(|(name, value)| *name == key && !value.text().starts_with(|first| initials.contains(first)))
        {
            return Err(format!("its `{key}` is not {expected}"));
        }
    }
    Ok(())
}

/// The `ui://` resource that an MCP App's tool names.
pub fn app_uri(definition: &Object) -> Option<ByteString> {
    let tags = definition.get("_meta")?;
    let paths: [&[&str]; 3] = [&["ui", "resourceUri"], &["ui/resourceUri"], &["openai/outputTemplate"]];
    paths.into_iter().find_map(|path| tags.at(path)?.string()).map(|uri| (*uri).into())
}
