use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn sdk_clients_of_all_four_versions_use_a_stateless_only_server() {
    let gateway = Gateway::start(&sdk::server("up", "2026-07-28").await).await;
    for version in &sdk::VERSIONS[..4] {
        let client = sdk::Client::connect(&gateway, version).await;
        assert_eq!(client.tools().await, ["up_count", "up_echo"]);
        assert_eq!(client.call("up_count", json!({})).await, "count {}");
        eventually("progress", async || client.0.service().progress.lock().len() == 3).await;
    }
}

#[tokio::test]
async fn a_session_survives_a_restart_and_ends_with_delete() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let mut client = gateway.session().await;
    let gateway = gateway.restart().await;
    client.url = gateway.url.clone();
    assert_eq!(*client.request("ping", Value::Null).await.result(), json!({}));
    assert_eq!(
        *client.call("up_echo", json!({})).await.result(),
        json!({"content": [{"type": "text", "text": "echo"}]})
    );

    let token = client.headers["mcp-session-id"].to_str().unwrap();
    for forged in ["", "nonsense", &token[..token.len() - 2], &format!("{}{}", "0".repeat(32), &token[32..])] {
        assert_eq!(client.with("mcp-session-id", forged).request("ping", json!({})).await.status, 404);
    }
    let mut stream = client.listen(&[]).await;
    assert_eq!(client.send(http::Method::DELETE, "").await.response.status(), 200);
    assert_eq!(stream.next().await, None);
    assert_eq!(client.request("ping", json!({})).await.status, 404);
}

#[tokio::test]
async fn an_unknown_version_is_offered_the_newest_and_a_client_may_skip_the_session() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.stateless();
    for greeter in [client.clone(), client.with("mcp-protocol-version", "2025-01-01")] {
        assert_eq!(greeter.greet("2025-01-01").await.result()["protocolVersion"], "2025-11-25");
    }
    assert_eq!(
        client
            .post(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "up_echo"}}))
            .await
            .text(),
        "echo"
    );
}

#[tokio::test]
async fn each_request_is_stamped_with_what_the_session_said() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.stateless().declaring(json!({"sampling": {}})).initialize("2025-06-18").await;
    client.request("logging/setLevel", json!({"level": "warning"})).await.result();
    let lying = client.with("mcp-name", "other").with("mcp-param-x", "1");
    lying.request("tools/call", json!({"name": "up_echo", "_meta": {"com.example/own": 1}})).await.result();
    let call = upstream.calls().pop().unwrap();
    let expected = json!({
        "com.example/own": 1,
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"sampling": {}},
        "io.modelcontextprotocol/clientInfo": {"name": "tester", "version": "1"},
        "io.modelcontextprotocol/logLevel": "warning",
    });
    assert_eq!(
        (&call.json["params"]["_meta"], call.header("mcp-name"), call.header("mcp-param-x")),
        (&expected, "echo", "")
    );
}

#[tokio::test]
async fn mirrored_headers_are_derived_and_a_changed_schema_is_fetched_again() {
    let upstream = Mock::start(Era::Strict, &["sql"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    upstream.state().tools[0]["inputSchema"]["properties"] =
        json!({"region": {"type": "string", "x-mcp-header": "Region"}});
    upstream.intercept(|seen| {
        let mismatch = json!({"jsonrpc": "2.0", "id": seen.json["id"], "error": {"code": -32020, "message": "no Mcp-Param-Region"}});
        (seen.is_call() && seen.header("mcp-param-region") != "eu").then(|| json_response(400, mismatch))
    });
    let client = gateway.session().await;
    assert_eq!(client.call("up_sql", json!({"region": "eu"})).await.text(), "sql");
    assert_eq!(client.call("up_sql", json!({"region": "us"})).await.refusal(), (200, -32020));
    assert_eq!(upstream.calls().len(), 4);
}

#[tokio::test]
async fn a_notification_cancels_and_a_disconnect_does_not() {
    let upstream = Mock::start(Era::Strict, &["hang"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.session().await;
    drop(client.begin("tools/call", json!({"name": "up_hang"})).await);
    let stream = client.begin("tools/call", json!({"name": "up_hang"})).await;
    gateway.session().await.notify("notifications/cancelled", json!({"requestId": 7})).await;
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    assert_eq!(upstream.streams(Seen::is_call).len(), 2);

    client.notify("notifications/cancelled", json!({"requestId": 7})).await;
    eventually("both calls to be cancelled", async || upstream.streams(Seen::is_call).is_empty()).await;
    assert!(stream.finish().await.messages.iter().all(|message| message["id"].is_null()));
}

#[tokio::test]
async fn concurrent_calls_with_one_id_get_their_own_answers() {
    for era in [Era::Strict, Era::Session] {
        let upstream = Mock::start(era, &["mirror"]).await;
        let gateway = Gateway::start(&upstream.table("up")).await;
        let client = gateway.session().await;
        let replies = join_all((0..20).map(|number| client.call("up_mirror", json!({"number": number})))).await;
        replies.iter().enumerate().for_each(|(number, reply)| {
            assert_eq!(*reply.last(), json!({"jsonrpc": "2.0", "id": 7, "result": {"number": number}}))
        });
    }
}

#[tokio::test]
async fn batches_are_split_and_joined_where_the_version_has_them() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let old = gateway.stateless().initialize("2025-03-26").await;
    let call = |id, name| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name}});
    let note = json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"});
    let reply = old.post(json!([call(1, "up_echo"), note, call(2, "up_nothing"), 3])).await;
    let summary: Vec<_> =
        reply.last().as_array().unwrap().iter().map(|one| (one["id"].clone(), one["error"]["code"].clone())).collect();
    assert_eq!(summary, [(json!(1), Value::Null), (json!(2), json!(-32602)), (Value::Null, json!(-32600))]);
    assert_eq!(old.post(json!([note, note])).await.status, 202);
    assert_eq!(old.post("[]").await.refusal(), (400, -32600));
    assert_eq!(gateway.session().await.post(json!([call(1, "up_echo")])).await.refusal(), (400, -32600));
}

