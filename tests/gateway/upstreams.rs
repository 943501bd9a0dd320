use std::io::Write;
use std::time::Duration;

use http_body_util::{BodyExt, Full};

use crate::support::pki::Authority;
use crate::support::*;

#[tokio::test]
async fn https_upstreams_are_verified_against_their_ca_and_shown_a_client_certificate() {
    let authority = Authority::new();
    let upstream = Mock::start_with(Era::Strict, &["echo"], Some(authority.mutual_acceptor())).await;
    let (cert, key) = authority.issue("portico", "gateways");
    let tables = upstream.table("good")
        + "tls = { ca = 'ca.pem', cert = 'cert.pem', key = 'key.pem' }"
        + &upstream.table("untrusted")
        + "tls = { cert = 'cert.pem', key = 'key.pem' }"
        + &upstream.table("nameless")
        + "tls = { ca = 'ca.pem' }";
    let gateway = Gateway::start_with(
        "tls = false",
        &tables,
        &[("ca.pem", &authority.pem()), ("cert.pem", &cert), ("key.pem", &key)],
    )
    .await;
    let client = sdk::Client::connect(&gateway, "2026-07-28").await;
    assert_eq!(client.tools().await, ["good_echo"]);
    assert_eq!(client.call("good_echo", json!({})).await, "echo");
    assert_has(gateway.stateless().call("untrusted_echo", json!({})).await.message(), "UnknownIssuer");
}

#[tokio::test]
async fn system_roots_are_trusted() {
    let authority = Authority::new();
    let upstream = Mock::start_with(Era::Strict, &["echo"], Some(authority.mutual_acceptor())).await;
    let ((cert, key), folder) = (authority.issue("portico", "gateways"), tempfile::tempdir().unwrap());
    let config = upstream.table("up") + "tls = { cert = 'cert.pem', key = 'key.pem' }";
    for (name, content) in
        [("roots.pem", authority.pem()), ("cert.pem", cert), ("key.pem", key), ("gateway.toml", config)]
    {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    let mut command = command(folder.path());
    command.args(["call", "up_echo"]).env_remove("XDG_STATE_HOME").env("SSL_CERT_FILE", "roots.pem");
    assert_eq!(run(command, "").await.stdout, "echo\n");
}

#[tokio::test]
async fn upstream_headers_are_built_from_nothing_and_connections_are_reused() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    upstream.intercept(|seen| {
        let mut response = seen.is_call().then(|| answer(seen, json!({"content": []})))?;
        response.headers_mut().insert("set-cookie", "upstream=1".parse().unwrap());
        Some(response)
    });
    let settings = "headers = { X-Token = '${GATEWAY_SECRET}' }\ntimeouts.keep_alive = '1h'";
    let gateway = Gateway::start(&(upstream.table("up") + settings)).await;
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let before = upstream.state().connections;
    for client in gateway.clients().await {
        let client = client.bearer("clients-own").with("cookie", "a=b").with("x-other", "1").with("traceparent", trace);
        for _ in 0..20 {
            assert!(!client.call("up_echo", json!({})).await.headers.contains_key("set-cookie"));
        }
        let call = upstream.calls().pop().unwrap();
        let mut names: Vec<_> = call.headers.keys().map(|name| name.as_str()).collect();
        names.sort();
        assert_eq!(
            names,
            [
                "accept",
                "content-length",
                "content-type",
                "host",
                "mcp-method",
                "mcp-name",
                "mcp-protocol-version",
                "traceparent",
                "x-token"
            ]
        );
        assert_eq!((call.header("x-token"), call.header("traceparent")), ("gateway-only-secret", trace));
    }
    assert!(upstream.state().connections <= before + 3);
}

