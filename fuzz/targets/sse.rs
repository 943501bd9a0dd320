//! SSE framing in any chunks, against eventsource-stream.

#![no_main]

use bytes::Bytes;
use eventsource_stream::Eventsource;
use futures_util::{FutureExt, StreamExt, stream};
use portico_fuzz::agree;
use portico_fuzz::input::Input;
use portico_fuzz::oracle::{Text, parse};
use portico_fuzz::protocol::Rope;
use portico_fuzz::protocol::sse::{Event, Events, write_event};
use serde_json::Value;

const BOM: &str = "\u{feff}";
const WORDS: &[&str] =
    &["\n", "\r", "\r\n", "\n\n", "data:", "data", "event:", "id:", "retry:", ":", " ", "message", "1", "x", "\0", BOM];

fn read(chunks: Vec<&[u8]>) -> Vec<Event> {
    let mut reader = Events::default();
    chunks.into_iter().flat_map(|chunk| reader.feed(Bytes::copy_from_slice(chunk))).collect()
}

fn oracle(text: &str) -> Vec<eventsource_stream::Event> {
    // The library panics on a leading byte order mark, and waits for what follows a last carriage return.
    let text = format!("\n{}:", text.strip_prefix(BOM).unwrap_or(text));
    let events = stream::iter([Ok::<_, ()>(text)]).eventsource().map(Result::unwrap);
    let mut events: Vec<_> = events.collect().now_or_never().unwrap();
    events.retain(|event| event.event == "message" && !event.data.trim_ascii().is_empty());
    events
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let text = input.several(40, |input| input.word(WORDS)).concat();
    let text = &input.damage(text)[..];
    let events = read(vec![text]);
    let chunked = read(input.chunks(text));
    agree("chunks", &chunked, &events, Bytes::copy_from_slice(text));

    if let Ok(text) = str::from_utf8(text) {
        let expected = oracle(text);
        let messages: Vec<_> = events.iter().filter(|event| event.is_message()).collect();
        let data = expected.iter().map(|event| event.data.as_bytes());
        agree("data", messages.iter().map(|event| &event.data[..]).collect(), Vec::from_iter(data), text);
        for (event, expected) in messages.into_iter().zip(expected) {
            agree("retry", event.fields.retry_ms.map(std::time::Duration::from_millis), expected.retry, text);
            if let Some(id) = &event.fields.id {
                agree("id", id, &expected.id.into(), text);
            }
        }
    }

    let (message, mut out) = (input.object(WORDS, 1, &[]), Rope::new());
    write_event(Bytes::from(message.clone()).into(), &mut out);
    let out = out.into_bytes();
    let written = oracle(str::from_utf8(&out).unwrap()).into_iter().map(|event| parse::<Value>(event.data.as_bytes()));
    agree("write", written.collect(), vec![parse(message.as_bytes())], Text(&out));
});
