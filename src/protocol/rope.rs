//! An output buffer that copies small pieces and only points at large ones.

use std::collections::VecDeque;

use bytes::Bytes;

use super::Json;

/// Below this, a copy is cheaper than another slice in a vectored write.
const SHARE_FROM: usize = 8 * 1024;

#[derive(Clone, Debug, Default)]
pub struct Rope {
    chunks: VecDeque<Bytes>,
    tail: Vec<u8>,
}

impl Rope {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn len(&self) -> usize {
        self.chunks.iter().map(Bytes::len).sum::<usize>() + self.tail.len()
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty() && self.tail.is_empty()
    }

    pub fn is_one_piece(&self) -> bool {
        self.chunks.len() + usize::from(!self.tail.is_empty()) <= 1
    }

    #[inline]
    pub fn copy(&mut self, bytes: &[u8]) {
        if self.tail.capacity() == 0 {
            self.tail.reserve(bytes.len().max(512));
        }
        self.tail.extend_from_slice(bytes);
    }

    #[inline]
    pub fn text(&mut self, text: &str) {
        self.copy(text.as_bytes());
    }

    pub fn quoted(&mut self, text: &str) {
        if text.bytes().fold(true, |is_plain, byte| is_plain & (byte >= b' ') & (byte != b'"') & (byte != b'\\')) {
            self.copy(b"\"");
            self.tail.extend_from_slice(text.as_bytes());
            return self.tail.push(b'"');
        }
        // Writing to a vector cannot fail.
        let _ = serde_json::to_writer(&mut self.tail, text);
    }

    pub fn json(&mut self, value: &Json) {
        self.share(value.bytes());
    }

    pub fn member(&mut self, key: &str, value: &Json) {
        self.quoted(key);
        self.text(":");
        self.json(value);
    }

    pub fn share(&mut self, bytes: &Bytes) {
        if bytes.len() < SHARE_FROM { self.copy(bytes) } else { self.push(bytes.clone()) }
    }

    /// Appends without copying.
    pub fn push(&mut self, bytes: Bytes) {
        if !self.tail.is_empty() {
            self.chunks.push_back(std::mem::take(&mut self.tail).into());
        }
        if !bytes.is_empty() {
            self.chunks.push_back(bytes);
        }
    }

    pub fn append_line(&mut self, json: Self) {
        self.append_unbroken(json);
        self.text("\n");
    }

    /// Appends JSON without line breaks. In valid JSON a raw one is only ever white space.
    pub fn append_unbroken(&mut self, json: Self) {
        for chunk in json {
            if memchr::memchr2(b'\n', b'\r', &chunk).is_none() {
                self.share(&chunk);
            } else {
                self.tail.extend(chunk.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
            }
        }
    }

    pub fn into_bytes(mut self) -> Bytes {
        let length = self.len();
        let first = self.next().unwrap_or_default();
        if first.len() == length {
            return first;
        }
        let mut whole = Vec::with_capacity(length);
        std::iter::once(first).chain(self).for_each(|chunk| whole.extend_from_slice(&chunk));
        whole.into()
    }
}

impl From<Bytes> for Rope {
    fn from(bytes: Bytes) -> Self {
        let mut rope = Self::new();
        rope.push(bytes);
        rope
    }
}

impl Iterator for Rope {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        self.chunks.pop_front().or_else(|| (!self.tail.is_empty()).then(|| std::mem::take(&mut self.tail).into()))
    }
}
