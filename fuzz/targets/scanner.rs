//! The member scanner and `find_id`, against serde_json.

#![no_main]

use portico_fuzz::agree;
use portico_fuzz::input::Input;
use portico_fuzz::oracle::{Text, inner_members, members, offset, parse};
use portico_fuzz::protocol::scanner::{Found, Scanner, find_id};
use serde_json::Value;

const WORDS: &[&str] = &["id", "params", "name", "resultType", "resultTypes", "nam", "ID", ""];

/// Each find's offset and path, and whether the value closed.
fn scan(chunks: Vec<&[u8]>) -> (Vec<(usize, usize)>, bool) {
    let mut scanner = Scanner::new(&[("id", None), ("params", Some("name")), ("params", Some("resultType"))]);
    let (mut found, mut passed) = (Vec::new(), 0);
    for mut chunk in chunks {
        while let Some(Found { path, at }) = scanner.find(chunk) {
            (chunk, passed) = (&chunk[at..], passed + at);
            found.push((passed, path));
        }
        passed += chunk.len();
    }
    (found, scanner.has_ended())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let text = if input.rarely() { input.value(WORDS, 4) } else { input.object(WORDS, 3, &[]) };
    let text = &input.damage(text)[..];
    let start = &text[..input.below(text.len() + 1)];
    let (whole, id, early_id) = (scan(vec![text]), find_id(text), find_id(start));
    agree("chunks", &scan(input.chunks(text)), &whole, Text(text));

    let Some(parsed) = parse::<Value>(text) else { return };
    let ids = members(text, "id");
    let values = [&ids, &inner_members(text, "params", "name"), &inner_members(text, "params", "resultType")];
    let mut expected = Vec::new();
    for (path, values) in values.into_iter().enumerate() {
        expected.extend(values.iter().map(|value| (offset(text, value), path)));
    }
    expected.sort_unstable();
    agree("members", whole, (expected, parsed.is_object() || parsed.is_array()), Text(text));

    let first = ids.first().filter(|id| matches!(parse(id), Some(Value::String(_) | Value::Number(_))));
    agree("id", id.as_ref().map(|id| Text(id.bytes())), first.map(|id| Text(id)), Text(text));
    if early_id.is_some() {
        agree("early-id", early_id, id, Text(start));
    }
});
