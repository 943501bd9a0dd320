//! Takes the long members out of a result as it arrives, so that they can go on before the rest is read.
//!
//! What stays is a whole message with a stand-in for each, and is checked and translated like any other.
//! The client gets the long members first, and then [`ending`].

use bytes::Bytes;

use super::scanner::{Found, Path, Scanner};
use super::{Json, Object, Rope};

/// A member is passed on once it is longer than this.
pub const LONG: usize = 256 * 1024;

const PATHS: &[Path] = &[
    ("result", Some("content")),
    ("result", Some("contents")),
    ("result", Some("messages")),
    ("result", Some("structuredContent")),
];
/// For each path, a value of the one type that needs no translation.
const STAND_INS: [&str; 4] = [LIST, LIST, LIST, OBJECT];
const LIST: &str = r#"["portico/passed"]"#;
const OBJECT: &str = r#"{"portico/passed":0}"#;

pub struct Bulk {
    long: usize,
    scanner: Scanner,
    /// How much of the message, as it is now, has been looked at.
    scanned: usize,
    member: Option<Member>,
    has_begun: bool,
}

/// A member that has begun and not yet ended.
struct Member {
    path: usize,
    start: usize,
    scanner: Scanner,
    is_passing: bool,
}

impl Bulk {
    pub fn new(long: usize) -> Self {
        Self { long, scanner: Scanner::new(PATHS), scanned: 0, member: None, has_begun: false }
    }

    /// Whether anything has been taken out.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub fn has_seen_the_end(&self) -> bool {
        self.scanner.has_ended()
    }

    /// Looks at what `message` has gained, and moves out of it what the client can have now.
    pub fn extract(&mut self, message: &mut Vec<u8>) -> Rope {
        let mut out = Rope::new();
        while let Some(rest @ [_, ..]) = message.get(self.scanned..) {
            let Some(member) = &mut self.member else {
                self.seek(rest);
                continue;
            };
            let length = member.scanner.find_end(rest);
            self.scanned += length.unwrap_or(rest.len());
            if !member.is_passing && self.scanned - member.start > self.long {
                member.is_passing = true;
                out.text(if std::mem::replace(&mut self.has_begun, true) { "," } else { r#"{"result":{"# });
                out.quoted(PATHS[member.path].1.unwrap_or_default());
                out.text(":");
            }
            if member.is_passing {
                let (passed, stand_in) = (member.start..self.scanned, length.map_or("", |_| STAND_INS[member.path]));
                out.push(Bytes::copy_from_slice(&message[passed.clone()]));
                message.splice(passed, stand_in.bytes());
                self.scanned = member.start + stand_in.len();
            }
            self.member.take_if(|_| length.is_some());
        }
        out
    }

    fn seek(&mut self, rest: &[u8]) {
        let Some(Found { path, at }) = self.scanner.find(rest) else { return self.scanned += rest.len() };
        self.scanned += at;
        if rest.get(at) == STAND_INS[path].as_bytes().first() {
            self.member = Some(Member { path, start: self.scanned, scanner: Scanner::inside(), is_passing: false });
            self.scanned += 1;
        }
    }
}

/// Whether long members were taken out of this very result.
pub fn has_stand_in(result: &Object) -> bool {
    result.iter().any(|(_, value)| is_stand_in(value))
}

fn is_stand_in(value: &Json) -> bool {
    matches!(value.text(), LIST | OBJECT)
}

/// Completes a response whose long members have been sent.
pub fn ending(id: &Json, result: &Object) -> Rope {
    let mut out = Rope::new();
    for (key, value) in result.iter().filter(|(_, value)| !is_stand_in(value)) {
        out.text(",");
        out.member(key, value);
    }
    out.text(r#"},"jsonrpc":"2.0","id":"#);
    out.json(id);
    out.text("}");
    out
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::protocol::scanner::tests::{cuts, object, seeded, spelled, value};
    use crate::protocol::{Message, Response};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, ..seeded() })]

        #[test]
        fn the_client_gets_the_same_response_however_it_is_split(
            result in object(prop::collection::vec((spelled("content|structuredContent|messages|other"), value()), 0..4)),
            long in 0..40usize,
        ) {
            let text = format!(r#"{{"x":{{"content":[1]}},"result":{result},"jsonrpc":"2.0","id":7}}"#);
            let expected: Value = serde_json::from_str(&text).unwrap();
            for chunks in cuts(text.as_bytes()) {
                let (mut bulk, mut held, mut sent) = (Bulk::new(long), Vec::new(), Vec::new());
                for chunk in chunks {
                    held.extend_from_slice(chunk);
                    sent.extend(bulk.extract(&mut held));
                }
                let Ok(Message::Response(Response { id: Some(id), outcome: Ok(rest) })) = Message::parse(held.into()) else {
                    panic!("what stays is no response");
                };
                let whole = Response { id: Some(id.clone()), outcome: Ok(rest.clone()) }.encode();
                sent.extend(if bulk.has_begun() { ending(&id, &rest) } else { whole });
                let sent: Value = serde_json::from_slice(&sent.concat()).unwrap();
                prop_assert_eq!((&sent["id"], &sent["result"]), (&expected["id"], &expected["result"]));
            }
        }
    }
}
