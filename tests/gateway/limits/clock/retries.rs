//! How long the waits between attempts grow, and when they start over.

use std::time::Duration;

use rustix::process::{Signal, kill_process};

use super::super::children::{newest_child, server_with};
use super::*;

/// How many skips of this length it takes to bring another attempt.
async fn skips_to_next(gateway: &Gateway, milliseconds: i64, attempts: &impl Fn() -> usize) -> u32 {
    let (before, mut skips) = (attempts(), 0);
    while attempts() == before {
        assert!(skips < 30, "no further attempt");
        // A skip is wasted if it comes while the last attempt is still under way.
        tokio::time::sleep(Duration::from_millis(20 << skips.min(3))).await;
        gateway.skip_ms(milliseconds).await;
        skips += 1;
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
    skips
}

/// Once the waits have stopped doubling, one skip of `longest` must bring the next attempt.
pub async fn assert_retries_within(gateway: &Gateway, longest: i64, attempts: &impl Fn() -> usize) {
    let mut needed = Vec::new();
    for _ in 0..16 {
        needed.push(skips_to_next(gateway, 1000 * longest, attempts).await);
    }
    assert!(needed[10..].contains(&1), "{needed:?}");
}

/// Two attempts must come in less than the shortest of the longest waits.
async fn assert_retries_soon(gateway: &Gateway, attempts: &impl Fn() -> usize) {
    let first = skips_to_next(gateway, 250, attempts).await;
    linger().await;
    assert!(first + skips_to_next(gateway, 250, attempts).await < 12);
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn what_keeps_failing_is_tried_again_within_its_longest_wait_and_soon_once_it_has_worked() {
    type Fits = fn(&Seen) -> bool;
    let cases: [(Era, i64, Option<i64>, Fits); _] = [
        (Era::Strict, 5, Some(0), |seen| seen.method() == "server/discover" || seen.is_call()),
        (Era::Strict, 10, Some(5), |seen| seen.json["params"]["notifications"]["resourceSubscriptions"].is_array()),
        (Era::Strict, 30, None, |seen| seen.method() == "tools/list"),
        (Era::Session, 30, Some(1), |seen| seen.verb == "GET"),
        (Era::Strict, 60, Some(5), |seen| seen.json["params"]["notifications"]["toolsListChanged"] == true),
    ];
    for (era, longest, starts_over_after, fits) in cases {
        let (upstream, gateway) = start(era, "").await;
        let _stream = gateway.stateless().listen(&["a://n"]).await;
        let fail = async || {
            upstream.intercept(move |seen| fits(seen).then(|| json_response(500, "")));
            upstream.add_tool("new");
            upstream.state().streams.clear();
            gateway.stateless().call("up_echo", json!({})).await;
        };
        // Of a session-era upstream's streams, only the gateway's own counts.
        let own = upstream.state().sessions.first().cloned().unwrap_or_default();
        let attempts = || count(&upstream, |seen| fits(seen) && seen.header("mcp-session-id") == own);
        fail().await;
        assert_retries_within(&gateway, longest, &attempts).await;
        let Some(seconds) = starts_over_after else { continue };
        linger().await;
        upstream.intercept(|_| None);
        skips_to_next(&gateway, 1000 * longest, &attempts).await;
        linger().await;
        gateway.skip(seconds).await;
        fail().await;
        assert_retries_soon(&gateway, &attempts).await;
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_child_that_keeps_exiting_is_started_within_half_a_minute_and_soon_once_it_has_run() {
    let script = server_with("echo >> starts; test -e broken && exit\nSERVE");
    let table = format!("[upstreams.up]\ncommand = ['sh', 'server']\nprotocol = '2025-11-25'\n{UNHURRIED}");
    let gateway = Clock { files: &[("server", &script), ("broken", "")], ..Clock::default() }.start(&table).await;
    let starts = || std::fs::read(gateway.path("starts")).unwrap().len();
    assert_retries_within(&gateway, 30, &starts).await;

    linger().await;
    std::fs::remove_file(gateway.path("broken")).unwrap();
    skips_to_next(&gateway, 30_000, &starts).await;
    gateway.await_metric("portico_upstream_up", &[], 1.0).await;
    gateway.skip(30 + 10).await;
    linger().await;
    std::fs::write(gateway.path("broken"), "").unwrap();
    kill_process(newest_child(&gateway), Signal::KILL).unwrap();
    linger().await;
    gateway.skip(10).await;
    linger().await;
    assert_retries_soon(&gateway, &starts).await;
}
