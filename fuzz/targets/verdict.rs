//! The verdict watcher in any chunks, against the reply as serde_json reads it.

#![no_main]

use portico_fuzz::agree;
use portico_fuzz::input::Input;
use portico_fuzz::oracle::{Text, inner_members, members, parse};
use portico_fuzz::protocol::verdict::{Verdict, WATCHED, Watch};
use serde_json::Value;

const WORDS: &[&str] = &["result", "error", "isError", "resultType", "complete", "input_required", "task", "content"];

fn watch(chunks: Vec<&[u8]>) -> (Option<Verdict>, bool) {
    let mut watch = Watch::default();
    chunks.into_iter().for_each(|chunk| watch.feed(chunk));
    (watch.verdict(), watch.was_cut_short())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let kind = input.string(WORDS);
    let result = input.object(WORDS, 1, &[("resultType", &kind)]);
    let given = [("result", &*result)];
    let count = input.below(2);
    let text = input.object(WORDS, 3, &given[..count]);
    let text = &input.damage(text)[..];
    let (verdict, was_cut_short) = watch(vec![text]);
    agree("chunks", watch(input.chunks(text)), (verdict, was_cut_short), Text(text));

    let Some(reply) = parse::<Value>(text).filter(|reply| reply.is_object() && text.len() < WATCHED) else { return };
    agree("whole", was_cut_short, false, Text(text));
    let start = &text[..input.below(text.trim_ascii_end().len())];
    agree("cut-short", watch(vec![start]).1, true, Text(start));

    // Parsers differ on repeated keys, so such a reply has no one right verdict.
    let types = inner_members(text, "result", "resultType");
    let flags = inner_members(text, "result", "isError");
    if [&members(text, "result"), &members(text, "error"), &types, &flags].iter().any(|values| values.len() > 1) {
        return;
    }
    let result = &reply["result"];
    let expected = match result["resultType"].as_str() {
        _ if reply["error"].is_object() => Some(Verdict::Error),
        Some("input_required") => Some(Verdict::InputRequired),
        Some("task") => Some(Verdict::Task),
        _ if result["isError"] == true => Some(Verdict::ToolError),
        _ => result.is_object().then_some(Verdict::Ok),
    };
    agree("verdict", verdict, expected, Text(text));
});
