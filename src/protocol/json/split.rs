//! Splits an object or an array one level deep. serde_json checks each key and value; only what is between is read here.
//!
//! Its `RawValue` would do the same, but reads every value twice.

use std::borrow::Cow;

use bytestring::ByteString;
use serde::Deserialize;
use serde::de::{Error, IgnoredAny};

use super::{Json, Object};

/// Only envelopes and schemas are split, so this bounds memory without touching payloads.
pub const MAX_MEMBERS: usize = 10_000;

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

pub struct Splitter<'a> {
    text: &'a ByteString,
    rest: &'a str,
}

impl<'a> Splitter<'a> {
    pub fn new(text: &'a ByteString) -> Self {
        Self { text, rest: text }
    }

    /// See [`Object::parse_with`].
    pub fn whole_object(mut self, inner: &[&str]) -> serde_json::Result<(Object, Option<Object>)> {
        if let Some(objects) = self.object(inner).filter(|_| self.skip_space().is_empty()) {
            return Ok(objects);
        }
        serde_json::from_str::<IgnoredAny>(self.text)?;
        Err(Error::custom(format_args!("expected an object with at most {MAX_MEMBERS} members, all with valid keys")))
    }

    /// The text must be valid JSON.
    pub fn items(mut self) -> Option<impl Iterator<Item = Json>> {
        self.take(b'[')?;
        Some(std::iter::from_fn(move || self.value().inspect(|_| _ = self.take(b','))))
    }

    fn object(&mut self, inner: &[&str]) -> Option<(Object, Option<Object>)> {
        let (mut members, mut split) = (Vec::with_capacity(6), None);
        self.members(|splitter| {
            let key = splitter.key()?;
            let value = match (inner.contains(&&*key), &split) {
                (false, _) => splitter.value()?,
                (true, None) => {
                    split = Some(splitter.object(&[])?.0);
                    Json::EMPTY_OBJECT
                }
                (true, Some(_)) => return None,
            };
            (members.len() < MAX_MEMBERS).then(|| members.push((key, value)))
        })?;
        Some((Object(members), split))
    }

    fn members(&mut self, mut member: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.take(b'{')?;
        if self.take(b'}').is_some() {
            return Some(());
        }
        loop {
            member(self)?;
            if self.take(b',').is_none() {
                return self.take(b'}');
            }
        }
    }

    fn key(&mut self) -> Option<ByteString> {
        let key = match self.next::<Key>()?.0.0 {
            Cow::Borrowed(key) => common(key).map_or_else(|| self.text.slice_ref(key), ByteString::from_static),
            Cow::Owned(key) => key.into(),
        };
        self.take(b':').map(|()| key)
    }

    fn value(&mut self) -> Option<Json> {
        self.next::<IgnoredAny>().map(|(_, text)| Json(self.text.slice_ref(text)))
    }

    fn next<T: Deserialize<'a>>(&mut self) -> Option<(T, &'a str)> {
        let mut values = serde_json::Deserializer::from_str(self.skip_space()).into_iter();
        let (value, text);
        value = values.next()?.ok()?;
        (text, self.rest) = self.rest.split_at_checked(values.byte_offset())?;
        Some((value, text))
    }

    fn take(&mut self, mark: u8) -> Option<()> {
        self.rest = self.skip_space().strip_prefix(char::from(mark))?;
        Some(())
    }

    fn skip_space(&mut self) -> &'a str {
        while let [b' ' | b'\n' | b'\t' | b'\r', ..] = self.rest.as_bytes() {
            self.rest = &self.rest[1..];
        }
        self.rest
    }
}

/// The keys of nearly every call, which then need no count of references to the message.
fn common(key: &str) -> Option<&'static str> {
    macro_rules! one_of {
        ($($known:literal)*) => {
            match key {
                $($known => Some($known),)*
                _ => None,
            }
        };
    }
    one_of!("jsonrpc" "id" "method" "params" "result" "name" "arguments" "_meta" "content" "resultType")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Map, Value};

    use super::*;
    use crate::protocol::scanner::tests::{members, object, seeded, value};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn accepts_and_reads_what_serde_json_does(text in object(members(value())), noise in "[,:{}\\] \x0c1]?") {
            for at in (0..=text.len()).filter(|&at| text.is_char_boundary(at)) {
                let text = format!("{}{noise}{}", &text[..at], &text[text.ceil_char_boundary(at + usize::from(noise.is_empty()))..]);
                let split = Object::parse(&text.as_str().into()).ok().and_then(|object| Json::from(object).decode());
                prop_assert_eq!(split, serde_json::from_str::<Map<String, Value>>(&text).ok(), "{}", text);
            }
        }
    }
}
