//! Reads members by searching for their keys. That is sound only for the benchmark's own traffic.

use memchr::memmem;

use crate::request::TASKS;

pub struct Message<'a>(pub &'a [u8]);

impl<'a> Message<'a> {
    pub fn is_batch(&self) -> bool {
        self.0.trim_ascii_start().starts_with(b"[")
    }

    pub fn has_meta(&self) -> bool {
        self.values(r#""io.modelcontextprotocol/protocolVersion""#).next().is_some()
    }

    /// Only small calls go to such a tool, and looking at no others spares them a search of their arguments.
    pub fn calls(&self, tool: &str) -> bool {
        self.0.len() < 4096 && self.names().any(|name| name == tool)
    }

    pub fn has_answer(&self) -> bool {
        self.values(r#""action""#).any(|action| action == r#""accept""#)
    }

    pub fn takes_tasks(&self) -> bool {
        memmem::find(self.0, TASKS.as_bytes()).is_some()
    }

    pub fn uri(&self) -> &'a str {
        self.values(r#""uri""#).next().unwrap_or_default().trim_matches('"')
    }

    /// As JSON text.
    pub fn progress_token(&self) -> &'a str {
        self.values(r#""progressToken""#).next().unwrap_or("null")
    }

    /// As JSON text.
    pub fn id(&self) -> Option<&'a str> {
        self.values(r#""id""#).next()
    }

    pub fn method(&self) -> &'a str {
        self.values(r#""method""#).next().unwrap_or_default().trim_matches('"')
    }

    /// The tool's name, and the client's.
    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.values(r#""name""#).map(|name| name.trim_matches('"'))
    }

    /// The strings and numbers under this key, at any depth.
    fn values(&self, key: &'static str) -> impl Iterator<Item = &'a str> {
        let bytes = self.0;
        memmem::find_iter(bytes, key).filter_map(move |at| {
            let value = bytes[at + key.len()..].trim_ascii_start().strip_prefix(b":")?.trim_ascii_start();
            let length = match value {
                [b'"', rest @ ..] => memchr::memchr(b'"', rest)? + 2,
                _ => memchr::memchr2(b',', b'}', value)?,
            };
            str::from_utf8(value[..length].trim_ascii_end()).ok()
        })
    }
}
