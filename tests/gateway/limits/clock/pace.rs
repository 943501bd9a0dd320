//! Short waits, on a clock that is too slow to end them by itself.

use std::time::Duration;

use rustix::process::{Signal, kill_process};

use super::*;

async fn start_slow(tables: &str) -> Gateway {
    Clock { is_slow: true, ..Clock::default() }.start(tables).await
}

async fn assert_is_quiet(stream: &mut Stream) {
    let heard = tokio::time::timeout(Duration::from_millis(300), stream.next()).await;
    assert!(heard.is_err(), "{heard:?}");
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn list_changes_within_100_ms_become_one_notification() {
    let upstream = Mock::start(Era::Strict, &[]).await;
    let gateway = start_slow(&(upstream.table("one") + &upstream.table("two"))).await;
    let mut stream = gateway.stateless().listen(&[]).await;
    upstream.add_tool("new");
    gateway.await_metric("portico_catalog_items", &[], 2.0).await;
    assert_is_quiet(&mut stream).await;
    gateway.skip_ms(100).await;
    assert_eq!(stream.next().await.unwrap()["method"], "notifications/tools/list_changed");
    gateway.skip(1).await;
    assert_is_quiet(&mut stream).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_miss_a_mismatch_or_a_failure_brings_a_read_once_in_a_second() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = start_slow(&(upstream.table("up") + "check_bodies = true")).await;
    let reads_after = async |name: &str| {
        gateway.stateless().call(name, json!({})).await.refusal();
        upstream.seen("tools/list").len()
    };
    assert_paced(&gateway, 1000, async || reads_after("up_nothing").await).await;

    let mismatch = json!({"jsonrpc": "2.0", "id": 7, "error": {"code": -32020, "message": "header mismatch"}});
    upstream.intercept(move |seen| match seen.method() {
        "tools/call" => Some(json_response(400, &mismatch)),
        "tools/list" => Some(json_response(500, "")),
        _ => None,
    });
    assert_paced(&gateway, 1000, async || reads_after("up_echo").await).await;
    assert_paced(&gateway, 1000, async || reads_after("up_nothing").await).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_list_that_changed_while_it_was_read_is_read_again_after_100_ms() {
    let upstream = Mock::start(Era::Strict, &[]).await;
    let gateway = start_slow(&upstream.table("up")).await;
    let (before, (tap, response)) = (upstream.seen("tools/list").len(), events());
    let held = parking_lot::Mutex::new(Some(response));
    upstream.intercept(move |seen| held.lock().take_if(|_| seen.method() == "tools/list"));
    upstream.add_tool("first");
    eventually("the read", async || upstream.seen("tools/list").len() > before).await;
    upstream.add_tool("second");
    // This change follows on the same stream, so its read shows that the other has been heard.
    let prompt_reads = upstream.seen("prompts/list").len();
    upstream.announce("notifications/prompts/list_changed", json!({}));
    eventually("the change to be heard", async || upstream.seen("prompts/list").len() > prompt_reads).await;
    tap.send(json!({"id": upstream.seen("tools/list")[before].json["id"], "result": {"tools": []}}));
    linger().await;
    assert_eq!(upstream.seen("tools/list").len(), before + 1);
    gateway.skip_ms(100).await;
    gateway.await_metric("portico_catalog_items", &[], 2.0).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_sessions_subscription_is_held_and_tried_again_for_three_seconds() {
    let upstream = Mock::start(Era::Strict, &[]).await;
    let gateway = start_slow(&upstream.table("up")).await;
    let is_feed = |seen: &Seen| seen.json["params"]["notifications"]["resourceSubscriptions"].is_array();
    let attempts = async || upstream.seen("subscriptions/listen").iter().filter(|seen| is_feed(seen)).count();
    let client = gateway.session().await;
    client.request("resources/subscribe", json!({"uri": "a://n"})).await.result();
    assert_paced(&gateway, 3000, async || 1 - upstream.streams(is_feed).len()).await;

    upstream.intercept(move |seen| is_feed(seen).then(|| json_response(500, "")));
    let _stream = client.listen(&[]).await;
    eventually("the stream's attempt", async || attempts().await == 2).await;
    linger().await;
    upstream.intercept(|_| None);
    assert_paced(&gateway, 3000, attempts).await;

    client.request("resources/subscribe", json!({"uri": "a://other"})).await.result();
    linger().await;
    gateway.skip(4).await;
    linger().await;
    assert_eq!((attempts().await, upstream.streams(is_feed).len()), (4, 2));
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_failed_call_brings_a_health_check_forward_but_not_at_once() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = start_slow(&upstream.table("up")).await;
    upstream.intercept(|seen| seen.is_call().then(|| json_response(500, "")));
    assert_paced(&gateway, 200, async || {
        gateway.stateless().call("up_echo", json!({})).await.refusal();
        upstream.seen("server/discover").len()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn an_endpoint_whose_health_check_takes_three_seconds_is_avoided() {
    let (quick, slow) = (Mock::start(Era::Strict, &["echo"]).await, Mock::start(Era::Strict, &["echo"]).await);
    let replicas = json!([quick.address, slow.address]);
    let gateway = start_slow(&format!("{}replicas = {replicas}", quick.table("up"))).await;
    gateway.await_metric("portico_upstream_endpoints", &[("state", "up")], 2.0).await;
    let checks = slow.seen("server/discover").len();
    slow.intercept(|seen| (seen.method() == "server/discover").then(silence));
    gateway.skip(10).await;
    eventually("the check", async || slow.seen("server/discover").len() > checks).await;
    assert_paced(&gateway, 3000, async || {
        let before = slow.calls().len();
        for _ in 0..6 {
            assert_serves(&gateway.stateless()).await;
        }
        usize::from(slow.calls().len() == before)
    })
    .await;
    assert_eq!(gateway.metric("portico_upstream_endpoints", &[("state", "up")]).await, 2.0);
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_connection_to_an_upstream_has_tcp_keep_alive_and_is_closed_once_idle() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    upstream.state().greeting["capabilities"] = json!({"tools": {}});
    let gateway = start_slow(&upstream.table("up")).await;
    assert_serves(&gateway.stateless()).await;
    // The kernel's timer on each, in hundredths of a second. The kind 02 is keep-alive.
    let timers = || {
        let (table, established) =
            (std::fs::read_to_string("/proc/net/tcp").unwrap(), format!("{:04X} 01 ", upstream.address.port()));
        let timer = |line: &str| Some(line.split_once(&established)?.1.split(' ').nth(1)?.to_owned());
        table.lines().filter_map(timer).collect::<Vec<_>>()
    };
    let is_keep_alive =
        |timer: &String| timer.strip_prefix("02:").is_some_and(|left| u32::from_str_radix(left, 16).unwrap() <= 3000);
    eventually("keep-alive", async || timers().iter().any(is_keep_alive)).await;
    gateway.skip(4 + 2).await;
    eventually("no connection", async || timers().is_empty()).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_connection_is_kept_through_eight_chunks_after_an_answer() {
    let upstream = Mock::start(Era::Strict, &["hang"]).await;
    let gateway = start_slow(&upstream.table("up")).await;
    for (chunks, is_kept) in [(10, false), (8, true)] {
        let stream = gateway.session().await.begin("tools/call", json!({"name": "up_hang"})).await;
        let tap = upstream.streams(Seen::is_call).remove(0);
        tap.send(json!({"id": upstream.calls().pop().unwrap().json["id"], "result": {"content": []}}));
        stream.finish().await.result();
        (0..chunks).for_each(|_| tap.raw(":\n\n"));
        linger().await;
        eventually("the connection's fate", async || tap.0.is_closed() != is_kept).await;
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_thousand_spans_are_exported_at_once_and_the_exit_waits_a_second_for_the_rest() {
    let receiver = Mock::start(Era::Lax, &[]).await;
    receiver.state().unanswered = vec![http::Method::POST];
    let mut gateway = start_slow(&format!("[traces]\nendpoint = '{}'", receiver.url)).await;
    let call = request("tools/call", json!({"name": "none"}));
    for _ in 0..10 {
        assert!(receiver.state().seen.is_empty());
        gateway.stateless().post(json!(vec![&call; 100])).await;
    }
    eventually("the export", async || receiver.state().seen.len() == 1).await;
    gateway.stateless().post(&call).await;
    kill_process(gateway.pid(), Signal::TERM).unwrap();
    eventually("the last export", async || {
        // The drain's own half second.
        gateway.skip_ms(50).await;
        receiver.state().seen.len() == 2
    })
    .await;
    linger().await;
    assert!(!gateway.has_exited());
    gateway.skip(1).await;
    eventually("the exit", async || gateway.has_exited()).await;
}