#[tokio::test]
async fn each_timeout_is_its_own() {
    let upstream = Mock::start(Era::Strict, &["hang"]).await;
    // It accepts connections and never answers a handshake.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let tables = upstream.table("short")
        + "timeouts.call = '300ms'"
        + &upstream.table("long")
        + "timeouts = { connect = '1s', list = '1s', call = '1000y' }"
        + &format!(
            "\n[upstreams.a]\nurl = 'https://{address}'\ntimeouts.connect = '100ms'\n[upstreams.b]\nurl = 'http://{address}'\ntimeouts.list = '100ms'"
        );
    let gateway = Gateway::start(&tables).await;
    for client in gateway.clients().await {
        for (tool, setting) in [("short_hang", "timeouts.call"), ("a_x", "timeouts.connect"), ("b_x", "timeouts.list")]
        {
            let reply = client.call(tool, json!({})).await;
            assert_eq!((reply.refusal(), &reply.last()["id"]), ((200, -32603), &json!(7)));
            assert_has(reply.message(), setting);
        }
    }
    eventually("timed-out calls to be cancelled", async || upstream.streams(Seen::is_call).is_empty()).await;

    let long = gateway.stateless().begin("tools/call", json!({"name": "long_hang"})).await;
    tokio::time::sleep(Duration::from_millis(1500)).await;
    upstream.streams(Seen::is_call)[0].send(json!({"id": 7, "result": {"content": [{"text": "late"}]}}));
    assert_eq!(long.finish().await.text(), "late");
}

#[tokio::test]
async fn a_dead_upstream_keeps_its_list_fails_calls_by_name_and_recovers() {
    let mut upstream = Mock::start(Era::Strict, &["echo"]).await;
    upstream.state().hints = (60_000, "public");
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.stateless();
    upstream.kill().await;
    eventually("the outage to be known", async || {
        client.call("up_echo", json!({})).await.message().contains("Upstream `up` is unreachable")
    })
    .await;
    let list = client.request("tools/list", json!({})).await;
    assert_eq!(list.names("tools", "name"), ["up_echo"]);
    assert_eq!((&list.result()["ttlMs"], &list.result()["cacheScope"]), (&json!(0), &json!("private")));
    gateway.await_metric("portico_upstream_up", &[], 0.0).await;

    // What comes back is other software, and must be probed again.
    upstream.state().era = Era::Lax;
    upstream.revive().await;
    gateway.await_metric("portico_upstream_up", &[], 1.0).await;
    assert_eq!(client.call("up_echo", json!({})).await.text(), "echo");
    assert_eq!(gateway.metric("portico_upstream_verified", &[]).await, 0.0);
}

