//! Server-sent events.

use bytes::{Buf, Bytes};

use super::{Pieces, Rope};

pub const KEEP_ALIVE: Bytes = Bytes::from_static(b":\n\n");
/// Well within the 60 s after which load balancers commonly cut a quiet stream.
pub const KEEP_ALIVE_EVERY: std::time::Duration = std::time::Duration::from_secs(15);

pub const EVENT_START: &str = "event: message\ndata: ";
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// A field's name, and any value but data, is ignored from this length on.
const MAX_WORD: usize = 8 * 1024;

pub fn write_event(message: Rope, out: &mut Rope) {
    out.text(EVENT_START);
    out.append_line(message);
    out.text("\n");
}

/// What an event says besides its data.
#[derive(Debug, Default, PartialEq)]
pub struct Fields {
    pub kind: Kind,
    pub id: Option<Bytes>,
    pub retry_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Message,
    /// Names the place to post to, in the 2024-11-05 transport.
    Endpoint,
    Other,
}

pub enum Step {
    /// More of the current event's data.
    Data(Bytes),
    End(Fields),
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Data,
    Event,
    Id,
    Retry,
    Other,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Name,
    /// Just past the colon, where one space does not count.
    Gap(Field),
    Value(Field),
}

/// Reads events with any line ending, split anywhere, in constant memory.
#[derive(Default)]
pub struct Decoder {
    place: Place,
    /// What has come of the name or value that is being read.
    word: Vec<u8>,
    after_return: bool,
    is_past_start: bool,
    has_data: bool,
    fields: Fields,
}

impl Decoder {
    /// Consumes `input` up to the next step, or all of it.
    pub fn next(&mut self, input: &mut Bytes) -> Option<Step> {
        loop {
            let first = *input.first()?;
            if std::mem::take(&mut self.after_return) && first == b'\n' {
                input.advance(1);
                continue;
            }
            match self.place {
                Place::Name => {
                    if let step @ Some(_) = self.name(input) {
                        return step;
                    }
                }
                Place::Gap(field) => {
                    input.advance(usize::from(first == b' '));
                    self.place = Place::Value(field);
                }
                Place::Value(field) => match memchr::memchr2(b'\n', b'\r', input).unwrap_or(input.len()) {
                    0 => self.end_line(field, input),
                    length if field == Field::Data => return Some(Step::Data(input.split_to(length))),
                    length => self.gather(input, length),
                },
            }
        }
    }

    fn gather(&mut self, input: &mut Bytes, length: usize) {
        self.word.extend_from_slice(&input[..length.min(MAX_WORD - self.word.len())]);
        input.advance(length);
    }

    fn name(&mut self, input: &mut Bytes) -> Option<Step> {
        self.gather(input, memchr::memchr3(b':', b'\n', b'\r', input).unwrap_or(input.len()));
        let has_colon = *input.first()? == b':';
        let is_start = !std::mem::replace(&mut self.is_past_start, true);
        let field = match self.word.strip_prefix(BYTE_ORDER_MARK).filter(|_| is_start).unwrap_or(&self.word) {
            b"" if !has_colon => {
                self.end_line(Field::Other, input);
                self.has_data = false;
                return Some(Step::End(std::mem::take(&mut self.fields)));
            }
            b"data" => Field::Data,
            b"event" => Field::Event,
            b"id" => Field::Id,
            b"retry" => Field::Retry,
            _ => Field::Other,
        };
        self.word.clear();
        input.advance(has_colon.into());
        self.place = Place::Gap(field);
        let continues_data = field == Field::Data && std::mem::replace(&mut self.has_data, true);
        continues_data.then(|| Step::Data(Bytes::from_static(b"\n")))
    }

    /// `input` starts with the line's ending.
    fn end_line(&mut self, field: Field, input: &mut Bytes) {
        let fields = &mut self.fields;
        match (field, &self.word[..]) {
            (Field::Event, b"" | b"message") => fields.kind = Kind::Message,
            (Field::Event, b"endpoint") => fields.kind = Kind::Endpoint,
            (Field::Event, _) => fields.kind = Kind::Other,
            (_, value) if value.len() == MAX_WORD => {}
            (Field::Id, value) if !value.contains(&0) => fields.id = Some(Bytes::copy_from_slice(value)),
            (Field::Retry, value) => {
                fields.retry_ms = str::from_utf8(value).ok().and_then(|text| text.parse().ok()).or(fields.retry_ms)
            }
            _ => {}
        }
        self.word.clear();
        self.place = Place::Name;
        self.after_return = input[..] == *b"\r";
        input.advance(if input.starts_with(b"\r\n") { 2 } else { 1 });
    }
}

#[derive(Debug, PartialEq)]
pub struct Event {
    pub fields: Fields,
    pub data: Bytes,
}

impl Event {
    /// Whether the event carries a JSON-RPC message, unlike comments and priming events.
    pub fn is_message(&self) -> bool {
        self.fields.kind == Kind::Message && !self.data.trim_ascii().is_empty()
    }
}

/// Gathers chunks into events, with no limit on their size.
#[derive(Default)]
pub struct Events {
    decoder: Decoder,
    data: Pieces,
}

impl Events {
    /// The events that end in `chunk`.
    pub fn feed(&mut self, mut chunk: Bytes) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some(step) = self.decoder.next(&mut chunk) {
            match step {
                Step::Data(data) => self.data.push(data),
                Step::End(fields) => events.push(Event { fields, data: self.data.take() }),
            }
        }
        events
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::scanner::tests::cuts;

    #[test]
    fn an_invalid_id_or_retry_is_ignored() {
        let events = Events::default().feed(Bytes::from_static(b"id:\0\nretry:1\nretry:x\ndata:x\n\n"));
        assert_eq!(events[0].fields, Fields { retry_ms: Some(1), ..Fields::default() });
    }

    #[test]
    fn a_byte_order_mark_is_skipped_only_at_the_start() {
        let events = Events::default().feed("\u{feff}data:1\n\n\u{feff}data:2\n\n".into());
        assert_eq!(events.iter().map(|event| &event.data).collect::<Vec<_>>(), ["1", ""]);
    }

    #[test]
    fn events_are_the_same_with_any_line_ending_split_anywhere() {
        let stream =
            "\u{feff}data: 0\n\n: hello\n\nid: 1\ndata:\n\nevent: message\ndata: {\ndata:}\n\nevent: x\ndata: y\n\n";
        for ending in ["\n", "\r\n", "\r"] {
            let stream = stream.replace('\n', ending);
            for chunks in cuts(stream.as_bytes()) {
                let mut reader = Events::default();
                let events: Vec<_> = chunks.into_iter().flat_map(|chunk| reader.feed(chunk.to_vec().into())).collect();
                assert_eq!(events.len(), 5);
                assert_eq!(events[2].fields.id.as_deref(), Some(&b"1"[..]));
                let messages: Vec<_> = events.into_iter().filter(Event::is_message).map(|event| event.data).collect();
                assert_eq!(messages, ["0", "{\n}"]);
            }
        }
    }
}
