//! Finds members of a JSON object as its bytes go by, in constant memory.
//!
//! It does not validate. On invalid JSON it may find anything, and the peer that parses it refuses.

use super::Json;

/// A top-level key, or a key inside a top-level object.
pub type Path = (&'static str, Option<&'static str>);

/// Room for the longest key looked for, with every character written as `\uXXXX`.
const MAX_KEY: usize = 96;

#[derive(Debug, PartialEq)]
pub struct Found {
    /// Index into the scanner's paths.
    pub path: usize,
    /// Where the value starts in the chunk. Resume from here.
    pub at: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Structure,
    Key,
    Text,
    BeforeValue(usize),
    Ended,
}

pub struct Scanner {
    paths: &'static [Path],
    state: State,
    depth: usize,
    expects_key: bool,
    /// The top-level key being passed through, if a path starts with it.
    outer: Option<&'static str>,
    string: StringEnd,
    /// The start of a key that straddles chunks.
    key: Vec<u8>,
}

impl Scanner {
    pub fn new(paths: &'static [Path]) -> Self {
        let (state, string) = (State::Structure, StringEnd::default());
        Self { paths, state, depth: 0, expects_key: false, outer: None, string, key: Vec::new() }
    }

    /// For the rest of an array or object whose opening bracket has gone by.
    pub fn inside() -> Self {
        Self { depth: 1, ..Self::new(&[]) }
    }

    /// Consumes `chunk` up to the next wanted value, or all of it.
    pub fn find(&mut self, chunk: &[u8]) -> Option<Found> {
        let at = self.advance(chunk)?;
        let State::BeforeValue(path) = self.state else { return None };
        self.state = State::Structure;
        Some(Found { path, at })
    }

    /// How much of `chunk` belongs to the top-level value, if that ends in it.
    pub fn find_end(&mut self, chunk: &[u8]) -> Option<usize> {
        self.advance(chunk).filter(|_| self.has_ended())
    }

    /// Stops at a wanted value or just past the end.
    fn advance(&mut self, chunk: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            let rest = &chunk[at..];
            at += match self.state {
                State::Structure => self.structure(rest)?,
                State::Key => self.key(rest)?,
                State::Text => self.string.find(rest).inspect(|_| self.state = State::Structure)? + 1,
                State::BeforeValue(_) => {
                    return Some(at + rest.iter().position(|byte| !byte.is_ascii_whitespace() && *byte != b':')?);
                }
                State::Ended => return Some(at),
            };
        }
    }

    /// Whether the top-level value has closed.
    pub fn has_ended(&self) -> bool {
        self.state == State::Ended
    }

    fn structure(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            let byte = *bytes.get(at)?;
            at += 1;
            match byte {
                b'"' => {
                    let is_key = std::mem::take(&mut self.expects_key);
                    let Some(length) = short_and_plain(&bytes[at..]) else {
                        self.state = if is_key { State::Key } else { State::Text };
                        return Some(at);
                    };
                    at += length + 1;
                    if is_key && self.matched(&bytes[at - length - 1..at - 1]) {
                        return Some(at);
                    }
                }
                b'{' => {
                    self.depth += 1;
                    self.expects_key = self.reads_keys();
                }
                b'[' if self.depth > 0 => {
                    self.depth += 1;
                    if self.depth == 2 {
                        self.outer = None;
                    }
                }
                b'}' | b']' if self.depth > 1 => {
                    self.depth -= 1;
                    self.expects_key = false;
                }
                b'[' | b'}' | b']' => {
                    self.state = State::Ended;
                    return Some(at);
                }
                b',' => self.expects_key = self.reads_keys(),
                _ => {}
            }
        }
    }

    fn reads_keys(&self) -> bool {
        self.depth == 1 || (self.depth == 2 && self.outer.is_some())
    }

    fn key(&mut self, bytes: &[u8]) -> Option<usize> {
        let end = self.string.find(bytes);
        self.key.extend(bytes[..end.unwrap_or(bytes.len())].iter().take(MAX_KEY - self.key.len()));
        let length = end? + 1;
        let raw = std::mem::take(&mut self.key);
        self.state = State::Structure;
        self.matched(unescaped(&raw).as_bytes());
        Some(length)
    }

    /// Returns whether the key's value is wanted.
    fn matched(&mut self, key: &[u8]) -> bool {
        let is_key = |name: &str| name.as_bytes() == key;
        let mut paths = self.paths.iter();
        let path = if self.depth == 1 {
            self.outer = self.paths.iter().map(|(outer, _)| *outer).find(|outer| is_key(outer));
            self.outer.and_then(|_| paths.position(|(outer, inner)| inner.is_none() && is_key(outer)))
        } else {
            paths.position(|(outer, inner)| inner.is_some_and(is_key) && self.outer == Some(outer))
        };
        path.inspect(|&path| self.state = State::BeforeValue(path)).is_some()
    }
}

