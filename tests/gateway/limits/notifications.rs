//! What a client may follow, and what may wait for it.

use super::*;

fn uris(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("a://{number}")).collect()
}

#[tokio::test]
async fn a_stream_or_a_session_follows_a_thousand_things() {
    // A session-era upstream carries them all on one connection.
    let (_upstream, gateway) = start(Era::Session, "").await;
    let [stateless, session] = gateway.clients().await;
    for filter in
        [json!({"resourceSubscriptions": uris(1001)}), json!({"resourceSubscriptions": uris(1000), "taskIds": ["t"]})]
    {
        let refused = stateless.request("subscriptions/listen", json!({"notifications": filter})).await;
        assert_has(refused.message(), "at most 1000 in all");
    }
    let filter = json!({"resourceSubscriptions": uris(1000)});
    let acknowledged = stateless.begin("subscriptions/listen", json!({"notifications": filter})).await.next().await;
    assert_eq!(
        acknowledged.unwrap()["params"]["notifications"]["resourceSubscriptions"].as_array().unwrap().len(),
        1000
    );

    for uri in uris(1000) {
        session.request("resources/subscribe", json!({"uri": uri})).await.result();
    }
    let more = json!({"uri": "a://more"});
    assert_has(session.request("resources/subscribe", more.clone()).await.message(), "at most 1000 resources");
    session.request("resources/unsubscribe", json!({"uri": "a://0"})).await.result();
    session.request("resources/subscribe", more).await.result();
}

#[tokio::test]
async fn what_a_subscription_keeps_of_its_request_is_limited() {
    let gateway = Gateway::start("").await;
    let client = gateway.stateless().mirroring("subscriptions/listen", None);
    let listen = async |id, tag| {
        let params = json!({"notifications": {}, "_meta": {"own": filler(tag)}});
        let mut body = stateless_body("subscriptions/listen", params, &json!({}));
        body["id"] = filler(id).into();
        client.send(http::Method::POST, body).await
    };
    for (id, tag) in [(64 * KIB, 0), (1, 64 * KIB), (32 * KIB, 32 * KIB)] {
        assert_has(listen(id, tag).await.finish().await.message(), "at most 65536 bytes");
    }
    let acknowledged = listen(32 * KIB, 32 * KIB - 20).await.next().await.unwrap();
    assert_eq!(acknowledged["method"], "notifications/subscriptions/acknowledged");
}

/// Begins a call that is not read, and returns it with what the upstream got.
async fn unread_call(gateway: &Gateway, upstream: &Mock) -> (Stream, Seen) {
    let stream =
        gateway.session().await.begin("tools/call", json!({"name": "up_hang", "_meta": {"progressToken": 1}})).await;
    (stream, upstream.calls().remove(0))
}

fn report_progress(tap: &Tap, call: &Seen, count: usize, size: usize) {
    let params = json!({"progressToken": call.json["params"]["_meta"]["progressToken"], "progress": 2, "message": "@"});
    let message = padded(json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}), size);
    let event = bytes::Bytes::from(format!("data: {message}\n\n"));
    (0..count).for_each(|_| tap.raw(event.clone()));
}

/// How many reports of progress came before the result.
async fn read_to_the_result(stream: Stream) -> usize {
    let body = stream.response.bytes().await.unwrap();
    assert!(body.ends_with(b"\"result\":{\"content\":[]}}\n\n"));
    memchr::memmem::find_iter(&body, b"notifications/progress").count()
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_calls_own_stream_waits_for_its_client_and_loses_nothing() {
    for era in [Era::Lax, Era::Session] {
        let (upstream, gateway) = start(era, "").await;
        let (stream, call) = unread_call(&gateway, &upstream).await;
        memory::leave(gateway.pid(), 20);
        let tap = upstream.streams(Seen::is_call).remove(0);
        report_progress(&tap, &call, 1200, 32 * KIB);
        tap.send(json!({"id": call.json["id"], "result": {"content": []}}));
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        assert_eq!(read_to_the_result(stream).await, 1 + 1200);
    }
}

#[tokio::test]
async fn a_shared_stream_drops_notifications_and_refuses_questions_but_keeps_the_answer() {
    let (upstream, gateway) = start(Era::Session, "").await;
    let (stream, call) = unread_call(&gateway, &upstream).await;
    let is_shared = |seen: &Seen| seen.verb == "GET" && seen.header("mcp-session-id") == call.header("mcp-session-id");
    let tap = upstream.streams(is_shared).remove(0);
    // The large ones fill the sockets, so that the small ones have to wait.
    report_progress(&tap, &call, 80, 200 * KIB);
    report_progress(&tap, &call, 3000, 200);
    tap.send(json!({"id": "q", "method": "roots/list"}));
    let refusal = || upstream.seen("").into_iter().find(|seen| seen.json["id"] == "q");
    eventually("the refusal", async || refusal().is_some()).await;
    assert_eq!(refusal().unwrap().json["error"]["message"], "The client is not keeping up");
    tap.send(json!({"id": call.json["id"], "result": {"content": []}}));
    assert!((960..1100).contains(&read_to_the_result(stream).await));
}

#[tokio::test]
async fn a_stream_that_misses_list_changes_is_told_that_every_list_changed() {
    const UPSTREAMS: usize = 60;
    let upstream = Mock::start(Era::Lax, &[]).await;
    let tables: String = (0..UPSTREAMS).map(|number| upstream.table(&format!("u{number}"))).collect();
    let gateway = Gateway::start(&(tables + "resources = ['a://*']")).await;
    let mut stream = gateway.stateless().listen(&["a://b"]).await;
    // These fill the sockets, so that the changes have to wait.
    let update = json!({"uri": "a://b", "text": filler(200 * KIB)});
    (0..80).for_each(|_| upstream.announce("notifications/resources/updated", update.clone()));
    for round in 1..=25 {
        upstream.add_tool(&format!("t{round}"));
        gateway.await_metric("portico_catalog_items", &[("kind", "tool")], (round * UPSTREAMS) as f64).await;
    }
    while !stream.raw.contains("notifications/prompts/list_changed") {
        stream.raw.drain(..stream.raw.len().saturating_sub(100));
        assert!(stream.read().await);
    }
}