#[tokio::test]
async fn shapes_newer_than_the_client_are_rewritten() {
    let upstream = Mock::start(Era::Strict, &[]).await;
    let definition = json!({"name": "mirror", "inputSchema": {"type": "object", "properties": {"any": true}}, "outputSchema": {"type": "array"}});
    upstream.state().tools.push(definition.clone());
    let gateway = Gateway::start(&(upstream.table("up") + "prefix = ''")).await;
    let [stateless, session] = gateway.clients().await;
    assert_eq!(stateless.request("tools/list", json!({})).await.result()["tools"][0], definition);
    let list = session.request("tools/list", json!({})).await;
    assert_eq!(
        *list.result(),
        json!({"tools": [{"name": "mirror", "inputSchema": {"type": "object", "properties": {"any": {}}}}]})
    );
    let reply = session.call("mirror", json!({"content": [], "structuredContent": [1]})).await;
    assert_eq!(*reply.result(), json!({"content": [{"type": "text", "text": "[1]"}]}));

    let content = json!([{"type": "resource_link", "name": "n", "uri": "a://b"}, {"type": "audio", "mimeType": "audio/wav", "data": "AA=="}]);
    for (version, types) in [
        ("2025-06-18", ["resource_link", "audio"]),
        ("2025-03-26", ["text", "audio"]),
        ("2024-11-05", ["text", "resource"]),
    ] {
        let reply = stateless.initialize(version).await.call("mirror", json!({"content": content})).await;
        assert_eq!(reply.names("content", "type"), types);
    }
}

#[tokio::test]
async fn progress_keeps_rising_across_rounds_and_rounds_are_capped() {
    let upstream = Mock::start(Era::Strict, &["rounds"]).await;
    upstream.intercept(|seen| {
        let (params, (tap, response)) = (&seen.is_call().then_some(seen)?.json["params"], events());
        let round = params["requestState"].as_str().map_or(0, str::len);
        let url = json!({"method": "elicitation/create", "params": {"mode": "url", "url": "https://example.com", "message": "Sign in"}});
        let again = json!({"resultType": "input_required", "requestState": "+".repeat(round + 1), "inputRequests": {"a": url, "b": {"method": "roots/list"}}});
        tap.send(json!({"method": "notifications/progress", "params": {"progressToken": "p", "progress": 1}}));
        tap.send(json!({"id": seen.json["id"], "result": if params["arguments"]["rounds"] == round { json!({"content": []}) } else { again }}));
        Some(response)
    });
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.session().await;
    let (reply, asked) = client.converse("up_rounds", json!({"rounds": 2}), json!({"action": "accept"})).await;
    assert_eq!(*reply.result(), json!({"content": []}));
    assert_eq!(asked.iter().filter(|question| question["params"]["elicitationId"].is_string()).count(), 2);
    assert_eq!(
        reply.messages.iter().filter_map(|message| message["params"]["progress"].as_f64()).collect::<Vec<_>>(),
        [1.0, 2.0, 3.0]
    );
    let calls = upstream.calls();
    assert!(calls[0].json["id"] != calls[1].json["id"] && calls[1].json["id"] != calls[2].json["id"]);
}

#[tokio::test]
async fn a_tool_that_needs_tasks_is_polled_to_its_result() {
    let upstream = Mock::start(Era::Strict, &["task"]).await;
    upstream.state().greeting["capabilities"]["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
    // The gateway's own polls are not the client's requests.
    let gateway = Gateway::start(&(upstream.table("up") + "[[limits]]\nrate = '1/h'")).await;
    assert!(gateway.stateless().greet("2025-11-25").await.result()["capabilities"].get("extensions").is_none());
    let (reply, asked) = gateway.session().await.converse("up_task", json!({}), json!({"roots": []})).await;
    assert_eq!((reply.text(), asked.len()), ("task done", 1));
    assert_eq!(upstream.seen("tasks/update")[0].json["params"]["inputResponses"], json!({"k": {"roots": []}}));
}

#[tokio::test]
async fn a_result_of_an_unknown_type_is_not_passed_off_as_a_success() {
    let upstream = Mock::start(Era::Strict, &["mirror"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let reply = gateway.session().await.call("up_mirror", json!({"resultType": "com.example/deferred"})).await;
    assert_has(reply.message(), "resultType");
}

#[tokio::test]
async fn a_session_that_begins_while_an_upstream_is_down_is_offered_all_that_it_may_have() {
    let mut upstream = Mock::start(Era::Strict, &["echo"]).await;
    upstream.kill().await;
    let greeting = Gateway::start(&upstream.table("up")).await.stateless().greet("2025-11-25").await;
    let offered = &greeting.result()["capabilities"];
    assert!(
        offered["resources"]["subscribe"] == true
            && offered["logging"].is_object()
            && offered["completions"].is_object()
    );
}

#[tokio::test]
async fn a_question_that_is_not_answered_in_time_is_withdrawn() {
    let upstream = Mock::start(Era::Strict, &["ask"]).await;
    let gateway = Gateway::start(&(upstream.table("up") + "timeouts.answer = '100ms'")).await;
    let reply = gateway.session().await.call("up_ask", json!({"method": "roots/list"})).await;
    assert_eq!(reply.messages[1]["params"]["requestId"], reply.messages[0]["id"]);
    assert_has(reply.message(), "timeouts.answer");
    assert_eq!(upstream.calls().len(), 1);
}
