//! JSON kept as the text it arrived in, so numbers and payloads are never re-encoded.

use std::borrow::Borrow;
use std::fmt;

use bytes::Bytes;
use bytestring::ByteString;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::Rope;

mod split;

pub use split::MAX_MEMBERS;
use split::Splitter;

/// One valid JSON value. Clones share the buffer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(ByteString);

impl Json {
    pub const NULL: Self = Self::literal("null");
    pub const TRUE: Self = Self::literal("true");
    pub const ZERO: Self = Self::literal("0");
    pub const EMPTY_OBJECT: Self = Self::literal("{}");

    /// `text` must be valid JSON.
    pub const fn literal(text: &'static str) -> Self {
        Self(ByteString::from_static(text))
    }

    pub fn parse(text: &ByteString) -> serde_json::Result<Self> {
        serde_json::from_str::<IgnoredAny>(text).map(|_| Self(text.slice_ref(text.trim_ascii())))
    }

    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        serde_json::to_string(value).map_or(Self::NULL, |text| Self(text.into()))
    }

    pub fn list(items: impl IntoIterator<Item = impl Borrow<Self>>) -> Self {
        let mut text = String::from("[");
        for item in items {
            if text.len() > 1 {
                text.push(',');
            }
            text.push_str(item.borrow().text());
        }
        text.push(']');
        Self(text.into())
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn bytes(&self) -> &Bytes {
        self.0.as_bytes()
    }

    /// A copy that does not keep the whole message it came from alive.
    pub fn detached(&self) -> Self {
        Self(self.text().into())
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_null(&self) -> bool {
        self.text() == "null"
    }

    pub fn is_true(&self) -> bool {
        self.text() == "true"
    }

    /// Whether JSON-RPC allows this value as a request id.
    pub fn is_id(&self) -> bool {
        self.0.starts_with(|first: char| first == '"' || first == '-' || first.is_ascii_digit())
    }

    pub fn string(&self) -> Option<ByteString> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if inner.contains('\\') { self.decode::<String>().map(Into::into) } else { Some(self.0.slice_ref(inner)) }
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.0).ok()
    }

    pub fn object(&self) -> Option<Object> {
        self.is_object().then(|| Object::parse(&self.0).ok())?
    }

    /// The length of an array, found without allocating: one of `1,1,1` is many times its size once split.
    pub fn count(&self) -> Option<usize> {
        self.decode::<Vec<IgnoredAny>>().map(|items| items.len())
    }

    /// An array's items one at a time, for one whose length is not known to be small.
    pub fn items(&self) -> Option<impl Iterator<Item = Self>> {
        Splitter::new(&self.0).items()
    }

    pub fn array(&self) -> Option<Vec<Self>> {
        self.items().map(Iterator::collect)
    }

    /// The value under a chain of object keys, unless it is null.
    pub fn at(&self, path: &[impl AsRef<str>]) -> Option<Self> {
        path.iter().try_fold(self.clone(), |value, key| value.object()?.get(key.as_ref()).cloned())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|raw| Self(Box::<str>::from(raw).into()))
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::of(text)
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        let mut rope = Rope::new();
        object.write(&mut rope);
        ByteString::try_from(rope.into_bytes()).map_or(Self::NULL, Self)
    }
}

/// An object split into its members, one level deep, in their original order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object(Vec<(ByteString, Json)>);

impl Object {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn parse(text: &ByteString) -> serde_json::Result<Self> {
        Self::parse_with(text, &[]).map(|(object, _)| object)
    }

    /// In the same pass, splits the member with one of the keys `inner`, which must be an object. `{}` takes its place.
    pub fn parse_with(text: &ByteString, inner: &[&str]) -> serde_json::Result<(Self, Option<Self>)> {
        Splitter::new(text).whole_object(inner)
    }

    /// A copy that does not keep the whole message it came from alive.
    pub fn detached(&self) -> Self {
        self.iter().map(|(key, value)| ((**key).into(), value.detached())).collect()
    }

    pub fn retain(&mut self, is_kept: impl Fn(&ByteString, &Json) -> bool) {
        self.0.retain(|(key, value)| is_kept(key, value));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ByteString, &Json)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    /// A null member counts as absent. Of repeated keys the last wins, as in JavaScript and Python.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.0.iter().rev().find(|(name, _)| *name == key).map(|(_, value)| value).filter(|value| !value.is_null())
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|(name, _)| *name == key)
    }

    pub fn string(&self, key: &str) -> Option<ByteString> {
        self.get(key)?.string()
    }

    pub fn object(&self, key: &str) -> Option<Self> {
        self.get(key)?.object()
    }

    pub fn items(&self, key: &str) -> Option<impl Iterator<Item = Json>> {
        self.get(key)?.items()
    }

    pub fn array(&self, key: &str) -> Option<Vec<Json>> {
        self.get(key)?.array()
    }

    pub fn decode<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.get(key)?.decode()
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(Json::is_true)
    }

    pub fn set(&mut self, key: &'static str, value: impl Into<Json>) {
        self.insert(ByteString::from_static(key), value.into());
    }

    pub fn insert(&mut self, key: ByteString, value: Json) {
        let mut slots = self.0.iter_mut().filter(|(name, _)| *name == key).peekable();
        if slots.peek().is_some() {
            slots.for_each(|(_, slot)| *slot = value.clone());
        } else {
            self.0.push((key, value));
        }
    }

    pub fn with(mut self, key: &'static str, value: impl Into<Json>) -> Self {
        self.set(key, value);
        self
    }

    /// Sets the member, or removes it when there is no value.
    pub fn put(&mut self, key: &'static str, value: Option<Json>) {
        match value {
            Some(value) => self.set(key, value),
            None => drop(self.remove(key)),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Json> {
        if !self.has(key) {
            return None;
        }
        let removed = self.0.extract_if(.., |(name, _)| *name == key).last();
        removed.map(|(_, value)| value).filter(|value| !value.is_null())
    }

    pub fn write(&self, out: &mut Rope) {
        out.text("{");
        self.write_members(out);
        out.text("}");
    }

    pub fn write_members(&self, out: &mut Rope) {
        for (index, (key, value)) in self.0.iter().enumerate() {
            if index > 0 {
                out.text(",");
            }
            out.member(key, value);
        }
    }
}

impl FromIterator<(ByteString, Json)> for Object {
    fn from_iter<I: IntoIterator<Item = (ByteString, Json)>>(members: I) -> Self {
        Self(members.into_iter().collect())
    }
}
