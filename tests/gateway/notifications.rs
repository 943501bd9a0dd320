use crate::support::*;

const UPDATED: &str = "notifications/resources/updated";
const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

fn follows_resource(seen: &Seen) -> bool {
    seen.json["params"]["notifications"]["resourceSubscriptions"].is_array()
}

#[tokio::test]
async fn list_changes_and_updates_cross_all_four_pairs_of_eras() {
    for era in [Era::Strict, Era::Session] {
        let upstream = Mock::start(era, &[]).await;
        let gateway = Gateway::start(&upstream.table("up")).await;
        for (index, client) in gateway.clients().await.into_iter().enumerate() {
            let mut stream = client.listen(&["a://wanted"]).await;
            let subscription =
                if client.is_session() { Value::Null } else { json!({"io.modelcontextprotocol/subscriptionId": 7}) };
            (0..20).for_each(|number| upstream.add_tool(&format!("t{index}_{number}")));
            let changed = stream.next().await.unwrap();
            assert_eq!((&changed["method"], &changed["params"]["_meta"]), (&json!(TOOLS_CHANGED), &subscription));
            assert_eq!(client.tools().await.len(), 20 * (index + 1));

            upstream.announce(UPDATED, json!({"uri": "a://other"}));
            upstream.announce(UPDATED, json!({"uri": "a://wanted"}));
            // Had the twenty changes not been coalesced, another would come first.
            let updated = stream.next().await.unwrap();
            assert_eq!((&updated["params"]["uri"], &updated["params"]["_meta"]), (&json!("a://wanted"), &subscription));
        }
    }
}

#[tokio::test]
async fn an_upstream_stream_is_shared_reconnects_and_ends_with_its_last_listener() {
    let upstream = Mock::start(Era::Strict, &[]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let [stateless, session] = gateway.clients().await;
    let mut streams =
        [stateless.listen(&["a://b"]).await, stateless.listen(&["a://b"]).await, session.listen(&["a://b"]).await];
    assert_eq!((upstream.streams(follows_resource).len(), gateway.metric("portico_streams", &[]).await), (1, 3.0));

    upstream.state().tools.push(tool("unannounced"));
    upstream.state().streams.clear();
    for stream in &mut streams {
        let mut missed =
            [stream.next().await, stream.next().await].map(|told| told.unwrap()["method"].as_str().unwrap().to_owned());
        missed.sort();
        assert_eq!(missed, [UPDATED, TOOLS_CHANGED]);
    }
    drop(streams);
    eventually("the upstream stream to end", async || upstream.streams(follows_resource).is_empty()).await;
    gateway.await_metric("portico_streams", &[], 0.0).await;
}

#[tokio::test]
async fn subscriptions_on_a_session_are_counted() {
    let upstream = Mock::start(Era::Session, &[]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.stateless();
    let (first, mut second) = (client.listen(&["a://b"]).await, client.listen(&["a://b"]).await);
    drop(first);
    gateway.await_metric("portico_streams", &[], 1.0).await;
    upstream.announce(UPDATED, json!({"uri": "a://b"}));
    assert_eq!(second.next().await.unwrap()["method"], UPDATED);
    assert_eq!((upstream.seen("resources/subscribe").len(), upstream.seen("resources/unsubscribe").len()), (1, 0));
    drop(second);
    eventually("the unsubscription", async || upstream.seen("resources/unsubscribe").len() == 1).await;
}

#[tokio::test]
async fn a_log_message_outside_any_call_reaches_only_its_own_session() {
    let upstream = Mock::start(Era::Session, &["echo"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let (owner, other) = (gateway.session().await, gateway.session().await);
    let (mut own, mut others) = (owner.listen(&[]).await, other.listen(&[]).await);
    owner.call("up_echo", json!({})).await.result();
    upstream.announce("notifications/message", json!({"level": "info", "data": "between calls"}));
    assert_eq!(own.next().await.unwrap()["params"]["data"], "between calls");
    upstream.add_tool("new");
    assert_eq!(others.next().await.unwrap()["method"], TOOLS_CHANGED);
}

#[tokio::test]
async fn a_slow_reader_is_dropped_and_stalls_nobody() {
    let upstream = Mock::start(Era::Strict, &[]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let (slow, mut prompt) =
        (gateway.stateless().listen(&["a://b"]).await, gateway.stateless().listen(&["a://b"]).await);
    let params = json!({"uri": "a://b", "padding": "x".repeat(10_000)});
    for _ in 0..30 {
        (0..100).for_each(|_| upstream.announce(UPDATED, params.clone()));
        for _ in 0..100 {
            assert_eq!(prompt.next().await.unwrap()["method"], UPDATED);
        }
    }
    assert!(slow.finish().await.messages.len() < 3000);
}

#[tokio::test]
async fn streams_sessions_and_requests_are_capped() {
    let upstream = Mock::start(Era::Strict, &["hang"]).await;
    let gateway = Gateway::start(&(upstream.table("up") + "[caps]\nstreams = 1\nsessions = 1\nrequests = 1")).await;
    let [stateless, session] = gateway.clients().await;
    let _stream = session.listen(&[]).await;
    let mut refusals = vec![
        stateless.request("subscriptions/listen", json!({"notifications": {}})).await,
        stateless.greet("2025-11-25").await,
    ];
    let _call = stateless.begin("tools/call", json!({"name": "up_hang"})).await;
    refusals.push(stateless.call("up_hang", json!({})).await);
    for (refusal, cap) in refusals.iter().zip(["caps.streams", "caps.sessions", "caps.requests"]) {
        assert_at_cap(refusal, cap);
    }
    assert_eq!(gateway.metric("portico_sessions", &[]).await, 1.0);
}
