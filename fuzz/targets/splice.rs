//! The name splice in any chunks, against a replacement at the place where serde_json finds the name.

#![no_main]

use bytes::Bytes;
use portico_fuzz::agree;
use portico_fuzz::input::Input;
use portico_fuzz::oracle::{Text, inner_members, offset, parse};
use portico_fuzz::protocol::splice::Splice;
use portico_fuzz::protocol::{Json, Rope};
use serde_json::Value;

const WORDS: &[&str] = &["up_tool", "params", "name", "arguments", "up_é😀", "t", ""];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let (name, replacement) = (input.word(WORDS), Json::of(&input.word(WORDS)));
    let sent = if input.rarely() { input.value(WORDS, 1) } else { input.spell(&name) };
    let params = input.object(WORDS, 2, &[("name", &sent)]);
    let text = input.object(WORDS, 2, &[("params", &params)]);
    let text = &input.damage(text)[..];
    let case = (Text(text), &name, &replacement);

    let run = |chunks: Vec<&[u8]>| {
        let (mut splice, mut out) = (Splice::new(name.as_str().into(), replacement.clone()), Rope::new());
        chunks.into_iter().try_for_each(|chunk| splice.feed(Bytes::copy_from_slice(chunk), &mut out)).ok()?;
        splice.is_done().then(|| {
            agree("length", out.len(), text.len() + splice.growth(), &case);
            out.into_bytes()
        })
    };
    let out = run(vec![text]);
    agree("chunks", &run(input.chunks(text)), &out, &case);

    if parse::<Value>(text).is_none() {
        return;
    }
    // The splice stops reading at the first name.
    let first = inner_members(text, "params", "name").into_iter().next();
    let first = first.filter(|first| parse::<String>(first).as_ref() == Some(&name));
    let expected = first.map(|first| {
        let (at, width) = (offset(text, first), first.len());
        let padding = out.as_ref().map_or(0, |out| out.len() + width - text.len() - replacement.text().len());
        Bytes::from([&text[..at], replacement.bytes(), &b" ".repeat(padding), &text[at + width..]].concat())
    });
    agree("output", out, expected, &case);
});
