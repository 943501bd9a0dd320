//! Peers for the gateway under test.

mod behaviour;
mod client;
#[cfg(target_os = "linux")]
mod clock;
mod gateway;
pub mod http2;
mod issuer;
pub mod memory;
mod mock;
pub mod pki;
pub mod sdk;
mod setups;

use std::time::Duration;

pub use client::{Client, Reply, Stream, stateless_body};
#[cfg(target_os = "linux")]
pub use clock::Clock;
pub use gateway::{Gateway, Output, command, portico, run};
pub use issuer::Issuer;
pub use mock::{Answer, Era, Mock, Seen, Tap, answer, events, json_response, silence, tool};
pub use serde_json::{Value, json};
pub use setups::*;

/// Long enough for a busy machine. Only a failing test ever waits it out.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub async fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    while !check().await {
        assert!(tokio::time::Instant::now() < deadline, "timed out waiting for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in {text}");
}

#[track_caller]
pub fn assert_at_cap(reply: &Reply, setting: &str) {
    assert_eq!((reply.status, reply.header("retry-after")), (503, "1"));
    assert_has(reply.message(), setting);
}
