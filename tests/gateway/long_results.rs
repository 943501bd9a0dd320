//! Results of many megabytes in the `checked` lane.

use bytes::Bytes;

use crate::support::*;

const START: &str = r#"{"jsonrpc":"2.0","result":{"_meta":{"n":1.0},"content":[{"type":"text","text":""#;

fn filler() -> Bytes {
    r#"a \"quoted\" ]} word "#.repeat(100_000).into()
}

/// An upstream that keeps each call's reply open for the test to write, as JSON or as events.
async fn manual(era: Era, is_json: bool) -> (Mock, tokio::sync::mpsc::UnboundedReceiver<(Value, Tap)>) {
    let (upstream, (sender, calls)) = (Mock::start(era, &["long"]).await, tokio::sync::mpsc::unbounded_channel());
    upstream.intercept(move |seen| {
        let (tap, mut response) = seen.is_call().then(events)?;
        if is_json {
            response.headers_mut().insert("content-type", "application/json".parse().unwrap());
        }
        sender.send((seen.json.clone(), tap)).unwrap();
        Some(response)
    });
    (upstream, calls)
}

/// Begins a call and its result, and returns once the client has some of that.
async fn begin(
    client: &Client,
    calls: &mut tokio::sync::mpsc::UnboundedReceiver<(Value, Tap)>,
    lead: impl Fn(&Value) -> String,
) -> (Stream, Value, Tap) {
    let write = async {
        let (call, tap) = calls.recv().await.unwrap();
        tap.raw(lead(&call) + START);
        tap.raw(filler());
        (call, tap)
    };
    let params = json!({"name": "up_long", "_meta": {"progressToken": "p"}});
    let (mut stream, (call, tap)) = tokio::join!(client.begin("tools/call", params), write);
    while stream.raw.len() < filler().len() / 2 {
        assert!(stream.read().await, "it ended early: {:.500}", stream.raw);
    }
    (stream, call["id"].clone(), tap)
}

fn after_progress(call: &Value) -> String {
    let params = json!({"progressToken": call["params"]["_meta"]["progressToken"], "progress": 1});
    format!("data: {}\n\ndata: ", json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))
}

