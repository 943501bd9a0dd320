//! Names a place in a list by key, so it works on any replica and across changes.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::call::Failure;
use crate::fleet::digest;
use crate::protocol::{Json, ListKind};

#[derive(Debug, PartialEq)]
pub struct Cursor {
    pub after: String,
    /// All pages of one listing share a scope.
    pub is_public: bool,
}

impl Cursor {
    pub fn encode(&self, kind: ListKind) -> String {
        let body = URL_SAFE_NO_PAD.encode(format!("{}{}", u8::from(self.is_public), self.after));
        format!("{}{body}", &digest(&[kind.member().as_bytes(), body.as_bytes()])[..6])
    }

    pub fn decode(text: &Json, kind: ListKind) -> Result<Self, Failure> {
        let read = || {
            let text = text.string()?;
            let body = String::from_utf8(URL_SAFE_NO_PAD.decode(text.get(6..)?).ok()?).ok()?;
            Some(Self { after: body.get(1..)?.into(), is_public: body.starts_with('1') })
                .filter(|cursor| cursor.encode(kind) == *text)
        };
        read().ok_or_else(|| Failure::invalid("The cursor is not one that this list gave out"))
    }
}
