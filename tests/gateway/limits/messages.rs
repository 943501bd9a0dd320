//! The size and shape of one message, from either side.

use super::*;

/// `object` with as many more members as make `count`.
fn widened(mut object: Value, count: usize) -> Value {
    let members = object.as_object_mut().unwrap();
    members.extend((members.len()..count).map(|number| (format!("k{number}"), json!(0))));
    object
}

#[tokio::test]
async fn a_batch_holds_a_hundred_messages_from_either_side() {
    let (upstream, gateway) = start(Era::Session, "").await;
    let client = gateway.stateless().initialize("2025-03-26").await;
    let pings = async |count| client.post(json!(vec![request("ping", json!({})); count])).await;
    let refused = pings(101).await;
    assert_eq!((refused.status, refused.message()), (400, "A batch may hold at most 100 messages"));
    assert_eq!(pings(100).await.last().as_array().unwrap().len(), 100);

    upstream.intercept(|seen| {
        let count = seen.json["params"]["arguments"]["count"].as_u64()? as usize;
        let mut batch = vec![json!({"jsonrpc": "2.0", "method": "notifications/x"}); count - 1];
        batch.push(json!({"jsonrpc": "2.0", "id": seen.json["id"], "result": {"content": []}}));
        Some(json_response(200, json!(batch)))
    });
    assert_has(client.call("up_odd", json!({"count": 101})).await.message(), "at most 100 messages");
    client.call("up_odd", json!({"count": 100})).await.result();
}

#[tokio::test]
async fn an_object_that_is_read_has_ten_thousand_members_and_a_payload_any_number() {
    let (upstream, gateway) = start(Era::Session, "").await;
    let client = gateway.session().await;
    let shapes: [fn(usize) -> Value; 4] = [
        |count| widened(request("ping", json!({})), count),
        |count| request("ping", widened(json!({}), count)),
        |count| request("ping", json!({"_meta": widened(json!({}), count)})),
        |count| request("tools/call", json!({"name": "up_mirror", "arguments": widened(json!({}), count)})),
    ];
    for shape in shapes {
        assert_has(client.post(shape(10_001)).await.message(), "at most 10000 members");
        client.post(shape(10_000)).await.result();
    }
    assert_eq!(client.call("up_echo", widened(json!({}), 20_000)).await.text(), "echo");

    upstream.state().tools = vec![widened(tool("past"), 10_001), widened(tool("at"), 10_000)];
    upstream.add_tool("echo");
    eventually("the new list", async || client.tools().await == ["up_at", "up_echo"]).await;
    eventually("the cause", async || gateway.log().contains("at most 10000 members")).await;
}

#[tokio::test]
async fn a_uri_is_limited_in_every_request_that_has_one() {
    let (_upstream, gateway) = start(Era::Lax, "").await;
    let [stateless, session] = gateway.clients().await;
    let [at, past] = [8 * KIB, 8 * KIB + 1].map(|length| format!("a://{}", filler(length - 4)));
    for method in ["resources/read", "resources/subscribe", "resources/unsubscribe", "completion/complete"] {
        let params = |uri| json!({"uri": uri, "ref": {"type": "ref/resource", "uri": uri}});
        assert_has(session.request(method, params(&past)).await.message(), "at most 8192 bytes");
        session.request(method, params(&at)).await.result();
    }
    let filter = json!({"notifications": {"resourceSubscriptions": [at, past]}});
    let acknowledged = stateless.begin("subscriptions/listen", filter).await.next().await.unwrap();
    assert_eq!(acknowledged["params"]["notifications"]["resourceSubscriptions"], json!([at]));
}

#[tokio::test]
async fn a_name_in_an_error_and_an_error_in_the_log_are_cut() {
    let (upstream, gateway) = start(Era::Strict, "").await;
    let client = gateway.session().await;
    for (name, quoted) in [(filler(KIB), KIB), (filler(MIB), KIB), (filler(KIB - 1) + "é", KIB - 1)] {
        assert_eq!(client.call(&name, json!({})).await.message(), format!("Unknown tool: {}", filler(quoted)));
        assert_eq!(client.request(&name, json!({})).await.message(), format!("Method not found: {}", filler(quoted)));
    }
    upstream.intercept(|seen| {
        let error = json!({"jsonrpc": "2.0", "id": seen.json["id"], "error": {"code": 1, "message": filler(9000)}});
        (seen.method() == "tools/list").then(|| json_response(200, error))
    });
    upstream.add_tool("new");
    eventually("the failure", async || !logged(&gateway, "cannot read a list").is_empty()).await;
    assert_eq!(logged(&gateway, "cannot read a list")[0]["cause"], filler(KIB));
}

#[tokio::test]
async fn of_a_large_error_body_only_the_status_is_reported() {
    let (upstream, gateway) = start(Era::Strict, "").await;
    upstream.intercept(|seen| {
        let error = json!({"jsonrpc": "2.0", "id": 7, "error": {"code": 1, "message": "Own words", "data": "@"}});
        Some(json_response(500, padded(error, seen.json["params"]["arguments"]["size"].as_u64()? as usize)))
    });
    for client in gateway.clients().await {
        for (size, message) in [(MIB + 1, "Upstream `up` answered HTTP 500 Internal Server Error"), (MIB, "Own words")]
        {
            assert_eq!(client.call("up_odd", json!({"size": size})).await.message(), message);
        }
    }
}

