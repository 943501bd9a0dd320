//! The limits under `[caps]`.

use super::*;

async fn ping_of(client: &Client, length: usize) -> Reply {
    client.post(padded(request("ping", json!({"a": "@"})), length)).await
}

#[tokio::test]
async fn a_connection_past_the_cap_is_closed() {
    let (_upstream, gateway) = start(Era::Strict, "[caps]\nconnections = 2").await;
    let (first, second) = (gateway.stateless(), gateway.stateless());
    assert_serves(&first).await;
    assert_serves(&second).await;
    assert_eq!(until_closed(send(gateway.address(), "").await).await, "");
    assert_eq!(gateway.metric("portico_connections_refused_total", &[("reason", "cap")]).await, 1.0);
    drop(second);
    gateway.await_metric("portico_connections", &[], 1.0).await;
    assert_serves(&gateway.stateless()).await;
}

#[tokio::test]
async fn a_request_may_be_as_large_as_the_cap_on_http_and_on_stdio() {
    let (_upstream, gateway) = start(Era::Strict, "[caps]\nrequest_bytes = '4KiB'").await;
    let client = gateway.session().await;
    let refused = ping_of(&client, 4 * KIB + 1).await;
    assert_eq!(refused.status, 413);
    assert_has(refused.message(), "caps.request_bytes");
    ping_of(&client, 4 * KIB).await.result();

    let lines = [4 * KIB + 1, 4 * KIB].map(|length| padded(request("ping", json!({"a": "@"})), length) + "\n");
    let output = portico(gateway.folder.path(), &["stdio"], &lines.concat()).await;
    let (refusal, answer) = output.stdout.split_once('\n').unwrap();
    assert_has(refusal, "caps.request_bytes");
    assert_has(answer, r#""result":{}"#);
}

#[tokio::test]
async fn buffered_bytes_are_counted_in_steps_and_a_caller_gets_four_fifths() {
    let rest = format!("[caps]\nbuffered_bytes = '1280KiB'\n[auth]\nanonymous = true{KEYS}");
    let (_upstream, gateway) = start(Era::Strict, &rest).await;
    let [_, ada] = clients_of(&gateway, "ada").await;
    for (client, steps) in [(gateway.session().await, 5), (ada, 4)] {
        let most = (1 + steps) * 256 * KIB;
        assert_at_cap(&ping_of(&client, most + 1).await, "caps.buffered_bytes");
        ping_of(&client, most).await.result();
    }
}

#[tokio::test]
async fn subscriptions_are_capped_and_a_shared_one_counts_once() {
    let (_upstream, gateway) = start(Era::Strict, &format!("[caps]\nsubscriptions = 5{KEYS}")).await;
    let ([ada, ada_session], [bob, bob_session]) =
        (clients_of(&gateway, "ada").await, clients_of(&gateway, "bob").await);
    let subscribe = async |client: &Client, uri| client.request("resources/subscribe", json!({"uri": uri})).await;
    let _ada = ada.listen(&["a://1", "a://2", "a://3", "a://4"]).await;
    assert_at_cap(&subscribe(&ada_session, "a://5").await, "caps.subscriptions");
    let _bob = bob.listen(&["a://5"]).await;
    assert_at_cap(&subscribe(&bob_session, "a://6").await, "caps.subscriptions");
    subscribe(&bob_session, "a://1").await.result();

    let filter = json!({"notifications": {"resourceSubscriptions": ["a://5", "a://6"]}});
    let acknowledged = bob.begin("subscriptions/listen", filter).await.next().await.unwrap();
    assert_eq!(acknowledged["params"]["notifications"]["resourceSubscriptions"], json!(["a://5"]));
}

#[tokio::test]
async fn a_caller_gets_its_share_of_parked_calls_and_of_upstream_sessions() {
    for (rest, setting, most) in
        [("[caps]\nparked_calls = 5", "caps.parked_calls", 4), ("max_sessions = 64", "max_sessions", 52)]
    {
        let (_upstream, gateway) = start(Era::Session, &format!("{rest}{KEYS}")).await;
        let client = gateway.stateless();
        let ask = async |caller, number| {
            let client = client.bearer(caller).declaring(json!({"roots": {}, "experimental": {"n": number}}));
            client.call("up_ask", json!({"method": "roots/list"})).await
        };
        for number in 0..most {
            ask("ada", number).await.result();
        }
        assert_at_cap(&ask("ada", most).await, setting);
        ask("bob", 0).await.result();
    }
}

#[tokio::test]
async fn idle_sessions_make_room_and_those_with_settings_go_last() {
    let (upstream, gateway) = start(Era::Strict, "[caps]\nsessions = 3").await;
    let (configured, plain) = (gateway.session().await, gateway.session().await);
    configured.request("logging/setLevel", json!({"level": "error"})).await.result();
    for _ in 0..5 {
        gateway.session().await;
    }
    assert_eq!(gateway.metric("portico_sessions", &[]).await, 3.0);
    assert_serves(&plain).await;
    assert_serves(&configured).await;
    assert_eq!(upstream.calls()[1].json["params"]["_meta"]["io.modelcontextprotocol/logLevel"], "error");
}

#[tokio::test]
async fn a_concurrent_limit_says_to_retry_in_a_second() {
    let (_upstream, gateway) = start(Era::Strict, "[[limits]]\nconcurrent = 1").await;
    let _running = gateway.stateless().begin("tools/call", json!({"name": "up_hang"})).await;
    let refused = gateway.stateless().call("up_echo", json!({})).await;
    assert_eq!((refused.status, refused.header("retry-after")), (429, "1"));
}

#[tokio::test]
async fn the_members_of_a_batch_count_towards_a_callers_share_of_requests() {
    let (upstream, gateway) = start(Era::Strict, &format!("[caps]\nrequests = 100{KEYS}")).await;
    let [ada, bob] = ["ada", "bob"].map(|key| gateway.stateless().bearer(key));
    let batch = json!(vec![request("tools/call", json!({"name": "up_hang"})); 40]);
    let _running = [ada.send(http::Method::POST, &batch).await, ada.send(http::Method::POST, &batch).await];
    eventually("both batches", async || upstream.calls().len() == 80).await;
    assert_at_cap(&ada.call("up_echo", json!({})).await, "caps.requests");
    assert_at_cap(&bob.post(&batch).await, "caps.requests");
    assert_eq!(upstream.calls().len(), 80);
    assert_serves(&bob).await;
}

#[tokio::test]
async fn the_caller_with_the_most_idle_sessions_loses_its_oldest() {
    let (upstream, gateway) = start(Era::Strict, &format!("[caps]\nsessions = 4{KEYS}")).await;
    let mut sessions = Vec::new();
    for key in ["bob", "ada", "ada", "ada", "ada"] {
        let session = gateway.stateless().bearer(key).initialize("2025-11-25").await;
        session.request("logging/setLevel", json!({"level": "error"})).await.result();
        sessions.push(session);
    }
    for (index, has_level) in [(0, true), (2, true), (4, true), (1, false)] {
        assert_serves(&sessions[index]).await;
        let level = &upstream.calls().pop().unwrap().json["params"]["_meta"]["io.modelcontextprotocol/logLevel"];
        assert_eq!(level == "error", has_level, "{index}");
    }
}

#[tokio::test]
async fn a_duration_is_a_hundred_years_at_most() {
    let (_upstream, gateway) = start(Era::Strict, "[[limits]]\nrate = '1/1000y'").await;
    assert_serves(&gateway.stateless()).await;
    let wait: f64 = gateway.stateless().call("up_echo", json!({})).await.header("retry-after").parse().unwrap();
    assert_eq!((wait / (365.25 * 86_400.0)).round(), 100.0);
}

#[tokio::test]
async fn a_caller_gets_its_share_of_followed_uris_over_all_its_sessions() {
    let (_upstream, gateway) = start(Era::Strict, &format!("[caps]\nfollowed_bytes = '40KiB'{KEYS}")).await;
    let subscribe = async |key| {
        let session = gateway.stateless().bearer(key).initialize("2025-11-25").await;
        let uri = format!("a://{}", filler(8 * KIB - 4));
        (session.request("resources/subscribe", json!({"uri": uri})).await, session)
    };
    let mut sessions = Vec::new();
    for _ in 0..4 {
        let (reply, session) = subscribe("ada").await;
        reply.result();
        sessions.push(session);
    }
    assert_at_cap(&subscribe("ada").await.0, "caps.followed_bytes");
    subscribe("bob").await.0.result();
    for session in sessions {
        session.send(http::Method::DELETE, "").await;
    }
    subscribe("ada").await.0.result();
}
