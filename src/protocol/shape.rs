//! Rewrites stateless shapes into ones that a session-era client accepts.

use super::{Json, Method, Object, Version};

/// A tool definition for any session-era client. One newer shape would fail its whole list.
pub fn session_tool(definition: &Json) -> Json {
    let Some(mut tool) = definition.object() else { return definition.clone() };
    let before = tool.clone();
    for key in ["inputSchema", "outputSchema"] {
        let schema = tool.get(key).filter(|schema| describes_object(schema)).map(without_boolean_properties);
        tool.put(key, schema);
    }
    if tool == before { definition.clone() } else { tool.into() }
}

pub fn describes_object(schema: &Json) -> bool {
    schema.at(&["type"]).and_then(|kind| kind.string()).is_some_and(|kind| kind == "object")
}

fn without_boolean_properties(schema: &Json) -> Json {
    let object = schema.object().unwrap_or_default();
    let Some(properties) = object.object("properties").filter(|all| all.iter().any(|(_, one)| !one.is_object())) else {
        return schema.clone();
    };
    let spelled_out = properties.iter().map(|(name, property)| {
        let property = match property.text() {
            "true" => Json::EMPTY_OBJECT,
            "false" => Json::literal(r#"{"not":{}}"#),
            _ => property.clone(),
        };
        (name.clone(), property)
    });
    object.with("properties", spelled_out.collect::<Object>()).into()
}

/// Turns a stateless result into one of `version`.
pub fn session_result(result: &mut Object, method: &Method, version: Version) {
    for key in ["resultType", "ttlMs", "cacheScope"] {
        result.remove(key);
    }
    match method {
        Method::CallTool => {
            drop_non_object_output(result);
            rewrite_each(result, "content", version, |block| older_block(block, version));
        }
        Method::GetPrompt => rewrite_each(result, "messages", version, |message| {
            let message = message.object()?;
            let content = older_block(message.get("content")?, version)?;
            Some(message.with("content", content).into())
        }),
        _ => {}
    }
}

/// The value goes the way of its schema, and survives as text if nothing else says it.
fn drop_non_object_output(result: &mut Object) {
    if !result.has("structuredContent") || result.get("structuredContent").is_some_and(Json::is_object) {
        return;
    }
    let value = result.remove("structuredContent").unwrap_or(Json::NULL);
    if result.items("content").is_none_or(|mut blocks| blocks.next().is_none()) {
        result.set("content", Json::list([&text_block(value.text())]));
    }
}

/// Whether a client of `version` knows every kind of content block.
pub fn keeps_content(version: Version) -> bool {
    version >= Version::V2025_06_18
}

fn rewrite_each(result: &mut Object, key: &'static str, version: Version, rewrite: impl Fn(&Json) -> Option<Json>) {
    if keeps_content(version) {
        return;
    }
    let rewritten = result.items(key).map(|items| Json::list(items.map(|item| rewrite(&item).unwrap_or(item))));
    if let Some(list) = rewritten {
        result.set(key, list);
    }
}

fn older_block(block: &Json, version: Version) -> Option<Json> {
    let block = block.object()?;
    match &*block.string("type")? {
        "resource_link" => {
            let parts = ["name", "uri", "description"].into_iter().filter_map(|key| block.string(key));
            Some(text_block(&parts.map(|part| part.to_string()).collect::<Vec<_>>().join("\n")))
        }
        "audio" if version < Version::V2025_03_26 => {
            let mut resource = Object::new().with("uri", "audio://inline");
            resource.put("mimeType", block.get("mimeType").cloned());
            resource.put("blob", block.get("data").cloned());
            Some(Object::new().with("type", "resource").with("resource", resource).into())
        }
        _ => None,
    }
}

pub fn text_block(text: &str) -> Json {
    Object::new().with("type", "text").with("text", text).into()
}