/// Finds the quote that ends a string whose opening quote has gone by.
#[derive(Default)]
pub struct StringEnd {
    /// The last chunk ended in an odd run of backslashes.
    escaping: bool,
}

impl StringEnd {
    #[inline]
    pub fn find(&mut self, bytes: &[u8]) -> Option<usize> {
        let carried = std::mem::take(&mut self.escaping);
        let is_escaped = |at: usize| {
            let run = bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
            (run % 2 == 1) != (run == at && carried)
        };
        let mut from = 0;
        while let Some(at) = memchr::memchr(b'"', &bytes[from..]).map(|length| from + length) {
            if !is_escaped(at) {
                return Some(at);
            }
            from = past_escaped_quotes(bytes, at + 1);
        }
        self.escaping = is_escaped(bytes.len());
        None
    }
}

/// Text with one escaped quote has many. Skips the blocks in which every quote has exactly one backslash before it.
fn past_escaped_quotes(bytes: &[u8], mut from: usize) -> usize {
    const BLOCK: usize = 32;
    while let Some(window) = from.checked_sub(2).and_then(|start| bytes[start..].first_chunk::<{ BLOCK + 2 }>()) {
        // Without branches, so that it is vectorised.
        let may_end = |at: usize| (window[at + 2] == b'"') & ((window[at + 1] != b'\\') | (window[at] == b'\\'));
        if (0..BLOCK).fold(false, |any, at| any | may_end(at)) {
            break;
        }
        from += BLOCK;
    }
    from
}

/// The length of a string that ends soon and has no escapes, as most do. That is over before `memchr` has got going.
#[inline]
fn short_and_plain(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let (words, tail) = bytes.as_chunks::<8>();
    let in_word = |(index, word): (usize, &[u8; 8])| {
        let zero_at = |byte: u8| u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
        let marks = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
        let marks = marks(zero_at(b'"')) | marks(zero_at(b'\\'));
        (marks != 0).then(|| index * 8 + marks.trailing_zeros() as usize / 8)
    };
    let in_tail = || tail.iter().position(|byte| b"\"\\".contains(byte)).map(|at| words.len() * 8 + at);
    let found = words.iter().take(8).enumerate().find_map(in_word);
    found.or_else(|| (words.len() <= 8).then(in_tail)?).filter(|&at| bytes[at] == b'"')
}

/// Whether the text between two quotes is `expected`, however it is escaped.
pub fn spells(raw: &[u8], expected: &str) -> bool {
    if raw.contains(&b'\\') { unescaped(raw) == expected } else { raw == expected.as_bytes() }
}

/// Empty if the escapes are invalid.
#[cold]
fn unescaped(raw: &[u8]) -> String {
    serde_json::from_slice(&[b"\"", raw, b"\""].concat()).unwrap_or_default()
}