/// A call of the `splice` lane with this much before and after its id.
async fn call_with_id_between(gateway: &Gateway, name: &str, before: usize, after: usize) -> Reply {
    let params = &stateless_body("tools/call", json!({"name": name}), &json!({}))["params"];
    let (before, after) = (filler(before), filler(after));
    let body =
        format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"a":"{before}","id":7,"b":"{after}"}}"#);
    gateway.stateless().mirroring("tools/call", Some(name)).post(body).await
}

#[tokio::test]
async fn a_streamed_request_is_retried_and_matched_only_by_the_part_that_is_kept() {
    let (upstream, gateway) = start(Era::Strict, "auth = { type = 'caller_jwt' }").await;
    assert_serves(&gateway.stateless()).await;
    upstream.intercept(|seen| seen.calls("odd").then(|| json_response(401, "")));
    for (before, after, status, attempts) in
        [(255 * KIB, 0, 200, 2), (3 * KIB, 256 * KIB, 200, 1), (4 * KIB, 256 * KIB, 502, 1)]
    {
        upstream.state().seen.clear();
        let reply = call_with_id_between(&gateway, "up_odd", before, after).await;
        assert_eq!((reply.status, reply.last()["id"] == 7, upstream.calls().len()), (status, status == 200, attempts));
    }
    assert_serves(&gateway.stateless()).await;
}

#[tokio::test]
async fn only_the_start_of_a_streamed_reply_is_scanned_and_what_is_held_is_capped() {
    let upstream = Mock::start(Era::Strict, &["json", "events"]).await;
    upstream.state().greeting["capabilities"]["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
    upstream.intercept(|seen| {
        let arguments = &seen.json["params"]["arguments"];
        let [before, after] = ["before", "after"].map(|key| arguments[key].as_u64().map(|size| filler(size as usize)));
        let (before, sign, after) = (before?, arguments["sign"].as_str()?, after?);
        let reply = format!(r#"{{"jsonrpc":"2.0","id":7,"result":{{"a":"{before}",{sign},"b":"{after}"}}}}"#);
        let (tap, response) = events();
        tap.raw(format!("data: {reply}\n\n"));
        Some(if seen.calls("json") { json_response(200, reply) } else { response })
    });
    let gateway = Gateway::start(&(upstream.table("up") + "[caps]\nresponse_bytes = '1MiB'")).await;
    for tool in ["up_json", "up_events"] {
        let call = async |before: usize, sign: &str, after: usize| {
            gateway.stateless().call(tool, json!({"before": before, "sign": sign, "after": after})).await
        };
        let task = r#""resultType":"task","taskId":"own""#;
        assert_has(call(0, task, 2 * MIB).await.message(), "caps.response_bytes");
        assert_ne!(call(255 * KIB, task, 700 * KIB).await.result()["taskId"], "own");
        assert_eq!(call(256 * KIB, task, 0).await.result()["taskId"], "own");
        for before in [255 * KIB, 256 * KIB] {
            assert_eq!(call(before, r#""isError":true"#, 0).await.result()["isError"], true);
        }
        gateway.await_metric("portico_requests_total", &[("tool", tool), ("outcome", "ok")], 2.0).await;
        gateway.await_metric("portico_requests_total", &[("tool", tool), ("outcome", "tool_error")], 1.0).await;
    }
}

#[tokio::test]
async fn a_url_elicitation_is_checked_only_if_the_start_of_a_streamed_reply_shows_a_question() {
    let (upstream, gateway) = start(Era::Strict, KEYS).await;
    upstream.intercept(|seen| {
        let before = filler(seen.json["params"]["arguments"]["before"].as_u64()? as usize);
        let question = json!({"method": "elicitation/create", "params": {"mode": "url", "url": "https://a.example"}});
        Some(answer(seen, json!({"a": before, "inputRequests": {"k": question}, "resultType": "input_required"})))
    });
    let client = gateway.stateless().bearer("ada");
    assert_has(client.call("up_odd", json!({"before": 255 * KIB})).await.message(), "allow_url_elicitation");
    assert_eq!(client.call("up_odd", json!({"before": 256 * KIB})).await.result()["resultType"], "input_required");
}

#[tokio::test]
async fn an_upstreams_headers_are_limited_in_size_and_number() {
    let (upstream, gateway) = start(Era::Strict, "").await;
    upstream.intercept(|seen| {
        let [count, size] = ["count", "size"].map(|key| seen.json["params"]["arguments"][key].as_u64());
        let mut response = answer(seen, json!({"content": []}));
        for _ in 0..count? {
            response.headers_mut().append("a", filler(size? as usize).parse().unwrap());
        }
        Some(response)
    });
    // The mock adds three of its own.
    for (count, size, works) in [(97, 1, true), (98, 1, false), (1, 127 * KIB, true), (1, 128 * KIB, false)] {
        let reply = gateway.stateless().call("up_odd", json!({"count": count, "size": size})).await;
        assert_has(&reply.raw, if works { "content" } else { "Upstream `up`" });
    }
}
