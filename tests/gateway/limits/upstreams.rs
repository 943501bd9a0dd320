//! How far, and how eagerly, an upstream's calls and changes are followed.

use super::*;

#[tokio::test]
async fn a_stream_is_resumed_only_by_a_short_id_and_through_three_failures() {
    let (upstream, gateway) = start(Era::Session, "").await;
    for (id_length, failures, attempts, is_answered) in
        [(8 * KIB, 0, 0, false), (8 * KIB - 1, 0, 1, true), (1, 4, 4, false), (1, 3, 4, true)]
    {
        let (call, failures) = (parking_lot::Mutex::new(Value::Null), parking_lot::Mutex::new(0..failures));
        upstream.intercept(move |seen| {
            let (tap, response) = events();
            match seen.header("last-event-id") {
                "" if seen.is_call() => {
                    *call.lock() = seen.json["id"].clone();
                    tap.raw(format!("id: {}\nretry: 0\ndata:\n\n", filler(id_length)));
                }
                "" => return None,
                _ if failures.lock().next().is_some() => return Some(json_response(500, "")),
                _ => tap.send(json!({"id": *call.lock(), "result": {"content": []}})),
            }
            Some(response)
        });
        upstream.state().seen.clear();
        let reply = gateway.stateless().call("up_odd", json!({})).await;
        assert_has(&reply.raw, if is_answered { r#""content":[]"# } else { "ended its reply without an answer" });
        let resumptions = upstream.state().seen.iter().filter(|seen| !seen.header("last-event-id").is_empty()).count();
        assert_eq!((resumptions, upstream.calls().len()), (attempts, 1));
    }
}

#[tokio::test]
async fn only_the_last_64_questions_can_be_withdrawn() {
    let (upstream, gateway) = start(Era::Session, "").await;
    upstream.intercept(|seen| {
        let (tap, response) = seen.is_call().then(events)?;
        let ask = |id: &str| tap.send(json!({"id": id, "method": "roots/list"}));
        (0..65).for_each(|number| ask(&format!("q{number}")));
        for id in ["q0", "q1"] {
            tap.send(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
        }
        ask("last");
        tokio::spawn(async move { tap.0.closed().await });
        Some(response)
    });
    let (client, mut params, mut open) = (gateway.stateless(), json!({"name": "up_odd"}), Value::Null);
    eventually("all the questions", async || {
        let reply = client.request("tools/call", params.clone()).await;
        (params["requestState"], open) =
            (reply.result()["requestState"].clone(), reply.result()["inputRequests"].clone());
        open["last"].is_object()
    })
    .await;
    assert_eq!(["q0", "q1", "q2"].map(|key| open[key].is_object()), [true, false, true]);
}

#[tokio::test]
async fn a_retry_may_reorder_keys_only_in_shallow_objects_and_short_lists() {
    let (_upstream, gateway) = start(Era::Session, "").await;
    let client = gateway.stateless().mirroring("tools/call", Some("up_ask"));
    let at_level = |level| (2..level).fold(json!("@"), |inner, _| json!({"a": inner}));
    let in_list = |size| json!(["@", filler(size)]);
    for (value, is_same) in
        [(at_level(9), false), (at_level(8), true), (in_list(64 * KIB), false), (in_list(63 * KIB), true)]
    {
        let mut params = json!({"name": "up_ask", "arguments": {"method": "roots/list", "value": value}});
        let send = async |params: &Value, object| {
            let body = stateless_body("tools/call", params.clone(), &client.capabilities);
            client.post(body.to_string().replace(r#""@""#, object)).await
        };
        params["requestState"] = send(&params, r#"{"a":1,"b":2}"#).await.result()["requestState"].clone();
        let reordered = send(&params, r#"{"b":2,"a":1}"#).await;
        if is_same {
            reordered.result();
        } else {
            assert_has(reordered.message(), "requestState is not valid");
            send(&params, r#"{"a":1,"b":2}"#).await.result();
        }
    }
}

/// Calls `odd`, and returns the time between the first two requests that `respond` answers.
async fn gap_between(
    era: Era,
    respond: impl Fn(&Seen, bool) -> Option<Answer> + Send + Sync + 'static,
) -> std::time::Duration {
    let upstream = Mock::start(era, &["odd"]).await;
    upstream.state().greeting["capabilities"]["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
    let gateway = Gateway::start(&upstream.table("up")).await;
    let times = std::sync::Arc::new(parking_lot::Mutex::new(Vec::new()));
    let noted = times.clone();
    upstream.intercept(move |seen| {
        let mut times = noted.lock();
        respond(seen, times.is_empty()).inspect(|_| times.push(std::time::Instant::now()))
    });
    gateway.session().await.call("up_odd", json!({})).await.refusal();
    let times = times.lock();
    times[1] - times[0]
}

#[tokio::test]
async fn a_server_that_asks_for_no_pause_gets_a_short_one() {
    for (created, least) in [
        (json!({"resultType": "task", "taskId": "t", "pollIntervalMs": 0}), 50),
        (json!({"resultType": "task", "taskId": "t"}), 500),
        (json!({"resultType": "input_required", "requestState": "s"}), 200),
    ] {
        let gap = gap_between(Era::Strict, move |seen, is_first| {
            let result = if is_first { created.clone() } else { json!({"resultType": "odd", "status": "cancelled"}) };
            (seen.is_call() || seen.method() == "tasks/get").then(|| answer(seen, result))
        });
        assert!(gap.await.as_millis() >= least);
    }
    let resuming = gap_between(Era::Session, |seen, _| {
        let (tap, response) = events();
        tap.raw("id: a\nretry: 0\ndata:\n\n");
        seen.is_call()
            .then_some(response)
            .or_else(|| (seen.header("last-event-id") == "a").then(|| json_response(400, "")))
    });
    assert!(resuming.await.as_millis() >= 20);
}

#[tokio::test]
async fn a_subscription_that_falls_more_than_64_changes_behind_starts_again() {
    for (changes, starts) in [(64, 2), (65, 3)] {
        let upstream = Mock::start(Era::Session, &[]).await;
        upstream.state().resources = vec![json!({"name": "a", "uri": "a://a"})];
        let gateway = Gateway::start(&upstream.table("up")).await;
        let mut stream = gateway.stateless().listen(&["a://a"]).await;
        // In the next session, the changes come ahead of the answer that lets the subscription read them.
        let is_first = parking_lot::Mutex::new(true);
        upstream.intercept(move |seen| {
            let is_due = seen.method() == "resources/subscribe" && std::mem::take(&mut *is_first.lock());
            let (tap, response) = is_due.then(events)?;
            for number in 0..changes {
                let params = json!({"uri": "a://a", "number": number});
                tap.send(json!({"method": "notifications/resources/updated", "params": params}));
            }
            tap.send(json!({"id": seen.json["id"], "result": {}}));
            Some(response)
        });
        let began = std::time::Instant::now();
        upstream.state().sessions.clear();
        upstream.state().streams.clear();
        // At each fresh start, a notification without a number stands for all that was missed.
        let expected = if starts == 2 { (0..changes).map(Some).collect() } else { vec![None] };
        for number in [None].into_iter().chain(expected) {
            let params = stream.next().await.unwrap()["params"].take();
            assert_eq!((params["uri"].as_str(), params["number"].as_u64()), (Some("a://a"), number));
        }
        assert_eq!(upstream.seen("resources/subscribe").len(), starts);
        // Each from the 33rd waited for the subscription to catch up.
        assert!(began.elapsed().as_millis() >= 32 * 50);
    }
}

#[tokio::test]
async fn a_question_past_256_open_ones_is_refused() {
    let (upstream, gateway) = start(Era::Session, "").await;
    upstream.intercept(|seen| {
        let (tap, response) = seen.is_call().then(events)?;
        (0..257).for_each(|number| tap.send(json!({"id": format!("q{number}"), "method": "roots/list"})));
        tokio::spawn(async move { tap.0.closed().await });
        Some(response)
    });
    let (client, mut params, mut open) = (gateway.stateless(), json!({"name": "up_odd"}), 0);
    eventually("a refusal", async || {
        let reply = client.request("tools/call", params.clone()).await;
        (params["requestState"], open) =
            (reply.result()["requestState"].clone(), reply.result()["inputRequests"].as_object().unwrap().len());
        upstream.state().seen.iter().any(|seen| seen.json["id"] == "q256")
    })
    .await;
    assert_eq!(open, 256);
    assert_has(&upstream.seen("").pop().unwrap().json.to_string(), "at most 256 questions");
}
