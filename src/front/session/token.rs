//! `Mcp-Session-Id`: all that a session must remember, sealed, so that any replica can take it up at any time.
//!
//! The token is the session's id in hex, a dot, and the sealed [`Claims`], bound to that id and the caller.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::call::{Caller, Failure, SessionId, random_id};
use crate::fleet::{Purpose, Sealer};
use crate::protocol::{Json, Object, Version, capabilities};

/// Distant, because real clients do not recover from a session that has ended.
const LIFETIME: Duration = Duration::from_secs(365 * 86_400);
/// Keeps the header below the 4 KB that the strictest common proxies allow.
const MAX_CAPABILITIES: usize = 2048;
const MAX_CLIENT_TEXT: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct Claims {
    #[serde(rename = "v")]
    pub version: Version,
    #[serde(rename = "c")]
    pub capabilities: Json,
    #[serde(rename = "i")]
    pub client: Option<Json>,
    /// In seconds since 1970.
    #[serde(rename = "t")]
    issued: u64,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn binding(id: SessionId, caller: &Caller) -> Vec<u8> {
    [&id.0.to_be_bytes(), caller.id.as_bytes()].concat()
}

impl Claims {
    /// What a client that never sent `initialize` is taken to be.
    pub fn assumed() -> Self {
        Self { version: Version::V2025_03_26, capabilities: Json::EMPTY_OBJECT, client: None, issued: now() }
    }

    pub fn from_initialize(params: &Object) -> Result<Self, Failure> {
        let asked = params.string("protocolVersion").ok_or_else(|| Failure::invalid("`protocolVersion` is missing"))?;
        let version = Version::parse(asked.as_bytes()).filter(|version| !version.is_stateless());
        let mut capabilities = params.object("capabilities").unwrap_or_default();
        capabilities::remove_tasks(&mut capabilities);
        let capabilities = Json::from(capabilities);
        if capabilities.text().len() > MAX_CAPABILITIES {
            return Err(Failure::invalid(format!("`capabilities` is larger than {MAX_CAPABILITIES} bytes")));
        }
        let client = params.object("clientInfo").map(|info| {
            let brief = |key| {
                info.string(key).map_or("unknown".into(), |text| {
                    text[..text.floor_char_boundary(MAX_CLIENT_TEXT)].replace(char::is_control, "")
                })
            };
            Object::new().with("name", &*brief("name")).with("version", &*brief("version")).into()
        });
        Ok(Self { version: version.unwrap_or(Version::NEWEST_SESSION), capabilities, client, issued: now() })
    }

    pub fn age(&self) -> Duration {
        Duration::from_secs(now().saturating_sub(self.issued))
    }

    pub fn seal(&self, sealer: &Sealer, caller: &Caller) -> String {
        let id = SessionId(random_id());
        format!("{id}.{}", sealer.seal(Purpose::Session, &binding(id, caller), self))
    }

    pub fn open(token: &str, sealer: &Sealer, caller: &Caller) -> Option<Self> {
        let claims: Self = sealer.open(Purpose::Session, &binding(id_of(token)?, caller), token.split_once('.')?.1)?;
        (claims.age() < LIFETIME).then_some(claims)
    }
}

pub fn id_of(token: &str) -> Option<SessionId> {
    let (digits, rest) = token.split_at_checked(32)?;
    let add = |id: u128, digit: u8| match digit {
        b'0'..=b'9' => Some(id << 4 | u128::from(digit - b'0')),
        b'a'..=b'f' => Some(id << 4 | u128::from(digit - b'a' + 10)),
        _ => None,
    };
    digits.bytes().try_fold(0, add).filter(|_| rest.starts_with('.')).map(SessionId)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_lasts_365_days() {
        let (sealer, caller) = (Sealer::new(["secret"]), Caller::anonymous());
        for (days, opens) in [(364, true), (365, false)] {
            let token = Claims { issued: now() - days * 86_400, ..Claims::assumed() }.seal(&sealer, &caller);
            assert_eq!(Claims::open(&token, &sealer, &caller).is_some(), opens);
        }
    }
}
