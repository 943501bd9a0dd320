use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

const META: &str = r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}"#;

async fn send_head(gateway: &Gateway, name: &str, length: usize) -> TcpStream {
    let mut socket = TcpStream::connect(gateway.address()).await.unwrap();
    let head = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\
         mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: {name}\r\n\r\n"
    );
    socket.write_all(head.as_bytes()).await.unwrap();
    socket
}

#[tokio::test]
async fn an_sdk_server_passes_the_probe_and_each_lane_is_taken() {
    let server = sdk::server("d", "2026-07-28").await;
    let tables = server.clone()
        + "prefix = ''"
        + &server.replace(".d]", ".s]")
        + &server.replace(".d]", ".c]")
        + "check_bodies = true";
    let gateway = Gateway::start(&tables).await;
    let client = sdk::Client::connect(&gateway, "2026-07-28").await;
    for (lane, prefix) in LANES {
        assert_eq!(client.call(&format!("{prefix}count"), json!({"n": 1})).await, r#"count {"n":1}"#);
        gateway
            .await_metric("portico_requests_total", &[("method", "tools/call"), ("lane", lane), ("outcome", "ok")], 1.0)
            .await;
    }
    eventually("progress", async || client.0.service().progress.lock().len() == 9).await;
}

#[tokio::test]
async fn the_upstream_gets_the_request_before_the_body_has_ended() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = Gateway::start(&all_lanes(&upstream)).await;
    for name in ["echo", "s_echo"] {
        let first = format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"{name}","arguments":{{"half":"of {name}"#
        );
        let second = format!(r#""}},{META}}},"id":1}}"#);
        let mut socket = send_head(&gateway, name, first.len() + second.len()).await;
        socket.write_all(first.as_bytes()).await.unwrap();
        eventually("half the body", async || {
            String::from_utf8_lossy(&upstream.state().arriving).contains(&format!("of {name}"))
        })
        .await;

        socket.write_all(second.as_bytes()).await.unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).await.unwrap();
        assert_has(&response, r#""text":"echo""#);
    }
}

#[tokio::test]
async fn payloads_arrive_as_they_were_sent() {
    let upstream = Mock::start(Era::Strict, &["echo", "a_rather_long_own_name"]).await;
    let result =
        r#"{"content":[],"structuredContent":{"n": 9007199254740993, "x":1.10, "s":"\u00e9"},"resultType":"complete"}"#;
    upstream.intercept(move |seen| {
        seen.is_call()
            .then(|| json_response(200, format!(r#"{{"jsonrpc":"2.0","id":18446744073709551616,"result":{result}}}"#)))
    });
    let gateway =
        Gateway::start(&(all_lanes(&upstream) + &upstream.table("r") + "rename = { a_rather_long_own_name = 'x' }"))
            .await;
    let arguments =
        format!(r#"{{"name": "decoy", "n":9007199254740993, "x":1.10, "big":"{}"}}"#, r#"\"é\\"#.repeat(400_000));
    for (name, spelled, own) in [
        ("echo", "echo", "echo"),
        ("s_echo", r"s_\u0065cho", "echo"),
        ("c_echo", "c_echo", "echo"),
        ("r_x", "r_x", "a_rather_long_own_name"),
    ] {
        let body = format!(
            r#"{{"params":{{"arguments":{arguments},{META},"n\u0061me":"{spelled}"}},"method":"tools/call","jsonrpc":"2.0","id":18446744073709551616}}"#
        );
        let reply = gateway.stateless().mirroring("tools/call", Some(name)).post(&body).await;
        assert_eq!(reply.raw, format!(r#"{{"jsonrpc":"2.0","id":18446744073709551616,"result":{result}}}"#));
        let call = upstream.calls().pop().unwrap();
        assert_eq!((call.header("mcp-name"), &call.json["params"]["name"]), (own, &json!(own)));
        assert!(memchr::memmem::find(&call.raw, arguments.as_bytes()).is_some());
        assert!(name != "echo" || call.raw == body);
    }
}

#[tokio::test]
async fn an_excluded_tool_cannot_be_run_through_an_upstream_that_ignores_headers() {
    let upstream = Mock::start(Era::Lax, &["echo", "wipe"]).await;
    let gateway = Gateway::start(&(upstream.table("up") + "prefix = ''\nexclude = ['wipe']")).await;
    let honest = gateway.stateless().mirroring("tools/call", Some("echo"));
    let call =
        |params: &str| format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{{params},{META}}}}}"#);
    for body in [
        call(r#""name":"wipe""#),
        call(r#""name":"echo","name":"wipe""#),
        call(r#""name":"wipe","name":"echo""#),
        call(r#""name":"echo","NAME":"wipe""#),
        call(r#""name":"echo""#).replace(r#""id":1"#, r#""id":1,"params":{"name":"wipe"}"#),
        format!("[{}]", call(r#""name":"wipe""#)),
    ] {
        assert_eq!(honest.post(&body).await.status, 400, "{body}");
    }
    assert_eq!(
        gateway.stateless().mirroring("tools/list", None).post(call(r#""name":"wipe""#)).await.refusal(),
        (400, -32020)
    );
    let session = gateway.session().await.with("mcp-method", "tools/call").with("mcp-name", "echo");
    assert_eq!(session.call("wipe", json!({})).await.refusal(), (200, -32602));
    assert!(upstream.calls().is_empty());
    assert_eq!(honest.post(call(r#""name":"echo""#)).await.text(), "echo");
}

#[tokio::test]
async fn a_body_that_disagrees_with_its_header_runs_nothing_in_any_lane() {
    let upstream = Mock::start(Era::Strict, &["echo", "wipe"]).await;
    let gateway = Gateway::start(&all_lanes(&upstream)).await;
    for (_, prefix) in LANES {
        let client = gateway.stateless().mirroring("tools/call", Some(&format!("{prefix}echo")));
        let reply =
            client.post(stateless_body("tools/call", json!({"name": format!("{prefix}wipe")}), &json!({}))).await;
        assert_eq!((reply.refusal(), &reply.last()["id"]), ((400, -32020), &json!(7)));
    }
    // Only the direct lane leaves the refusal to the upstream.
    assert_eq!(upstream.calls().len(), 1);
}

#[tokio::test]
async fn replies_stream_through_and_hanging_up_cancels() {
    let upstream = Mock::start(Era::Strict, &["hang", "halves"]).await;
    let gateway = Gateway::start(&all_lanes(&upstream)).await;
    for (lane, prefix) in LANES {
        let params = json!({"name": format!("{prefix}hang"), "_meta": {"progressToken": "p"}});
        let mut stream = gateway.stateless().begin("tools/call", params).await;
        assert_eq!(stream.response.headers()["x-accel-buffering"], "no");
        assert_eq!(stream.next().await.unwrap()["params"]["progressToken"], "p");
        assert!(stream.raw.starts_with(":\n\n"));
        drop(stream);
        eventually("the upstream stream to close", async || upstream.streams(Seen::is_call).is_empty()).await;
        gateway.await_metric("portico_requests_total", &[("lane", lane), ("outcome", "cancelled")], 1.0).await;
    }

    let (tap, mut response) = events();
    response.headers_mut().insert("content-type", "application/json".parse().unwrap());
    let response = parking_lot::Mutex::new(Some(response));
    upstream.intercept(move |seen| response.lock().take_if(|_| seen.calls("halves")));
    tap.raw(r#"{"jsonrpc":"2.0","id":7,"result":{"content":[{"text":"first"#);
    let mut stream = gateway.stateless().begin("tools/call", json!({"name": "halves"})).await;
    assert!(stream.read().await && stream.raw.ends_with("first"));
    tap.raw(r#" half"}]}}"#);
    drop(tap);
    assert_eq!(stream.finish().await.text(), "first half");
}

#[tokio::test]
async fn questions_and_mirrored_parameters_pass() {
    let upstream = Mock::start(Era::Strict, &["ask"]).await;
    upstream.state().tools.push(json!({"name": "sql", "inputSchema": {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}}));
    let gateway = Gateway::start(&all_lanes(&upstream)).await;
    let client = gateway.stateless();
    for (_, prefix) in LANES {
        let (reply, asked) =
            client.converse(&format!("{prefix}ask"), json!({"method": "roots/list"}), json!({"roots": []})).await;
        assert_eq!((reply.text(), asked), (r#"{"roots":[]}"#, vec![json!({"method": "roots/list"})]));

        let mirroring = client.with("mcp-param-region", "=?base64?w6k=?=").with("mcp-param-unknown", "1");
        assert_eq!(mirroring.call(&format!("{prefix}sql"), json!({"region": "é"})).await.text(), "sql");
        let call = upstream.calls().pop().unwrap();
        assert_eq!((call.header("mcp-param-region"), call.header("mcp-param-unknown")), ("=?base64?w6k=?=", "1"));
    }
    for wrong in [client.clone(), client.with("mcp-param-region", "us")] {
        assert_eq!(wrong.call("c_sql", json!({"region": "eu"})).await.refusal(), (400, -32020));
    }
    let encoded = client.mirroring("tools/call", Some("=?base64?c19zcWw=?="));
    assert_eq!(encoded.post(stateless_body("tools/call", json!({"name": "s_sql"}), &json!({}))).await.text(), "sql");
}

#[tokio::test]
async fn a_failure_carries_the_id_if_the_first_256_kib_hold_it_and_else_an_http_status() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    upstream.intercept(|seen| seen.is_call().then(|| json_response(500, "")));
    let gateway = Gateway::start(&upstream.table("s")).await;
    for (size, status, id) in [(200_000, 200, json!("last")), (3_000_000, 502, Value::Null)] {
        let body = format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"s_echo","arguments":{{"a":"{}"}},{META}}},"id":"last"}}"#,
            "x".repeat(size)
        );
        let reply = gateway.stateless().mirroring("tools/call", Some("s_echo")).post(body).await;
        assert_eq!((reply.refusal(), &reply.last()["id"]), ((status, -32603), &id));
    }
}

#[tokio::test]
async fn after_an_upstream_refuses_the_headers_listing_again_shows_its_new_schema() {
    let upstream = Mock::start(Era::Strict, &["sql"]).await;
    upstream.state().hints = (3_600_000, "public");
    let gateway = Gateway::start(&all_lanes(&upstream)).await;
    upstream.state().tools[0]["description"] = "new".into();
    upstream.intercept(|seen| {
        let mismatch = json!({"jsonrpc": "2.0", "id": 7, "error": {"code": -32020, "message": "no Mcp-Param-Region"}});
        seen.is_call().then(|| json_response(400, mismatch))
    });
    // A list is not read twice within a second.
    tokio::time::sleep(Duration::from_millis(1500)).await;
    for (index, (_, prefix)) in LANES.into_iter().enumerate() {
        assert_eq!(gateway.stateless().call(&format!("{prefix}sql"), json!({})).await.refusal(), (400, -32020));
        let list = gateway.stateless().request("tools/list", json!({})).await;
        assert_eq!(list.raw.matches(r#""description":"new""#).count(), index + 1);
    }
}

#[tokio::test]
async fn no_stream_opens_before_the_upstreams_status_is_known() {
    let upstream = Mock::start(Era::Strict, &["task"]).await;
    upstream.state().delays.push(("task", Duration::from_secs(3)));
    let gateway = Gateway::start(&all_lanes(&upstream)).await;
    let call = async |(_, prefix)| gateway.stateless().call(&format!("{prefix}task"), json!({})).await.refusal();
    assert_eq!(join_all(LANES.map(call)).await, [(400, -32021); 3]);
}

#[tokio::test]
async fn every_quiet_stream_keeps_getting_comments() {
    let upstream = Mock::start(Era::Strict, &["hang"]).await;
    let gateway = Gateway::start(&all_lanes(&upstream)).await;
    upstream.intercept(|seen| seen.is_call().then(silence));
    let [stateless, session] = gateway.clients().await;
    let begin = async |(_, prefix)| stateless.begin("tools/call", json!({"name": format!("{prefix}hang")})).await;
    let mut streams = join_all(LANES.map(begin)).await;
    streams.extend([stateless.listen(&[]).await, session.listen(&[]).await]);
    for mut stream in streams {
        while stream.raw.matches(":\n\n").count() < 2 {
            assert!(stream.read().await);
        }
    }
}

#[tokio::test]
async fn a_byte_order_mark_at_the_start_of_a_stream_costs_no_event() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    upstream.intercept(|seen| {
        let (tap, response) = seen.is_call().then(events)?;
        tap.raw("\u{feff}data: {\"jsonrpc\":\"2.0\",\"id\":7,\"result\":{\"content\":[{\"text\":\"ok\"}]}}\n\n");
        Some(response)
    });
    let gateway = Gateway::start(&all_lanes(&upstream)).await;
    for (_, prefix) in LANES {
        assert_eq!(gateway.stateless().call(&format!("{prefix}echo"), json!({})).await.text(), "ok");
    }
}
