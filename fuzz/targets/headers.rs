//! Header values against data-encoding, and `x-mcp-header` against the arguments as serde_json reads them.

#![no_main]

use data_encoding::BASE64;
use http::{HeaderMap, HeaderValue};
use portico_fuzz::agree;
use portico_fuzz::input::Input;
use portico_fuzz::oracle::parse;
use portico_fuzz::protocol::params::Mirrors;
use portico_fuzz::protocol::{Json, headers};
use serde_json::Value;

const PIECES: &[&str] = &["=?base64?", "?=", "=", " ", "\t", "YQ==", "YWJj", "w6k=", "a", "é", "[::1]", ":80"];
const KEYWORDS: &[&str] = &["properties", "x-mcp-header", "type", "string", "number", "items", "default", "a", "b"];

fn decode(value: &[u8]) -> Option<String> {
    let text = str::from_utf8(value).ok().filter(|text| text.is_ascii())?.trim_matches([' ', '\t']);
    let Some(encoded) = text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) else {
        return Some(text.into());
    };
    // data-encoding also reads several padded values in a row.
    let bytes = BASE64.decode(encoded.as_bytes()).ok().filter(|bytes| BASE64.encode(bytes) == encoded)?;
    String::from_utf8(bytes).ok()
}

fn json(text: &str) -> Json {
    Json::parse(&text.into()).unwrap()
}

fn values(input: &mut Input) {
    let text = input.several(5, |input| input.word(PIECES)).concat();
    agree("encode", decode(headers::encode(&text).as_bytes()).as_ref(), Some(&text), &text);
    headers::is_rebinding_proof(headers::host_name(&text));
    if let Ok(value) = HeaderValue::from_bytes(&input.damage(text)) {
        agree("decode", headers::decode(&value).map(String::from), decode(value.as_bytes()), &value);
    }
}

fn any_schema(input: &mut Input) {
    let (schema, arguments) = (json(&input.object(KEYWORDS, 4, &[])), json(&input.object(KEYWORDS, 2, &[])));
    if let Ok(mirrors) = Mirrors::of(&schema) {
        let mut sent = HeaderMap::new();
        let derived = mirrors.derive(Some(&arguments), &mut sent);
        agree("derived", mirrors.check(Some(&arguments), &sent), derived, (&schema, &arguments));
    }
}

fn one_mirror(input: &mut Input) {
    let key = input.spell("x-mcp-header");
    let schema = json(&format!(r#"{{"properties":{{"a":{{{key}:"A"}}}}}}"#));
    let (mirrors, mut sent) = (Mirrors::of(&schema).unwrap(), HeaderMap::new());
    let value = if input.rarely() { input.any::<i128>().to_string() } else { input.value(PIECES, 1) };
    let arguments = json(&format!(r#"{{"a":{value}}}"#));
    mirrors.derive(Some(&arguments), &mut sent).unwrap();
    let integer = value.parse::<i128>().ok();
    let expected = match parse(value.as_bytes()).unwrap() {
        Value::String(text) => Some(text),
        Value::Number(number) if integer.is_none() => number.as_f64().map(|number| number.to_string()),
        Value::Number(_) | Value::Bool(_) => Some(value),
        _ => None,
    };
    let derived = sent.get("mcp-param-a").and_then(|value| decode(value.as_bytes()));
    agree("derive", &derived, &expected, &arguments);
    agree("derived", mirrors.check(Some(&arguments), &sent), Ok(()), &arguments);

    let (check, other) = match integer {
        Some(integer) => ("other-integer", (integer ^ 1).to_string()),
        None => ("other", format!("{}x", expected.unwrap_or_default())),
    };
    sent.insert("mcp-param-a", headers::encode(&other));
    agree(check, mirrors.check(Some(&arguments), &sent).is_ok(), false, (&arguments, other));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    input.pick(&[values, any_schema, one_mirror])(&mut input);
});
