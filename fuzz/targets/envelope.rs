//! The envelope: parse, encode and parse again, against serde_json.

#![no_main]

use bytes::Bytes;
use portico_fuzz::agree;
use portico_fuzz::input::Input;
use portico_fuzz::oracle::{Text, parse};
use portico_fuzz::protocol::envelope::{Malformed, Payload};
use portico_fuzz::protocol::{Message, code};
use serde_json::{Value, json};

const WORDS: &[&str] = &[
    "tools/call",
    "id",
    "method",
    "params",
    "result",
    "error",
    "code",
    "message",
    "data",
    "_meta",
    "name",
    "Name",
    "paramſ",
    "jsonrpc",
    "2.0",
];

fn message(input: &mut Input) -> String {
    let (id, text, inner) = (input.value(WORDS, 0), input.string(WORDS), input.object(WORDS, 2, &[]));
    let error = input.object(WORDS, 1, &[("code", "-1"), ("message", &text)]);
    let given: &[(&str, &str)] = match input.below(5) {
        0 => &[("id", &id), ("method", &text), ("params", &inner)],
        1 => &[("method", &text), ("params", &inner)],
        2 => &[("id", &id), ("result", &inner)],
        3 => &[("id", &id), ("error", &error)],
        _ => &[],
    };
    input.object(WORDS, 2, &[&[("jsonrpc", "\"2.0\"")], given].concat())
}

/// What a valid message says, with null, absent and empty parts alike.
fn meaning(message: &Value) -> Option<Value> {
    let object = |value: &Value| if value.is_null() { Some(Default::default()) } else { value.as_object().cloned() };
    let id = Some(&message["id"]).filter(|id| id.is_string() || id.is_number());
    let error = &message["error"];
    if message["jsonrpc"] != "2.0" {
        None
    } else if !message["method"].is_null() {
        let (method, mut params) = (message["method"].as_str()?, object(&message["params"])?);
        if message.get("id").is_none() {
            return Some(json!({"method": method, "params": params}));
        }
        let meta = object(&params.remove("_meta").unwrap_or_default())?;
        Some(json!({"id": id?, "method": method, "params": params, "meta": meta}))
    } else if error.is_null() {
        Some(json!({"id": id, "result": message["result"].as_object()?}))
    } else {
        let (code, text) = (error["code"].as_i64()?, error["message"].as_str()?);
        Some(json!({"id": id, "code": code, "message": text, "data": error["data"]}))
    }
}

fn check(read: Result<Message, Malformed>, sent: Option<&Value>, text: &[u8]) {
    match read {
        Ok(message) => {
            let encoded = message.encode().into_bytes();
            let again = Message::parse(encoded.clone()).ok().map(|message| message.encode().into_bytes());
            agree("round-trip", again.as_ref(), Some(&encoded), Text(text));
            if let Some(sent) = sent {
                agree("meaning", Some(parse(&encoded).as_ref().and_then(meaning)), meaning(sent).map(Some), Text(text));
            }
        }
        Err(Malformed { error, .. }) => {
            // Refused on purpose: ambiguous keys, and a version written with escapes.
            let is_ambiguous = error.message.contains("twice") || error.message.starts_with("`error`");
            let is_escaped = error.message.starts_with("`jsonrpc`") && text.contains(&b'\\');
            if !is_ambiguous && !is_escaped {
                agree("refusal", None, sent.and_then(meaning), (Text(text), error));
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let text = if input.rarely() { format!("[{}]", input.several(3, message).join(",")) } else { message(&mut input) };
    let text = Bytes::from(input.damage(text));
    let sent = parse::<Value>(&text);
    let read = Payload::parse(text.clone());
    let is_json = str::from_utf8(&text).is_ok() && parse::<serde::de::IgnoredAny>(&text).is_some();
    // Between the two lies JSON that serde_json can skip but not hold, such as `1e999`.
    if sent.is_some() || !is_json {
        let is_syntax_error = read.as_ref().is_err_and(|malformed| malformed.error.code == code::PARSE);
        agree("syntax", is_syntax_error, !is_json, Text(&text));
    }
    match read {
        Ok(Payload::One(message)) => check(Ok(message), sent.as_ref(), &text),
        Ok(Payload::Batch(messages)) => {
            for (index, message) in messages.into_iter().enumerate() {
                check(message, sent.as_ref().map(|sent| &sent[index]), &text);
            }
        }
        Err(malformed) => check(Err(malformed), sent.as_ref().filter(|sent| sent.is_object()), &text),
    }
});
