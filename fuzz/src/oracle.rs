//! What serde_json makes of a text, to compare with.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Bytes that print as text.
#[derive(PartialEq)]
pub struct Text<'a>(pub &'a [u8]);

impl fmt::Debug for Text<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "`{}`", String::from_utf8_lossy(self.0))
    }
}

/// The values under `key` as serde_json reads them, repeats included, each a slice of `object`.
pub fn members<'a>(object: &'a [u8], key: &str) -> Vec<&'a [u8]> {
    struct Under<'k>(&'k str);

    impl<'de> Visitor<'de> for Under<'_> {
        type Value = Vec<&'de [u8]>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut values = Vec::new();
            while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
                values.extend((key == self.0).then_some(value.get().as_bytes()));
            }
            Ok(values)
        }
    }

    serde_json::Deserializer::from_slice(object).deserialize_map(Under(key)).unwrap_or_default()
}

/// The values under `inner` in each object under `outer`.
pub fn inner_members<'a>(object: &'a [u8], outer: &str, inner: &str) -> Vec<&'a [u8]> {
    members(object, outer).into_iter().flat_map(|value| members(value, inner)).collect()
}

/// Where `part` starts in `whole`.
pub fn offset(whole: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Option<T> {
    serde_json::from_slice(json).ok()
}