/// The `id` of a message of which only the start may be at hand.
pub fn find_id(start: &[u8]) -> Option<Json> {
    let rest = &start[Scanner::new(&[("id", None)]).find(start)?.at..];
    let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<Json>();
    let id = values.next()?.ok()?;
    // A number that reaches the end may have been cut short.
    (id.is_id() && values.byte_offset() < rest.len()).then_some(id)
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    pub fn seeded() -> ProptestConfig {
        let rng_seed = proptest::test_runner::RngSeed::Fixed(20_260_728);
        ProptestConfig { cases: 400, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
    }

    /// A JSON string, with any of its letters written as escapes.
    pub fn spelled(text: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
        (text, any::<u16>(), any::<bool>()).prop_map(|(text, mask, escape)| {
            let letter = |(index, letter): (usize, char)| {
                if escape && mask >> (index % 16) & 1 == 1 && letter.is_ascii() {
                    return format!("\\u{:04x}", u32::from(letter));
                }
                let quoted = Value::from(letter.to_string()).to_string();
                quoted[1..quoted.len() - 1].to_owned()
            };
            format!("\"{}\"", text.chars().enumerate().map(letter).collect::<String>())
        })
    }

    /// An object with distinct keys and arbitrary white space.
    pub fn object(members: impl Strategy<Value = Vec<(String, String)>>) -> impl Strategy<Value = String> {
        (members, "[ \n\t]{0,2}").prop_map(|(members, gap)| {
            let mut seen = std::collections::HashSet::new();
            let distinct = members.iter().filter(|(key, _)| seen.insert(serde_json::from_str::<String>(key).unwrap()));
            let members: Vec<_> = distinct.map(|(key, value)| format!("{gap}{key}{gap}:{gap}{value}{gap}")).collect();
            format!("{{{}}}", members.join(","))
        })
    }

    pub fn members(value: impl Strategy<Value = String>) -> impl Strategy<Value = Vec<(String, String)>> {
        let key = "params|params|name|name|id|nam|names|[\"\\\\{}:,é]{0,3}|x{99}";
        prop::collection::vec((spelled(key), value), 0..4)
    }

    pub fn value() -> impl Strategy<Value = String> {
        let leaf = prop_oneof!["null|true|-?[1-9][0-9]?", spelled("name|params|[\"\\\\\\[\\]{}:,é]{0,5}")];
        leaf.prop_recursive(3, 12, 3, |inner| {
            let array = prop::collection::vec(inner.clone(), 0..3).prop_map(|items| format!("[{}]", items.join(",")));
            prop_oneof![1 => array, 3 => object(members(inner))]
        })
    }

    /// Every cut into two chunks, and every cut into chunks of one size.
    pub fn cuts(bytes: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
        let halves = (0..=bytes.len()).map(|at| vec![&bytes[..at], &bytes[at..]]);
        halves.chain((1..=bytes.len()).map(|size| bytes.chunks(size).collect()))
    }

    fn scan(whole: &[u8], chunks: Vec<&[u8]>) -> [Option<Value>; 2] {
        let mut scanner = Scanner::new(&[("id", None), ("params", Some("name"))]);
        let (mut found, mut offset) = ([None, None], 0);
        for mut chunk in chunks {
            while let Some(Found { path, at }) = scanner.find(chunk) {
                (chunk, offset) = (&chunk[at..], offset + at);
                let value = serde_json::Deserializer::from_slice(&whole[offset..]).into_iter().next();
                assert!(found[path].replace(value.unwrap().unwrap()).is_none(), "found twice");
            }
            offset += chunk.len();
        }
        found
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn agrees_with_serde_json_however_the_chunks_are_cut(text in prop_oneof![value(), object(members(value()))]) {
            let parsed: Value = serde_json::from_str(&text).unwrap();
            let expected = [parsed.get("id").cloned(), parsed.get("params").and_then(|params| params.get("name")).cloned()];
            for chunks in cuts(text.as_bytes()) {
                prop_assert_eq!(&scan(text.as_bytes(), chunks), &expected);
            }
        }
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn a_long_string_ends_where_serde_json_says(text in "([a-z]{0,40}[\"\"\"\\\\]{1,3}){0,6}") {
            let message = serde_json::json!({"a": text, "id": 7, "z": text}).to_string();
            for chunks in cuts(message.as_bytes()) {
                prop_assert_eq!(scan(message.as_bytes(), chunks), [Some(7.into()), None]);
            }
        }
    }

    #[test]
    fn every_partition_of_a_short_message_agrees() {
        let text = br#"{"\\\"":"\\","id":7}"#;
        for mask in 0u32..1 << (text.len() - 1) {
            let mut index = 0;
            let chunks = text.split_inclusive(|_| {
                index += 1;
                mask >> (index - 1) & 1 == 1
            });
            assert_eq!(scan(text, chunks.collect()), [Some(7.into()), None]);
        }
    }

    #[test]
    fn an_id_that_may_be_cut_short_is_no_id() {
        assert_eq!(find_id(br#"{"params":{"id":1},"id":12,"x"#), Some(Json::literal("12")));
        assert_eq!(find_id(br#"{"id":12"#), None);
    }
}
