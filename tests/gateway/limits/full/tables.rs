//! Tables that take minutes to fill, and so are left out of CI.

use std::collections::HashSet;

use super::*;

#[tokio::test]
#[ignore = "takes minutes"]
async fn of_more_than_fifty_thousand_upstream_tokens_some_are_made_again() {
    // Reading a resource that is given to the upstream needs no list.
    let (upstream, gateway) =
        start(Era::Strict, &format!("auth.type = 'caller_jwt'\nresources = ['a://*']{PROXY}")).await;
    let read = |user| post(&format!("user: {user}\r\n"), "resources/read", json!({"uri": "a://n"}));
    let mut tokens = HashSet::new();
    let mut new_tokens_for = async |users: std::ops::Range<usize>| {
        let before = tokens.len();
        for first in users.step_by(1000) {
            assert_eq!(pipeline(&gateway, (first..first + 1000).map(read)).await.matches("contents").count(), 1000);
            tokens.extend(upstream.seen("resources/read").iter().map(|seen| seen.header("authorization").to_owned()));
            upstream.state().seen.clear();
        }
        tokens.len() - before
    };
    assert_eq!(new_tokens_for(0..49_000).await, 49_000);
    assert_eq!(new_tokens_for(48_000..49_000).await, 0);
    assert_eq!(new_tokens_for(49_000..52_000).await, 3000);
    assert!(new_tokens_for(0..52_000).await >= 1900);
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn past_a_million_allowances_only_new_ones_are_refused() {
    let mut upstream = Mock::start(Era::Strict, &[]).await;
    (upstream.state().tools, upstream.state().hints.0) = (described(100, 0), 3_600_000);
    let limit = "[[limits]]\nrate = '2/d'\nper = ['caller', 'tool']";
    let gateway = Clock::default().start(&(upstream.table("up") + PROXY + limit)).await;
    allow(&gateway, 256);
    // A call to an upstream that is down is counted too, and is quicker.
    upstream.kill().await;
    let calls: Value = (0..100).map(|tool| request("tools/call", json!({"name": format!("up_t{tool}")}))).collect();
    let (calls, failed) = (calls.to_string(), "Upstream `up`");
    let batch = |user| on_wire("POST", &format!("user: {user}\r\n"), &calls);
    for first in (0..10_000).step_by(100) {
        assert_eq!(pipeline(&gateway, (first..first + 100).map(batch)).await.matches(failed).count(), 10_000);
    }
    assert_eq!(pipeline(&gateway, [batch(10_000)]).await.matches("limits.per").count(), 100);
    assert_eq!(pipeline(&gateway, [batch(0)]).await.matches(failed).count(), 100);
    gateway.skip(86_400).await;
    eventually("the sweep", async || pipeline(&gateway, [batch(10_000)]).await.contains(failed)).await;
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn of_more_than_half_a_million_ended_sessions_the_oldest_are_forgotten() {
    let gateway = Gateway::start("").await;
    allow(&gateway, 256);
    let greeting = post("", "initialize", json!({"protocolVersion": "2025-11-25"}));
    let mut firsts = Vec::new();
    for _ in 0..502 {
        let greeted = pipeline(&gateway, vec![greeting.clone(); 1000]).await;
        let sessions: Vec<_> =
            greeted.split_inclusive('\n').filter(|line| line.starts_with("mcp-session-id")).collect();
        let ended = pipeline(&gateway, sessions.iter().map(|session| on_wire("DELETE", session, ""))).await;
        assert_eq!(ended.matches("HTTP/1.1 200").count(), 1000);
        firsts.push(sessions[0].to_owned());
    }
    for (thousand, status) in [(0, 200), (2, 404), (501, 404)] {
        let response = pipeline(&gateway, [post(&firsts[thousand], "ping", json!({}))]).await;
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{thousand}: {response}");
    }
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn spans_past_fifty_thousand_are_dropped_and_counted() {
    let receiver = Mock::start(Era::Lax, &[]).await;
    receiver.state().unanswered = vec![http::Method::POST];
    // The slow clock keeps the first export from timing out.
    let gateway =
        Clock { is_slow: true, ..Clock::default() }.start(&format!("[traces]\nendpoint = '{}'", receiver.url)).await;
    let batch = on_wire("POST", "", &json!(vec![request("tools/call", json!({"name": "none"})); 100]).to_string());
    let make = async |spans: usize| pipeline(&gateway, vec![batch.clone(); spans / 100]).await;
    make(1000).await;
    eventually("the first export", async || receiver.state().seen.len() == 1).await;
    for (spans, dropped) in [(50_000, 0.0), (100, 100.0)] {
        make(spans).await;
        gateway.await_metric("portico_spans_dropped_total", &[], dropped).await;
    }
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn upstreams_past_ten_thousand_are_counted_without_a_label() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = Gateway::start("").await;
    allow(&gateway, 256);
    // Labels outlast their upstreams, so these need not all be there at once.
    for first in (0..10_100).step_by(100) {
        let names: Vec<_> = (first..first + 100).map(|number| format!("u{number}")).collect();
        gateway
            .reload(&names.iter().map(|name| upstream.table(name) + "check_bodies = true").collect::<String>())
            .await;
        let calls = names.iter().map(|name| post("", "tools/call", json!({"name": format!("{name}_echo")})));
        assert_eq!(pipeline(&gateway, calls).await.matches(r#""text":"echo""#).count(), 100);
        upstream.state().seen.clear();
    }
    let calls = ("method", "tools/call");
    assert_eq!(gateway.metric("portico_requests_total", &[calls]).await, 10_100.0);
    // The empty label is one of the 10,000.
    assert_eq!(gateway.metric("portico_requests_total", &[calls, ("upstream", "")]).await, 101.0);
}