#[tokio::test]
async fn a_long_result_reaches_the_client_as_it_comes_and_is_translated_like_any_other() {
    for (era, is_json) in [(Era::Lax, true), (Era::Lax, false), (Era::Session, true), (Era::Session, false)] {
        let (upstream, mut calls) = manual(era, is_json).await;
        let gateway = Gateway::start(&(upstream.table("up") + "[caps]\nresponse_bytes = '3MiB'")).await;
        for client in gateway.clients().await {
            let lead = |call: &Value| if is_json { String::new() } else { after_progress(call) };
            let (stream, id, tap) = begin(&client, &mut calls, lead).await;
            tap.raw(filler());
            tap.raw(format!("\"}}{}],", if is_json { "\n" } else { "\r\ndata:" }));
            tap.raw(format!(r#""structuredContent":[1],"isError":true}},"id":{id}}}"#) + "\n\n");
            let reply = stream.finish().await;

            assert_eq!(reply.header("content-type") == "application/json", is_json);
            assert_eq!((reply.messages.len(), &reply.last()["id"]), (if is_json { 1 } else { 2 }, &json!(7)));
            assert!(reply.text() == r#"a "quoted" ]} word "#.repeat(200_000) && reply.raw.contains(r#"{"n":1.0}"#));
            let rest = ["isError", "resultType", "structuredContent"].map(|key| reply.result()[key].clone());
            let expected = if client.is_session() { json!([true, null, null]) } else { json!([true, "complete", [1]]) };
            assert_eq!(json!(rest), expected);
        }
        gateway.await_metric("portico_requests_total", &[("outcome", "tool_error")], 2.0).await;
    }
}

#[tokio::test]
async fn a_long_result_that_ends_wrongly_is_never_taken_for_an_answer() {
    let endings = ["", r#""}]},"id":"another"}"#, r#""}],"resultType":"input_required"},"id":7}"#];
    for (is_json, ending) in [true, false].into_iter().flat_map(|is_json| endings.map(|ending| (is_json, ending))) {
        let (upstream, mut calls) = manual(Era::Lax, is_json).await;
        let gateway = Gateway::start(&upstream.table("up")).await;
        let lead = |call: &Value| if is_json { String::new() } else { after_progress(call) };
        let (stream, _, tap) = begin(&gateway.session().await, &mut calls, lead).await;
        tap.raw(format!("{ending}\n\n"));
        drop(tap);
        if is_json {
            let rest = stream.response.text().await.expect("a body that ends cleanly");
            assert!(serde_json::from_str::<Value>(&(stream.raw + &rest)).is_err());
        } else {
            let reply = stream.finish().await;
            assert_eq!((reply.messages.len(), &reply.last()["id"]), (2, &json!(7)));
            assert_has(reply.message(), "Upstream `up`");
        }
        gateway.await_metric("portico_requests_total", &[("outcome", "upstream_failed")], 1.0).await;
        assert_eq!(upstream.calls().len(), 1);
    }
}

#[tokio::test]
async fn a_long_result_stops_when_its_client_goes() {
    let (upstream, mut calls) = manual(Era::Lax, true).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let (stream, _, tap) = begin(&gateway.session().await, &mut calls, |_| String::new()).await;
    drop(stream);
    eventually("the upstream to be let go", async || tap.0.is_closed()).await;
}

#[tokio::test]
async fn a_long_result_is_held_whole_where_it_may_need_rewriting() {
    let upstream = Mock::start(Era::Strict, &["mirror"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let long = "x".repeat(2 << 20);
    let link = json!({"content": [{"type": "resource_link", "uri": long}]});
    let old = gateway.stateless().initialize("2025-03-26").await;
    assert!(old.call("up_mirror", link).await.text() == long);
    let bare = gateway.session().await.call("up_mirror", json!({"content": [], "structuredContent": [long]})).await;
    assert!(bare.text() == format!(r#"["{long}"]"#));
}

/// Calls through a stream that breaks in mid-result. Each resumption sends the next of `replays` as the result's text.
async fn resumed(replays: Vec<(Bytes, &'static str)>, outcome: &str) -> String {
    let (upstream, replays) =
        (Mock::start(Era::Session, &["long"]).await, parking_lot::Mutex::new(replays.into_iter()));
    upstream.intercept(move |seen| {
        let (tap, response) = events();
        let (text, ending) = match seen.header("last-event-id") {
            "" if seen.is_call() => {
                tap.raw(format!("id: {}\nretry: 20\ndata:\n\ndata: {START}", seen.json["id"]));
                (filler(), "")
            }
            "" => return None,
            id => {
                tap.raw(format!("data: {}", START.replace("{\"jsonrpc", &format!("{{\"id\":{id},\"jsonrpc"))));
                replays.lock().next()?
            }
        };
        tap.raw(text);
        tap.raw(ending);
        Some(response)
    });
    let gateway = Gateway::start(&(upstream.table("up") + "[caps]\nresponse_bytes = '1MiB'")).await;
    let stream = gateway.session().await.begin("tools/call", json!({"name": "up_long"})).await;
    let body = stream.response.text().await.unwrap();
    assert!(
        upstream.calls().len() == 1
            && upstream.state().seen.iter().any(|seen| !seen.header("last-event-id").is_empty())
    );
    gateway.await_metric("portico_requests_total", &[("method", "tools/call"), ("outcome", outcome)], 1.0).await;
    body
}

const END: &str = "\"}]}}\n\n";

#[tokio::test]
async fn a_long_result_goes_on_where_its_stream_broke() {
    let whole = Bytes::from(filler().repeat(3));
    let breaks = [(whole.slice(..500_000), ""), (whole.slice(..3_000_000), ""), (whole, END)];
    let response: Value = serde_json::from_str(&resumed(breaks.into(), "ok").await).unwrap();
    assert!(response["result"]["content"][0]["text"] == r#"a "quoted" ]} word "#.repeat(300_000));
}

#[tokio::test]
async fn a_replay_that_differs_from_what_has_gone_on_is_never_joined_to_it() {
    for other in ["x".repeat(3_000_000).into(), filler().slice(..420_000), Bytes::from("short")] {
        let body = resumed(vec![(other, END)], "upstream_failed").await;
        assert!(serde_json::from_str::<Value>(&body).is_err() && !body.contains("xxx") && !body.contains("jsonrpc"));
    }
}

#[tokio::test]
async fn an_answer_on_the_sessions_stream_is_never_joined_to_a_result_that_has_begun() {
    let (upstream, mut calls) = manual(Era::Session, false).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let (stream, id, _tap) = begin(&gateway.session().await, &mut calls, after_progress).await;
    for standing in upstream.streams(|seen| seen.verb == "GET") {
        standing.send(json!({"id": id, "result": {"content": []}}));
    }
    assert_has(stream.finish().await.message(), "and then sent another");
}

#[tokio::test]
async fn on_stdio_a_long_result_is_held_under_the_cap() {
    let upstream = Mock::start(Era::Strict, &["mirror"]).await;
    let folder = folder_with(&(upstream.table("up") + "[caps]\nresponse_bytes = '1MiB'"));
    let params = json!({"name": "up_mirror", "arguments": {"content": ["x".repeat(2 << 20)]}});
    let output =
        portico(folder.path(), &["stdio"], &stateless_body("tools/call", params, &json!({})).to_string()).await;
    assert!(output.stdout.contains("caps.response_bytes"), "{:.200}", output.stdout);
}
