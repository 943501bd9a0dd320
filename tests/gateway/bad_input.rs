use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

#[tokio::test]
async fn a_bad_configuration_is_refused_with_its_cause_and_place() {
    let folder = tempfile::tempdir().unwrap();
    let up = "[upstreams.a]\nurl = 'http://127.0.0.1:1'\n";
    for (config, cause) in [
        ("[listen]\n  adress = 'x'".into(), "gateway.toml:2:3: unknown field `adress`"),
        ("[listen\n".into(), "gateway.toml:1:8"),
        ("[listen]\naddress = '0.0.0.0:1'".into(), "auth.anonymous"),
        ("[listen]\ntls = { cert = 'no.pem', key = 'no.pem' }".into(), "no.pem"),
        ("[listen]\ntls = { cert = 'gateway.toml', key = 'gateway.toml' }".into(), "holds no PEM certificate"),
        ("[fleet]\nurl = 'redis://127.0.0.1:1'".into(), "fleet.url needs fleet.secrets"),
        ("[upstreams.a]\nurl = '${NOT_SET}'".into(), "2:7: the environment variable NOT_SET is not set"),
        ("[upstreams.a]\nurl = 'localhost:80'".into(), "an http:// or https:// URL"),
        ("[upstreams.a]".into(), "upstreams.a: give either `url` or `command`"),
        ("[upstreams.'a b']".into(), "letters, digits"),
        (format!("{up}timeouts.call = 30"), "a duration such as"),
        (format!("{up}headers = 'Bearer hunter2'"), "3:11: invalid type: string"),
        (format!("{up}unlisted = '${{GATEWAY_SECRET}}'"), "expected `refuse` or `forward`"),
        (format!("{up}forward_headers = ['Authorization']"), "cannot be forwarded"),
        (format!("{up}{}", up.replace(".a]", ".a_b]")), "starts with the prefix `a_`"),
        ("[[auth.keys]]\nname = 'a'\nkey = '${NOT_SET:-}'".into(), "`key` is empty"),
        ("[[policy]]\nwho = ['groups:x']\ndeny = ['*']".into(), "policy rule 1"),
        ("[catalog]\npins = true".into(), "`portico pin` writes it"),
    ] {
        std::fs::write::<_, String>(folder.path().join("gateway.toml"), config).unwrap();
        for command in ["check", "serve"] {
            let output = portico(folder.path(), &[command], "").await;
            assert_has(&output.stderr, cause);
            assert!(
                output.code == 2
                    && !output.stderr.contains("hunter2")
                    && !output.stderr.contains("gateway-only-secret"),
                "{}",
                output.stderr
            );
        }
    }
}

#[tokio::test]
async fn a_configuration_saved_on_windows_reads_the_same() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let folder = tempfile::tempdir().unwrap();
    let config = format!("\u{feff}{}headers = {{ X-Token = '${{file:token}} $${{kept}}' }}\n", upstream.table("up"))
        .replace('\n', "\r\n");
    std::fs::write(folder.path().join("gateway.toml"), config).unwrap();
    std::fs::write(folder.path().join("token"), "\u{feff}secret\r\n").unwrap();
    assert_eq!(portico(folder.path(), &["call", "up_echo"], "").await.stdout, "echo\n");
    assert_eq!(upstream.calls()[0].header("x-token"), "secret ${kept}");
}

