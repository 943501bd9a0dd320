//! The HTTP headers that mirror a request, and their value encoding.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};

pub static VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub static METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub static NAME: HeaderName = HeaderName::from_static("mcp-name");
pub static SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub static LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
pub static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
pub static TRACESTATE: HeaderName = HeaderName::from_static("tracestate");
pub const PARAM_PREFIX: &str = "mcp-param-";

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";
/// What nearly every client sends as `Accept`.
pub const ACCEPT_BOTH: &str = "application/json, text/event-stream";

const OPEN: &str = "=?base64?";
const CLOSE: &str = "?=";

pub fn encode(text: &str) -> HeaderValue {
    let plain = text.bytes().all(|byte| (0x20..0x7f).contains(&byte))
        && text.trim() == text
        && !(text.starts_with(OPEN) && text.ends_with(CLOSE));
    let text = if plain { Cow::Borrowed(text) } else { format!("{OPEN}{}{CLOSE}", STANDARD.encode(text)).into() };
    HeaderValue::from_str(&text).unwrap_or(HeaderValue::from_static(""))
}

pub fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?.trim_ascii();
    match text.strip_prefix(OPEN).and_then(|rest| rest.strip_suffix(CLOSE)) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(Cow::Borrowed(text)),
    }
}

pub fn is_trace_context(name: &HeaderName) -> bool {
    matches!(name.as_str(), "traceparent" | "tracestate")
}

/// Known or not, an intermediary must pass these on.
pub fn is_param(name: &HeaderName) -> bool {
    name.as_str().starts_with(PARAM_PREFIX)
}

pub fn copy(from: &HeaderMap, to: &mut HeaderMap, is_wanted: impl Fn(&HeaderName) -> bool) {
    for (name, value) in from.iter().filter(|(name, _)| is_wanted(name)) {
        to.append(name.clone(), value.clone());
    }
}

/// Skips what is not a valid header.
pub fn map_of<'a>(pairs: impl IntoIterator<Item = (&'a str, impl AsRef<[u8]>)>) -> HeaderMap {
    let parse =
        |(name, value): (&str, &[u8])| Some((name.parse::<HeaderName>().ok()?, HeaderValue::from_bytes(value).ok()?));
    pairs.into_iter().filter_map(|(name, value)| parse((name, value.as_ref()))).collect()
}

/// The header's value, unless it is absent or repeated.
pub fn only<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a HeaderValue> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())
}

/// Checks that a mirrored header is there once and says `expected`.
pub fn check(headers: &HeaderMap, name: &HeaderName, agrees: impl Fn(&str) -> bool) -> Result<(), String> {
    let value = only(headers, name).ok_or_else(|| format!("the {name} header is missing or repeated"))?;
    let text = decode(value).ok_or_else(|| format!("the {name} header is not valid ASCII or base64"))?;
    if agrees(&text) { Ok(()) } else { Err(format!("the {name} header does not match the body")) }
}

/// Whether `Content-Type` names this media type, whatever its case and parameters.
pub fn has_media_type(headers: &HeaderMap, media_type: &str) -> bool {
    headers.get(http::header::CONTENT_TYPE).is_some_and(|value| is_media_type(value.as_bytes(), media_type))
}

pub fn is_media_type(value: &[u8], media_type: &str) -> bool {
    if value == media_type.as_bytes() {
        return true;
    }
    let essence = value.split(|&byte| byte == b';').next().unwrap_or_default();
    essence.trim_ascii().eq_ignore_ascii_case(media_type.as_bytes())
}

/// The `host:port` that a request is addressed to, in HTTP/1.1 or HTTP/2.
pub fn authority<'a>(uri: &'a http::Uri, host: Option<&'a HeaderValue>) -> &'a str {
    uri.authority().map(http::uri::Authority::as_str).or_else(|| host?.to_str().ok()).unwrap_or_default()
}

pub fn host_name(authority: &str) -> &str {
    authority
        .rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(authority, |(host, _)| host)
}

/// DNS rebinding needs a name that the attacker controls.
pub fn is_rebinding_proof(host: &str) -> bool {
    host == "127.0.0.1"
        || host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unsafe_values_are_wrapped() {
        assert_eq!(encode("us west-1"), "us west-1");
        assert_eq!(encode(" padded "), "=?base64?IHBhZGRlZCA=?=");
        assert_eq!(encode("=?base64?literal?="), "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?=");
    }

    proptest::proptest! {
        #![proptest_config(crate::protocol::scanner::tests::seeded())]
        #[test]
        fn any_text_survives(text in proptest::prelude::any::<String>()) {
            let value = encode(&text);
            assert_eq!(decode(&value).unwrap(), text);
        }
    }
}
