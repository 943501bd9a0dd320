use http::Version;

use crate::support::pki::Authority;
use crate::support::*;

#[tokio::test]
async fn tls_from_the_local_ca_speaks_both_http_versions_and_the_ca_outlives_a_restart() {
    let gateway = Gateway::start_with("", &sdk::server("up", "2026-07-28").await, &[]).await;
    for (http, version) in [(gateway.http(), Version::HTTP_2), (gateway.http().http1_only(), Version::HTTP_11)] {
        let stream = Client::new(http.build().unwrap(), &gateway.url).begin("tools/list", json!({})).await;
        assert_eq!(stream.response.version(), version);
        assert_eq!(stream.finish().await.names("tools", "name"), ["up_count", "up_echo"]);
    }
    let trusting_the_first = gateway.http();
    let gateway = gateway.restart().await;
    let client =
        sdk::Client::over(trusting_the_first, &gateway.url.replace("127.0.0.1", "localhost"), "2026-07-28").await;
    assert_eq!(client.call("up_echo", json!({"a": 1})).await, r#"echo {"a":1}"#);

    let plain = Client::new(gateway.http().build().unwrap(), &gateway.url.replace("https", "http")).post("").await;
    assert_has(&plain.raw, "use https://");
}

#[tokio::test]
async fn the_operators_certificate_is_served() {
    let authority = Authority::new();
    let (cert, key) = authority.issue("127.0.0.1", "gateways");
    let listen = "tls = { cert = 'cert.pem', key = 'key.pem' }";
    let gateway =
        Gateway::start_with(listen, &sdk::server("up", "2026-07-28").await, &[("cert.pem", &cert), ("key.pem", &key)])
            .await;
    let http = gateway.http().tls_certs_only([reqwest::Certificate::from_pem(authority.pem().as_bytes()).unwrap()]);
    assert_eq!(sdk::Client::over(http, &gateway.url, "2025-11-25").await.tools().await.len(), 2);
    assert!(!gateway.path("state/ca.pem").exists());
}

#[tokio::test]
async fn without_tls_it_speaks_http_1_and_h2c() {
    let gateway = Gateway::start(&sdk::server("up", "2026-07-28").await).await;
    for http in [gateway.http(), gateway.http().http2_prior_knowledge()] {
        assert_eq!(
            sdk::Client::over(http, &gateway.url, "2026-07-28").await.call("up_echo", json!({})).await,
            "echo {}"
        );
    }
}

#[tokio::test]
async fn a_rebound_name_or_a_foreign_page_reaches_nothing() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = gateway.stateless();
    for (stranger, setting) in [
        (client.with("host", "evil.example:8443").with("origin", "http://evil.example:8443"), "allowed_hosts"),
        (client.with("host", "localhost.evil.example"), "allowed_hosts"),
        (client.with("origin", "https://evil.example"), "allowed_origins"),
        (client.with("origin", "http://localhost:1"), "allowed_origins"),
        (client.with("origin", "null"), "allowed_origins"),
    ] {
        let reply = stranger.call("up_echo", json!({})).await;
        assert_eq!(reply.status, 403);
        assert_has(reply.message(), setting);
        assert!(!reply.headers.contains_key("access-control-allow-origin"));
    }
    assert_eq!(client.with("content-type", "text/plain").call("up_echo", json!({})).await.status, 415);
    assert!(upstream.calls().is_empty());
}

#[tokio::test]
async fn invited_hosts_and_pages_are_served_with_cors() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let listen = "tls = false\nallowed_hosts = ['mcp.example']\nallowed_origins = ['https://*.example']";
    let gateway =
        Gateway::start_with(listen, &(upstream.table("up") + "[[auth.keys]]\nname = 'a'\nkey = 'k'"), &[]).await;
    let page = gateway.stateless().with("host", "MCP.example:443").with("origin", "https://app.example");

    let asked = "authorization, mcp-name, mcp-param-region";
    let preflight =
        page.with("access-control-request-headers", asked).send(http::Method::OPTIONS, "").await.finish().await;
    assert_eq!((preflight.status, preflight.header("access-control-allow-headers")), (204, asked));
    assert_eq!(preflight.header("access-control-max-age"), "600");
    for (reply, status) in
        [(page.call("up_echo", json!({})).await, 401), (page.bearer("k").call("up_echo", json!({})).await, 200)]
    {
        assert_eq!((reply.status, reply.header("access-control-allow-origin")), (status, "https://app.example"));
        assert_has(reply.header("access-control-expose-headers"), "mcp-session-id");
    }
}

#[tokio::test]
async fn the_habits_of_real_clients_are_served() {
    let upstream = Mock::start(Era::Strict, &["echo", "chatter"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    for client in gateway.clients().await {
        let lax = [
            client.without("accept"),
            client.with("accept", "*/*"),
            client.with("content-type", "Application/JSON; charset=UTF-8"),
            client.at("/"),
        ];
        for client in lax {
            assert_eq!(client.call("up_echo", json!({})).await.text(), "echo");
        }
        for (only, tool, text) in
            [("application/json", "up_chatter", "done"), ("Text/Event-Stream;q=1", "up_echo", "echo")]
        {
            let reply = client.with("accept", only).call(tool, json!({})).await;
            assert!(only.to_lowercase().starts_with(reply.header("content-type")));
            assert_eq!(reply.text(), text);
        }
    }
}

#[tokio::test]
async fn an_upload_that_its_upstream_does_not_read_blocks_no_other_on_the_same_http2_connection() {
    let upstream = Mock::start(Era::Strict, &["echo", "deaf"]).await;
    upstream.state().delays.push(("deaf", PATIENCE * 2));
    let gateway = Gateway::start(&upstream.table("up")).await;
    let client = Client::new(gateway.http().http2_prior_knowledge().build().unwrap(), &gateway.url);
    let others = async {
        gateway.await_metric("portico_requests_in_flight", &[], 1.0).await;
        for _ in 0..20 {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            assert_eq!(client.call("up_echo", json!({"text": "x".repeat(300_000)})).await.text(), "echo");
        }
    };
    tokio::select! {
        reply = client.call("up_deaf", json!({"text": "x".repeat(30 << 20)})) => panic!("{reply:?}"),
        () = others => {}
    }
}