#[tokio::test]
async fn a_call_that_may_have_run_is_never_sent_again() {
    for era in [Era::Strict, Era::Session] {
        let upstream = Mock::start(era, &["cut", "html", "short", "busy", "locked"]).await;
        upstream.intercept(|seen| match seen.json["params"]["name"].as_str()? {
            "cut" => Some(events().1),
            "html" => Some(json_response(200, "<html>")),
            "short" => Some(json_response(200, r#"{"jsonrpc":"2.0","result":{"content":[{}"#)),
            "busy" => Some(json_response(503, "")),
            "locked" => {
                let mut response = json_response(401, "token abc is wrong");
                response.headers_mut().insert("www-authenticate", "Bearer".parse().unwrap());
                Some(response)
            }
            _ => None,
        });
        let gateway = Gateway::start(&upstream.table("up")).await;
        for client in gateway.clients().await {
            for tool in ["up_cut", "up_html", "up_short", "up_busy", "up_locked"] {
                let reply = client.call(tool, json!({})).await;
                assert_eq!((reply.refusal(), &reply.last()["id"]), ((200, -32603), &json!(7)), "{tool}");
                assert_has(reply.message(), "Upstream `up`");
                assert!(!reply.headers.contains_key("www-authenticate") && !reply.raw.contains("abc"));
            }
        }
        assert_eq!(upstream.calls().len(), 10);
    }
}

#[tokio::test]
async fn the_habits_of_real_servers_are_served() {
    let upstream = Mock::start(Era::Strict, &["gzip", "lines", "pretty", "ragged", "huge"]).await;
    upstream.intercept(|seen| {
        if seen.path != "/mcp/" {
            let mut response = json_response(307, "");
            response.headers_mut().insert("location", format!("http://{}/mcp/", seen.header("host")).parse().unwrap());
            return Some(response);
        }
        let reply = |text: &str| json!({"jsonrpc": "2.0", "id": seen.json["id"], "result": {"content": [{"type": "text", "text": text}]}});
        let (tap, mut response) = events();
        match seen.json["params"]["name"].as_str()? {
            "gzip" => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                encoder.write_all(reply("ok").to_string().as_bytes()).unwrap();
                response = json_response(200, "").map(|_| Full::from(encoder.finish().unwrap()).boxed());
                response.headers_mut().insert("content-encoding", "gzip".parse().unwrap());
            }
            "lines" => response = json_response(200, format!("{}\n{}\n", json!({"jsonrpc": "2.0", "method": "notifications/x"}), reply("ok"))),
            "pretty" => response = json_response(200, format!("{:#}\n", reply("ok"))),
            "ragged" => {
                let data = format!("{:#}", reply("ok")).replace('\n', "\rdata:");
                format!(": hi\r\n\r\nid: 1\ndata:\n\ndata: {data}\r\r").bytes().for_each(|byte| tap.raw(vec![byte]));
            }
            "huge" => tap.send(reply(&"x".repeat(5 << 20))),
            _ => return None,
        }
        Some(response)
    });
    let gateway = Gateway::start(&upstream.table("up")).await;
    let [stateless, session] = gateway.clients().await;
    for tool in ["up_gzip", "up_lines", "up_pretty", "up_ragged"] {
        assert_eq!(session.call(tool, json!({})).await.text(), "ok", "{tool}");
    }
    let checked = stateless.with("accept", "application/json").call("up_lines", json!({})).await;
    assert_eq!((checked.text(), &checked.result()["resultType"]), ("ok", &json!("complete")));
    assert_eq!(stateless.call("up_gzip", json!({})).await.text(), "ok");
    assert!(stateless.call("up_ragged", json!({})).await.raw.ends_with("data:}\r\r"));
    for client in [stateless, session] {
        assert_eq!(client.call("up_huge", json!({})).await.text().len(), 5 << 20);
    }
}

#[tokio::test]
async fn a_redirect_to_another_origin_is_not_followed() {
    let (upstream, elsewhere) = (Mock::start(Era::Strict, &[]).await, Mock::start(Era::Strict, &["echo"]).await);
    let target = format!("{}/", elsewhere.url);
    upstream.intercept(move |_| {
        let mut response = json_response(307, "");
        response.headers_mut().insert("location", target.parse().unwrap());
        Some(response)
    });
    let gateway = Gateway::start(&upstream.table("up")).await;
    assert_has(gateway.stateless().call("up_echo", json!({})).await.message(), "307");
    assert_eq!(elsewhere.state().connections, 0);
}

#[tokio::test]
async fn an_upstream_that_changes_era_is_detected_again_and_no_call_is_lost() {
    let upstream = Mock::start(Era::Session, &["echo"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    for era in [Era::Strict, Era::Session, Era::Strict] {
        for client in gateway.clients().await {
            assert_eq!(client.call("up_echo", json!({})).await.text(), "echo");
        }
        upstream.state().era = era;
        assert_eq!(gateway.stateless().call("up_echo", json!({})).await.text(), "echo");
        assert_eq!(gateway.metric("portico_upstream_verified", &[]).await, f64::from(era == Era::Strict));
    }
}

#[tokio::test]
async fn a_refusal_that_says_nothing_of_the_era_is_not_taken_for_the_older_one() {
    let newer = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32022, "message": "No", "data": {"supported": ["2099-01-01"]}}});
    for (status, body) in [401, 403, 429, 500, 503].map(|status| (status, json!(""))).into_iter().chain([(400, newer)])
    {
        let upstream = Mock::start(Era::Strict, &["echo"]).await;
        upstream.intercept(move |_| Some(json_response(status, &body)));
        let gateway = Gateway::start(&upstream.table("up")).await;
        upstream.intercept(|_| None);
        gateway.await_metric("portico_upstream_verified", &[], 1.0).await;
        assert!(upstream.seen("initialize").is_empty(), "{status}");
    }
}
