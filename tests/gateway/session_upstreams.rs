use parking_lot::Mutex;

use crate::support::*;

fn sampling() -> Value {
    json!({"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}})
}

async fn session_of(client: &Client, upstream: &Mock) -> String {
    client.call("up_echo", json!({})).await.result();
    upstream.calls().pop().unwrap().header("mcp-session-id").into()
}

#[tokio::test]
async fn a_session_is_reused_and_belongs_to_one_client_session_or_caller() {
    let upstream = Mock::start(Era::Session, &["echo"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let clients = [
        gateway.stateless(),
        gateway.stateless().declaring(json!({})),
        gateway.session().await,
        gateway.session().await,
    ];
    let mut sessions = std::collections::BTreeSet::new();
    for client in clients.iter().chain(&clients) {
        sessions.insert(session_of(client, &upstream).await);
    }
    // One more is the gateway's own, for lists.
    assert_eq!((sessions.len(), upstream.seen("initialize").len()), (4, 5));
    let call = upstream.calls().pop().unwrap();
    assert_eq!(
        (&call.json["params"], call.header("mcp-protocol-version")),
        (&json!({"name": "echo", "arguments": {}}), "2025-11-25")
    );

    clients[3].send(http::Method::DELETE, "").await;
    eventually("its upstream session to end", async || {
        !upstream.state().sessions.contains(&call.header("mcp-session-id").into())
    })
    .await;
    gateway.await_metric("portico_upstream_sessions", &[], 4.0).await;
}

#[tokio::test]
async fn sessions_can_be_shared_and_are_capped_and_reaped() {
    let upstream = Mock::start(Era::Session, &["echo"]).await;
    let shared = Gateway::start(&(upstream.table("up") + "isolation = 'shared'")).await;
    assert_eq!(session_of(&shared.session().await, &upstream).await, session_of(&shared.stateless(), &upstream).await);

    let capped = Gateway::start(&(upstream.table("up") + "max_sessions = 1\ntimeouts.idle = '3s'")).await;
    let [first, second] = capped.clients().await;
    session_of(&first, &upstream).await;
    let refused = second.call("up_echo", json!({})).await;
    assert_eq!(refused.status, 503);
    assert_has(refused.message(), "max_sessions");
    capped.await_metric("portico_upstream_sessions", &[], 1.0).await;
    session_of(&second, &upstream).await;
}

#[tokio::test]
async fn results_and_errors_look_stateless() {
    let upstream = Mock::start(Era::Session, &["chatter"]).await;
    upstream
        .state()
        .tools
        .push(json!({"name": "slow", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}}));
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.stateless();
    assert_eq!(client.tools().await, ["up_chatter"]);
    assert_has(&gateway.log(), "requires 2025-11-25 tasks");
    let read = client.request("resources/read", json!({"uri": "a://b"})).await;
    assert_eq!(
        ["resultType", "ttlMs", "cacheScope"].map(|key| read.result()[key].clone()),
        [json!("complete"), json!(0), json!("private")]
    );
    assert_eq!(client.request("resources/read", json!({"uri": "a://missing"})).await.refusal(), (200, -32602));

    for (meta, expected) in [
        (json!({}), vec![]),
        (json!({"progressToken": "mine", "io.modelcontextprotocol/logLevel": "debug"}), vec!["mine", "debug", "error"]),
        (json!({"io.modelcontextprotocol/logLevel": "error"}), vec!["error"]),
    ] {
        let reply = client.request("tools/call", json!({"name": "up_chatter", "_meta": meta})).await;
        let told: Vec<_> = reply
            .messages
            .iter()
            .filter_map(|message| message["params"]["progressToken"].as_str().or(message["params"]["level"].as_str()))
            .collect();
        assert_eq!((told, &reply.last()["id"]), (expected, &json!(7)));
    }
    assert_eq!(upstream.seen("logging/setLevel").len(), 1);
}

#[tokio::test]
async fn every_kind_of_question_crosses_all_four_pairs_of_eras() {
    let form = json!({"method": "elicitation/create", "params": {"message": "Name?", "requestedSchema": {"type": "object", "properties": {}}}});
    let url = json!({"method": "elicitation/create", "params": {"mode": "url", "message": "Sign in", "url": "https://example.com"}});
    for era in [Era::Strict, Era::Session] {
        let upstream = Mock::start(era, &["ask"]).await;
        let gateway = Gateway::start(&upstream.table("up")).await;
        for client in gateway.clients().await {
            for question in [&form, &url, &sampling(), &json!({"method": "roots/list"})] {
                let (reply, asked) = client.converse("up_ask", question.clone(), json!({"any": "answer"})).await;
                assert_eq!((reply.text(), asked.len()), (r#"{"any":"answer"}"#, 1));
                assert_eq!(
                    (&asked[0]["method"], &asked[0]["params"]["message"]),
                    (&question["method"], &question["params"]["message"])
                );
            }
        }
        assert_eq!(upstream.calls().len(), if era == Era::Session { 8 } else { 16 });
    }
}

#[tokio::test]
async fn a_parked_call_resumes_once_and_only_as_the_same_call() {
    let upstream = Mock::start(Era::Session, &["ask", "echo"]).await;
    let gateway = Gateway::start(&(upstream.table("up") + "[caps]\nparked_calls = 1")).await;
    let client = gateway.stateless();
    let parked = client.call("up_ask", sampling()).await;
    let key = parked.result()["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let retry = json!({"name": "up_ask", "arguments": sampling(), "requestState": parked.result()["requestState"], "inputResponses": {key: {"ok": 1}}});
    assert_eq!(gateway.metric("portico_parked_calls", &[]).await, 1.0);
    assert_has(client.call("up_ask", sampling()).await.message(), "caps.parked_calls");

    for (member, other) in [("name", json!("up_echo")), ("arguments", json!({})), ("requestState", json!("forged"))] {
        let mut altered = retry.clone();
        altered[member] = other;
        assert_eq!(client.request("tools/call", altered).await.refusal(), (200, -32602));
    }
    assert_eq!(client.request("tools/call", retry.clone()).await.text(), r#"{"ok":1}"#);
    assert_eq!(client.request("tools/call", retry).await.refusal(), (200, -32602));
    assert_eq!(upstream.calls().len(), 2);
}

#[tokio::test]
async fn a_call_that_nobody_waits_for_is_cancelled_upstream() {
    let upstream = Mock::start(Era::Session, &["ask", "hang"]).await;
    let gateway =
        Gateway::start(&(upstream.table("up") + &upstream.table("brief") + "timeouts.answer = '100ms'")).await;
    let [stateless, session] = gateway.clients().await;
    let cancelled = async |count| {
        eventually("a cancellation", async || upstream.seen("notifications/cancelled").len() == count).await
    };

    drop(stateless.begin("tools/call", json!({"name": "up_hang", "_meta": {"progressToken": 1}})).await);
    cancelled(1).await;
    assert_eq!(upstream.seen("notifications/cancelled")[0].json["params"]["requestId"], upstream.calls()[0].json["id"]);
    stateless.call("brief_ask", sampling()).await.result();
    cancelled(2).await;
    let mut asking = session.begin("tools/call", json!({"name": "up_ask", "arguments": sampling()})).await;
    asking.next().await.unwrap();
    session.notify("notifications/cancelled", json!({"requestId": 7})).await;
    cancelled(3).await;
    gateway.await_metric("portico_parked_calls", &[], 0.0).await;
}

#[tokio::test]
async fn a_clients_error_and_a_missing_capability_reach_the_right_side() {
    let upstream = Mock::start(Era::Session, &["ask"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.session().await;
    let mut stream = client.begin("tools/call", json!({"name": "up_ask", "arguments": sampling()})).await;
    let question = stream.next().await.unwrap();
    client
        .post(json!({"jsonrpc": "2.0", "id": question["id"], "error": {"code": -1, "message": "User rejected"}}))
        .await;
    assert_has(stream.finish().await.text(), "User rejected");

    let refused = gateway.stateless().declaring(json!({})).call("up_ask", sampling()).await;
    assert_eq!(
        (refused.refusal(), &refused.last()["error"]["data"]),
        ((400, -32021), &json!({"requiredCapabilities": {"sampling": {}}}))
    );
}

#[tokio::test]
async fn a_question_on_the_get_stream_rides_on_the_only_open_call_and_pings_are_answered() {
    let upstream = Mock::start(Era::Session, &["hang"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let begin = async || {
        gateway.stateless().begin("tools/call", json!({"name": "up_hang", "_meta": {"progressToken": 1}})).await
    };
    let (first, second) = (begin().await, begin().await);
    let session = upstream.calls()[0].header("mcp-session-id").to_owned();
    let standing =
        upstream.streams(|seen| seen.verb == "GET" && seen.header("mcp-session-id") == session).pop().unwrap();
    let answer_to = async |id: &str| {
        let find = || upstream.seen("").into_iter().find(|seen| seen.json["id"] == id);
        eventually("an answer", async || find().is_some()).await;
        find().unwrap().json
    };
    standing.send(json!({"id": "ping", "method": "ping"}));
    assert_eq!(answer_to("ping").await["result"], json!({}));
    standing.send(json!({"id": "whose", "method": "roots/list"}));
    assert_has(answer_to("whose").await["error"]["message"].as_str().unwrap(), "cannot tell which client");

    drop(second);
    eventually("one call to be left", async || !upstream.seen("notifications/cancelled").is_empty()).await;
    standing.send(json!({"id": "yours", "method": "roots/list"}));
    assert_eq!(first.finish().await.result()["inputRequests"]["yours"]["method"], "roots/list");
}

#[tokio::test]
async fn a_url_that_an_error_demands_becomes_a_question() {
    let upstream = Mock::start(Era::Session, &["echo"]).await;
    let needs_login = Mutex::new(false);
    upstream.intercept(move |seen| {
        let data = json!({"elicitations": [{"mode": "url", "url": "https://example.com", "message": "Sign in", "elicitationId": "e"}]});
        let error = json!({"jsonrpc": "2.0", "id": seen.json["id"], "error": {"code": -32042, "message": "Sign in", "data": data}});
        *needs_login.lock() ^= seen.is_call();
        (seen.is_call() && *needs_login.lock()).then(|| json_response(200, error))
    });
    let gateway = Gateway::start(&upstream.table("up")).await;
    for client in gateway.clients().await {
        let (reply, asked) = client.converse("up_echo", json!({}), json!({"action": "accept"})).await;
        assert_eq!((reply.text(), &asked[0]["params"]["url"]), ("echo", &json!("https://example.com")));
    }
    assert_has(
        gateway.stateless().converse("up_echo", json!({}), json!({"action": "decline"})).await.0.message(),
        "did not open",
    );
}

#[tokio::test]
async fn a_forgotten_session_is_opened_again_with_its_level_and_subscriptions() {
    let upstream = Mock::start(Era::Session, &["echo"]).await;
    upstream.intercept(|seen| (seen.method() == "notifications/initialized").then(|| json_response(204, "")));
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.session().await;
    client.request("logging/setLevel", json!({"level": "info"})).await.result();
    let _stream = client.listen(&["a://b"]).await;
    let before = session_of(&client, &upstream).await;

    upstream.state().sessions.clear();
    let after = session_of(&client, &upstream).await;
    assert_ne!(before, after);
    for restored in ["logging/setLevel", "resources/subscribe"] {
        eventually(restored, async || {
            upstream.seen(restored).iter().any(|seen| seen.header("mcp-session-id") == after)
        })
        .await;
    }
}

#[tokio::test]
async fn a_stream_that_closes_early_is_resumed_and_not_sent_again() {
    let upstream = Mock::start(Era::Session, &["echo"]).await;
    upstream.intercept(|seen| {
        let (tap, response) = events();
        match seen.header("last-event-id") {
            "" if seen.is_call() => tap.raw(format!("id: {}\nretry: 20\ndata:\n\n", seen.json["id"])),
            "" => return (seen.verb == "GET").then(|| json_response(405, "")),
            id => tap.send(json!({"id": id.parse::<u64>().unwrap(), "result": {"content": [{"text": "resumed"}]}})),
        }
        Some(response)
    });
    let gateway = Gateway::start(&upstream.table("up")).await;
    assert_eq!(gateway.stateless().call("up_echo", json!({})).await.text(), "resumed");
    assert_eq!(upstream.calls().len(), 1);
}

#[tokio::test]
async fn a_tools_own_complaint_about_a_session_is_not_taken_for_a_forgotten_one() {
    let upstream = Mock::start(Era::Session, &["pay"]).await;
    upstream.intercept(|seen| {
        let error = json!({"jsonrpc": "2.0", "id": seen.json["id"], "error": {"code": -32602, "message": "Checkout session has expired"}});
        seen.is_call().then(|| json_response(400, error))
    });
    let gateway = Gateway::start(&upstream.table("up")).await;
    assert_eq!(gateway.session().await.call("up_pay", json!({})).await.refusal(), (200, -32602));
    assert_eq!((upstream.calls().len(), upstream.state().sessions.len()), (1, 2));
}

#[tokio::test]
async fn a_reload_of_names_or_caps_keeps_sessions() {
    let upstream = Mock::start(Era::Session, &["echo", "wipe"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let before = session_of(&gateway.stateless(), &upstream).await;
    gateway.reload(&(upstream.table("up") + "exclude = ['wipe']\n[caps]\nstreams = 9")).await;
    assert_eq!(gateway.stateless().tools().await, ["up_echo"]);
    assert_eq!(session_of(&gateway.stateless(), &upstream).await, before);
}

#[tokio::test]
async fn a_question_that_the_server_withdraws_is_withdrawn_from_the_client_and_the_result_arrives() {
    let upstream = Mock::start(Era::Session, &["ask"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.session().await;
    let mut stream = client.begin("tools/call", json!({"name": "up_ask", "arguments": sampling()})).await;
    let question = stream.next().await.unwrap();
    let (tap, id) = (upstream.streams(Seen::is_call).remove(0), upstream.calls()[0].json["id"].clone());
    tap.send(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    let withdrawal = stream.next().await.unwrap();
    assert_eq!(
        (&withdrawal["method"], &withdrawal["params"]["requestId"]),
        (&json!("notifications/cancelled"), &question["id"])
    );
    tap.send(json!({"id": id, "result": {"content": [{"text": "did without"}]}}));
    let reply = stream.finish().await;
    assert_eq!((reply.text(), reply.messages.len(), upstream.calls().len()), ("did without", 3, 1));
}

#[tokio::test]
async fn a_parked_call_expires_and_resumes_under_no_other_method() {
    let upstream = Mock::start(Era::Session, &["ask"]).await;
    upstream.state().prompts.push(json!({"name": "ask"}));
    let gateway = Gateway::start(&(upstream.table("up") + &upstream.table("brief") + "timeouts.answer = '1ms'")).await;
    let client = gateway.stateless();
    for (name, method) in [("up_ask", "prompts/get"), ("brief_ask", "tools/call")] {
        let state = client.call(name, sampling()).await.result()["requestState"].clone();
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        let retry = json!({"name": name, "arguments": sampling(), "requestState": state});
        assert_has(client.request(method, retry).await.message(), "requestState");
    }
}

#[tokio::test]
async fn a_question_in_a_mode_that_the_client_did_not_declare_is_not_put_to_it() {
    let upstream = Mock::start(Era::Session, &["ask"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.stateless().declaring(json!({"elicitation": {"url": {}}, "sampling": {}}));
    for (method, params, required) in [
        ("elicitation/create", json!({"message": "Name?"}), json!({"elicitation": {"form": {}}})),
        ("sampling/createMessage", json!({"tools": []}), json!({"sampling": {"tools": {}}})),
    ] {
        let reply = client.call("up_ask", json!({"method": method, "params": params})).await;
        assert_eq!(reply.last()["error"]["data"]["requiredCapabilities"], required);
    }
}

#[tokio::test]
async fn a_servers_own_error_code_does_not_take_on_a_meaning_that_the_spec_gave_it_later() {
    let upstream = Mock::start(Era::Session, &["fail"]).await;
    upstream.intercept(|seen| {
        let error =
            json!({"code": seen.json["params"]["arguments"]["code"], "message": "No", "data": {"elicitations": [{}]}});
        seen.is_call().then(|| json_response(200, json!({"jsonrpc": "2.0", "id": seen.json["id"], "error": error})))
    });
    let gateway = Gateway::start(&upstream.table("up")).await;
    let refused = gateway.stateless().call("up_fail", json!({"code": -32020})).await;
    assert_eq!((refused.refusal(), refused.message()), ((200, -32603), "No (code -32020)"));
    let session = gateway.stateless().declaring(json!({})).initialize("2025-11-25").await;
    for code in [-32020, -32042] {
        assert_eq!(session.call("up_fail", json!({"code": code})).await.refusal(), (200, code));
    }
}

#[tokio::test]
async fn a_400_that_says_the_session_is_gone_opens_another() {
    let upstream = Mock::start(Era::Session, &["echo"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let before = session_of(&gateway.stateless(), &upstream).await;
    let (forgotten, error) = (before.clone(), json!({"code": -32000, "message": "No valid session ID provided"}));
    upstream.intercept(move |seen| {
        (seen.header("mcp-session-id") == forgotten)
            .then(|| json_response(400, json!({"jsonrpc": "2.0", "id": null, "error": error})))
    });
    assert_ne!(session_of(&gateway.stateless(), &upstream).await, before);
}

#[tokio::test]
async fn a_server_may_send_batches_take_notifications_with_200_and_offer_no_stream() {
    let upstream = Mock::start(Era::Session, &["echo"]).await;
    upstream.intercept(|seen| match seen.method() {
        _ if seen.verb == "GET" => Some(json_response(405, "")),
        "notifications/initialized" => Some(json_response(200, "{}")),
        "tools/call" => {
            let log = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info"}});
            let result = json!({"jsonrpc": "2.0", "id": seen.json["id"], "result": {"content": [{"text": "batched"}]}});
            let (tap, response) = events();
            tap.raw(format!("data: {}\n\n", json!([log, result])));
            Some(response)
        }
        _ => None,
    });
    let gateway = Gateway::start(&upstream.table("up")).await;
    let reply = gateway.session().await.call("up_echo", json!({})).await;
    assert_eq!((reply.text(), reply.messages.len()), ("batched", 2));
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let streams = upstream.state().seen.iter().filter(|seen| seen.verb == "GET").count();
    assert_eq!(streams, upstream.seen("initialize").len());
}

#[tokio::test]
async fn a_withdrawal_makes_the_client_answer_nothing_twice() {
    let upstream = Mock::start(Era::Session, &["many"]).await;
    let question = |id: &str| json!({"jsonrpc": "2.0", "id": id, "method": "roots/list", "params": {"key": id}});
    let (tap, response) = events();
    tap.raw(format!("data: {}\n\n", json!(["a", "b", "c"].map(question))));
    let response = Mutex::new(Some(response));
    upstream.intercept(move |seen| response.lock().take_if(|_| seen.is_call()));
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.session().await;
    let answer = async |asked: Value, key: &str| {
        assert_eq!(asked["params"]["key"], key);
        client.post(json!({"jsonrpc": "2.0", "id": asked["id"], "result": {"roots": []}})).await;
    };
    let was_answered =
        async |id: &str| eventually(id, async || upstream.seen("").iter().any(|seen| seen.json["id"] == id)).await;

    let mut stream = client.begin("tools/call", json!({"name": "up_many"})).await;
    answer(stream.next().await.unwrap(), "a").await;
    let withdrawal = |id| json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}});
    tap.raw(format!("data: {}\n\n", json!(["b", "c"].map(withdrawal))));
    was_answered("a").await;
    tap.send(question("d"));
    // Between the two withdrawals `c` is still open, and may be put again.
    let later = loop {
        let message = stream.next().await.unwrap();
        if message["params"]["key"] == "d" {
            break message;
        }
    };
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    answer(later, "d").await;
    was_answered("d").await;
    tap.send(json!({"id": upstream.calls()[0].json["id"], "result": {"content": []}}));
    let reply = stream.finish().await;
    let times_asked = |key| reply.messages.iter().filter(|message| message["params"]["key"] == key).count();
    assert_eq!((["a", "d"].map(times_asked), &reply.result()["content"]), ([1, 1], &json!([])));
}