#[tokio::test]
async fn a_bad_request_gets_an_error_that_names_the_cause_and_the_gateway_keeps_serving() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = Gateway::start(&(upstream.table("up") + "[caps]\nrequest_bytes = '1MiB'")).await;
    let [stateless, session] = gateway.clients().await;
    let (lister, list) =
        (stateless.mirroring("tools/list", None), stateless_body("tools/list", json!({}), &json!({})).to_string());
    for (client, body, refusal, cause) in [
        (&lister, "{\"jsonrpc\":".into(), (400, -32700), "line 1 column 11"),
        (&session, String::new(), (400, -32700), "not valid JSON"),
        (&session, "[".repeat(500_000), (400, -32700), "not valid JSON"),
        (&session, "7".into(), (400, -32600), "must be an object"),
        (&session, r#"{"id":1,"method":"ping"}"#.into(), (400, -32600), "`jsonrpc`"),
        (&session, r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.into(), (400, -32600), "`id`"),
        (&session, r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":[]}"#.into(), (400, -32602), "`params`"),
        (&session, r#"{"jsonrpc":"2.0","id":1,"method":"tools/call"}"#.into(), (200, -32602), "`name`"),
        (
            &session,
            json!({"jsonrpc": "2.0", "id": 1, "method": "resources/read", "params": {"uri": "a".repeat(9000)}})
                .to_string(),
            (200, -32602),
            "at most 8192 bytes",
        ),
        // The spec's order: _meta, then headers, then the version.
        (
            &lister.with("mcp-protocol-version", "1999").without("mcp-method"),
            list.replace("clientCap", "x"),
            (400, -32602),
            "clientCapabilities",
        ),
        (&lister.with("mcp-protocol-version", "1999"), list.clone(), (400, -32020), "mcp-protocol-version"),
        (
            &lister.with("mcp-protocol-version", "1999"),
            list.replace("2026-07-28", "1999"),
            (400, -32022),
            "Unsupported",
        ),
        (
            &lister.without("mcp-protocol-version"),
            list.clone(),
            (400, -32020),
            "mcp-protocol-version header is missing",
        ),
        (&lister.without("mcp-method"), list.clone(), (400, -32020), "mcp-method header is missing"),
        (
            &stateless.mirroring("tools/call", Some("=?base64?!?=")),
            stateless_body("tools/call", json!({"name": "a"}), &json!({})).to_string(),
            (400, -32020),
            "base64",
        ),
    ] {
        let reply = client.post(body as String).await;
        assert_eq!(reply.refusal(), refusal, "{cause}");
        assert_has(reply.message(), cause);
    }
    assert_eq!(stateless.send(http::Method::GET, "").await.response.status(), 405);

    let head = "POST /mcp HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-type: application/json\r\n";
    for (request, expected) in [
        (format!("{head}content-length: 99999999999\r\n\r\n"), "caps.request_bytes"),
        (format!("{head}transfer-encoding: chunked\r\n\r\n100001\r\n{}", " ".repeat(0x100001)), "caps.request_bytes"),
        ("\0\0\0 garbage\r\n\r\n".into(), "400"),
    ] {
        let (mut socket, mut response) = (TcpStream::connect(gateway.address()).await.unwrap(), String::new());
        socket.write_all(request.as_bytes()).await.unwrap();
        socket.read_to_string(&mut response).await.unwrap();
        assert_has(&response, expected);
    }
    assert_eq!(stateless.call("up_echo", json!({})).await.text(), "echo");
}

#[tokio::test]
async fn a_client_that_sends_all_of_its_body_before_reading_still_gets_the_refusal() {
    let gateway = Gateway::start("[[auth.keys]]\nname = 'ci'\nkey = 'k'").await;
    let mut socket = TcpStream::connect(gateway.address()).await.unwrap();
    for length in [20_000_000, 2] {
        let head = format!("POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n");
        socket.write_all(head.as_bytes()).await.unwrap();
        socket.write_all(&vec![b' '; length]).await.unwrap();
        let mut response = Vec::new();
        while !response.ends_with(b"}}") {
            assert!(socket.read_buf(&mut response).await.unwrap() > 0);
        }
        assert!(response.starts_with(b"HTTP/1.1 401"));
    }
}

#[tokio::test]
async fn an_unknown_version_is_refused_on_notifications_and_streams_too() {
    let gateway = Gateway::start("").await;
    let client = gateway.session().await.with("mcp-protocol-version", "1999-01-01");
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/cancelled"}).to_string();
    for (verb, body) in [(http::Method::POST, &*notification), (http::Method::GET, ""), (http::Method::DELETE, "")] {
        assert_eq!(client.send(verb, body).await.finish().await.refusal(), (400, -32022));
    }
}
