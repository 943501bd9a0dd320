//! Long members taken out of a result in any chunks: the client must read what serde_json reads in the original.

#![no_main]

use portico_fuzz::agree;
use portico_fuzz::input::Input;
use portico_fuzz::oracle::{Text, inner_members, members, parse};
use portico_fuzz::protocol::bulk::{Bulk, ending};
use portico_fuzz::protocol::{Message, Response};
use serde_json::Value;

const WORDS: &[&str] = &["result", "content", "contents", "messages", "structuredContent", "isError", "text"];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let result = input.object(WORDS, 3, &[]);
    let text = input.object(WORDS, 2, &[("jsonrpc", "\"2.0\""), ("id", "7"), ("result", &result)]);
    let text = &input.damage(text)[..];
    let (mut bulk, mut held, mut sent) = (Bulk::new(input.below(40)), Vec::new(), Vec::new());
    for chunk in input.chunks(text) {
        held.extend_from_slice(chunk);
        sent.extend(bulk.extract(&mut held));
    }
    if !bulk.has_begun() {
        return agree("untouched", Text(&held), Text(text), Text(text));
    }
    let Ok(Message::Response(Response { id: Some(id), outcome: Ok(rest) })) = Message::parse(held.into()) else {
        let is_result = matches!(
            Message::parse(text.to_vec().into()),
            Ok(Message::Response(Response { id: Some(_), outcome: Ok(_) }))
        );
        return agree("rest", false, is_result, Text(text));
    };
    sent.extend(ending(&id, &rest));
    let sent = sent.concat();

    // Parsers differ on repeated keys, so such a reply has no one right reading.
    if members(text, "result").len() > 1 || WORDS.iter().any(|key| inner_members(text, "result", key).len() > 1) {
        return;
    }
    if let Some(original) = parse::<Value>(text) {
        let read = |reply: Value| (reply["id"].clone(), reply["result"].clone());
        agree("result", parse(&sent).map(read), Some(read(original)), Text(text));
    }
});
