//! Floods and stalls, each under a cap on memory that fits it.

use std::io::Write;
use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::Resource;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

/// A gateway that is refused any memory beyond `megabytes` more than it has once it is ready.
async fn capped(megabytes: u64, tables: &str) -> Gateway {
    capped_with(megabytes, "tls = false", tables).await
}

async fn capped_with(megabytes: u64, listen: &str, tables: &str) -> Gateway {
    let gateway = Gateway::start_with(listen, tables, &[]).await;
    memory::leave(gateway.pid(), megabytes);
    gateway
}

/// Together they are 800 MiB, and none ever ends.
async fn flood_with_bodies(gateway: &Gateway) -> Vec<TcpStream> {
    let head =
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: 30000000\r\n\r\n";
    let start = vec![b' '; 20 << 20];
    let send = async |_| {
        let mut socket = TcpStream::connect(gateway.address()).await.unwrap();
        let _ = (socket.write_all(head.as_bytes()).await, socket.write_all(&start).await);
        socket
    };
    join_all((0..40).map(send)).await
}

const CALL_HEADERS: [(&str, &str); 4] = [
    ("content-type", "application/json"),
    ("mcp-protocol-version", "2026-07-28"),
    ("mcp-method", "tools/call"),
    ("mcp-name", "up_hang"),
];

fn call_body() -> String {
    stateless_body("tools/call", json!({"name": "up_hang"}), &json!({})).to_string()
}

fn http2_call(stream: u32) -> Vec<u8> {
    http2::post(stream, &CALL_HEADERS, &call_body())
}

fn http2_cancelled_call(stream: u32) -> Vec<u8> {
    [http2_call(stream), http2::frame(http2::RESET, 0, stream, &[0, 0, 0, 8])].concat()
}

#[tokio::test]
async fn running_out_of_descriptors_does_not_end_the_process() {
    let upstream = Mock::start(Era::Strict, &["echo"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    memory::limit(gateway.pid(), Resource::Nofile, 64);
    let began = std::time::Instant::now();
    let crowd = join_all((0..200).map(|_| TcpStream::connect(gateway.address()))).await;
    eventually("accepting to fail", async || gateway.log().contains("cannot accept connections")).await;
    drop(crowd);
    eventually("calls to work again", async || {
        gateway.stateless().call("up_echo", json!({})).await.last()["result"].is_object()
    })
    .await;
    gateway.await_metric("portico_config_valid", &[], 1.0).await;
    let failures = gateway.metric("portico_connections_refused_total", &[("reason", "accept")]).await;
    assert!((1.0..=1.0 + began.elapsed().as_secs_f64() / 0.05).contains(&failures), "{failures}");
}

#[tokio::test]
async fn a_flood_of_large_bodies_is_shed_in_bounded_memory() {
    let upstream = Mock::start(Era::Lax, &["echo"]).await;
    let mut unguarded = capped(200, "[caps]\nbuffered_bytes = '1GiB'").await;
    let _flood = flood_with_bodies(&unguarded).await;
    eventually("the cap to end a gateway that sheds nothing", async || unguarded.has_exited()).await;

    let gateway = capped(200, &(upstream.table("up") + "[caps]\nbuffered_bytes = '32MiB'")).await;
    let flood = flood_with_bodies(&gateway).await;
    assert!(gateway.metric("portico_requests_total", &[("outcome", "overloaded")]).await >= 38.0);
    assert_eq!(gateway.stateless().call("up_echo", json!({})).await.text(), "echo");

    drop(flood);
    gateway.await_metric("portico_buffered_bytes", &[], 0.0).await;
    assert_eq!(gateway.stateless().call("up_echo", json!({"text": "x".repeat(5 << 20)})).await.text(), "echo");
}

#[tokio::test]
async fn a_flood_of_http2_resets_ends_its_connection_and_leaves_nothing() {
    let upstream = Mock::start(Era::Strict, &["hang", "echo"]).await;
    let gateway = capped(100, &upstream.table("up")).await;
    let mut socket = http2::connect(&gateway, 65_535).await;
    let mut streams = (1..2_000_000).step_by(2);
    let mut burst = || streams.by_ref().take(500).flat_map(http2_cancelled_call).collect::<Vec<_>>();
    let mut bursts = 0;
    while socket.write_all(&burst()).await.is_ok() {
        bursts += 1;
        assert!(bursts < 2000, "the connection was never ended");
    }
    gateway.await_metric("portico_requests_in_flight", &[], 0.0).await;
    assert_eq!(gateway.stateless().call("up_echo", json!({})).await.text(), "echo");
}

#[tokio::test]
async fn clients_that_never_read_hold_little_and_are_cut_off_and_a_slow_one_is_not() {
    let upstream = Mock::start(Era::Strict, &["hang"]).await;
    upstream.state().tools[0]["description"] = "x".repeat(1 << 20).into();
    upstream.state().prompts = vec![json!({"name": "short", "description": "x".repeat(10_000)})];
    let gateway = capped(50, &upstream.table("up")).await;
    let list = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
    let mut steady = http2::connect(&gateway, 0).await;
    steady.write_all(&http2::post(1, &CALL_HEADERS[..1], list)).await.unwrap();
    let (mut plain, mut windowless) =
        (TcpStream::connect(gateway.address()).await.unwrap(), http2::connect(&gateway, 0).await);
    let headers: String = CALL_HEADERS.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let request = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\n{headers}content-length: {}\r\n\r\n{}",
        call_body().len(),
        call_body()
    );
    plain.write_all(request.as_bytes()).await.unwrap();
    windowless.write_all(&http2_call(1)).await.unwrap();
    let mut lister = http2::connect(&gateway, 0).await;
    lister.write_all(&http2::post(1, &CALL_HEADERS[..1], list)).await.unwrap();
    let (mut short, short_list) = (http2::connect(&gateway, 1).await, list.replace("tools", "prompts"));
    short.write_all(&http2::post(1, &CALL_HEADERS[..1], &short_list)).await.unwrap();
    eventually("both calls", async || upstream.streams(Seen::is_call).len() == 2).await;
    let endless = bytes::Bytes::from(format!("data: {}", " ".repeat(200 << 20)));
    upstream.streams(Seen::is_call).iter().for_each(|tap| tap.raw(endless.clone()));

    // It began first, so it would be cut off before the others are.
    for _ in 0..55 {
        steady.write_all(&http2::window(1 << 10)).await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    gateway.await_metric("portico_connections_refused_total", &[("reason", "stalled")], 4.0).await;
    steady.write_all(&http2::window(1 << 20)).await.unwrap();
    let mut received = 0;
    while received < 1 << 20 {
        received += http2::next(&mut steady, http2::DATA).await.1.len();
    }
    gateway.await_metric("portico_requests_in_flight", &[], 0.0).await;
}

#[tokio::test]
async fn a_response_counts_as_a_request_until_it_has_been_read() {
    for era in [Era::Strict, Era::Lax] {
        let upstream = Mock::start(era, &["hang", "echo"]).await;
        upstream.intercept(|seen| seen.calls("hang").then(|| answer(seen, json!({"content": ["x".repeat(100_000)]}))));
        let gateway = capped(40, &(upstream.table("up") + "[caps]\nrequests = 20")).await;
        let mut socket = http2::connect(&gateway, 1).await;
        for stream in (1..1000).step_by(2) {
            socket.write_all(&http2_call(stream)).await.unwrap();
            http2::next(&mut socket, http2::HEADERS).await;
        }
        assert_eq!((upstream.calls().len(), gateway.metric("portico_requests_in_flight", &[]).await), (20, 20.0));
        drop(socket);
        gateway.await_metric("portico_requests_in_flight", &[], 0.0).await;
        assert_eq!(gateway.stateless().call("up_echo", json!({})).await.text(), "echo");
    }
}

#[tokio::test]
async fn a_hundred_http2_calls_cancelled_at_once_leave_the_connection_working() {
    let upstream = Mock::start(Era::Strict, &["hang"]).await;
    let gateway = Gateway::start(&upstream.table("up")).await;
    let mut socket = http2::connect(&gateway, 65_535).await;
    socket.write_all(&(1..200).step_by(2).flat_map(http2_cancelled_call).collect::<Vec<_>>()).await.unwrap();
    socket.write_all(&http2_call(201)).await.unwrap();
    let mut received = Vec::new();
    while !String::from_utf8_lossy(&received).contains("notifications/progress") {
        assert!(tokio::time::timeout(PATIENCE, socket.read_buf(&mut received)).await.unwrap().unwrap() > 0);
    }
}

#[tokio::test]
async fn a_result_far_larger_than_the_cap_passes_between_any_two_eras() {
    let piece = bytes::Bytes::from(vec![b'x'; 1_000_000]);
    for era in [Era::Strict, Era::Session] {
        let (upstream, piece) = (Mock::start(era, &["huge"]).await, piece.clone());
        upstream.intercept(move |seen| {
            let (tap, response) = seen.is_call().then(events)?;
            tap.raw(format!(r#"data: {{"jsonrpc":"2.0","id":{},"result":{{"content":[{{"text":""#, seen.json["id"]));
            (0..100).for_each(|_| tap.raw(piece.clone()));
            tap.raw("\"}]}}\n\n");
            Some(response)
        });
        let gateway = capped(40, &upstream.table("up")).await;
        for client in gateway.clients().await {
            let body = client.begin("tools/call", json!({"name": "up_huge"})).await.response.bytes().await.unwrap();
            assert!((100_000_000..100_000_200).contains(&body.len()), "{} bytes", body.len());
        }
        gateway.await_metric("portico_requests_total", &[("method", "tools/call"), ("outcome", "ok")], 2.0).await;
    }
}

#[tokio::test]
async fn an_upstreams_endless_message_or_compressed_bomb_is_cut_off() {
    let upstream = Mock::start(Era::Session, &["endless", "bomb", "echo"]).await;
    upstream.intercept(|seen| {
        let ((tap, mut response), mut start) = (events(), format!("data: {}", " ".repeat(64 << 20)).into_bytes());
        if seen.calls("bomb") {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(&start[..1 << 20]).unwrap();
            start = encoder.finish().unwrap().repeat(1000);
            response.headers_mut().insert("content-encoding", "gzip".parse().unwrap());
        }
        tap.raw(start);
        (seen.calls("bomb") || seen.calls("endless")).then_some(response)
    });
    let gateway = capped(40, &(upstream.table("up") + "[caps]\nresponse_bytes = '1MiB'")).await;
    for tool in ["up_endless", "up_bomb"] {
        assert_has(gateway.stateless().call(tool, json!({})).await.message(), "caps.response_bytes");
    }
    assert_eq!(gateway.stateless().call("up_echo", json!({})).await.text(), "echo");
}

#[tokio::test]
async fn crowds_that_stall_in_handshakes_headers_and_bodies_are_cut_off() {
    const CROWD: usize = 50;
    let (plain, tls) = (capped(40, "").await, capped_with(40, "", "").await);
    let stall = async |gateway: &Gateway, start: &[u8]| {
        let (mut socket, mut response) = (TcpStream::connect(gateway.address()).await.unwrap(), String::new());
        socket.write_all(start).await.unwrap();
        let ending = tokio::time::timeout(PATIENCE * 2, socket.read_to_string(&mut response));
        ending.await.expect("the gateway to hang up").unwrap();
        response.split(' ').nth(1).map(String::from)
    };
    let in_body =
        b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: 9\r\n\r\n{";
    let stalls: [(_, &[u8], _); 4] = [
        (&plain, b"", None),
        (&plain, b"POST /mcp HTTP/1.1\r\nhost: loc", None),
        (&tls, b"\x16\x03", None),
        (&plain, in_body, Some("408")),
    ];
    let check = async |(gateway, start, status)| assert_eq!(stall(gateway, start).await.as_deref(), status);
    let trickle = async {
        let (mut socket, mut status) = (TcpStream::connect(plain.address()).await.unwrap(), [0; 12]);
        socket.write_all(String::from_utf8_lossy(in_body).replace(": 9", ": 60").as_bytes()).await.unwrap();
        while tokio::time::timeout(Duration::from_secs(1), socket.read(&mut status)).await.is_err() {
            socket.write_all(b" ").await.unwrap();
        }
        assert_eq!(&status, b"HTTP/1.1 408");
    };
    tokio::join!(join_all(stalls.repeat(CROWD).into_iter().map(check)), trickle);
    assert_eq!(plain.metric("portico_connections_refused_total", &[("reason", "stalled")]).await, 2.0 * CROWD as f64);
    assert!(plain.stateless().tools().await.is_empty() && tls.stateless().tools().await.is_empty());
}

#[tokio::test]
async fn a_list_whose_pages_never_end_is_given_up() {
    let (good, endless) = (Mock::start(Era::Strict, &["echo"]).await, Mock::start(Era::Strict, &[]).await);
    let gateway = capped(40, &(good.table("good") + &endless.table("up") + "[caps]\nresponse_bytes = '4MiB'")).await;
    endless.intercept(|seen| {
        let next = format!("{}+", seen.json["params"]["cursor"].as_str().unwrap_or_default());
        let page = json!({"tools": [{"name": next, "description": "x".repeat(100_000)}], "nextCursor": next});
        (seen.method() == "tools/list").then(|| answer(seen, page))
    });
    eventually("the walk to be given up", async || {
        endless.announce("notifications/tools/list_changed", json!({}));
        tokio::time::sleep(Duration::from_secs(1)).await;
        gateway.log().contains("pages or `caps.response_bytes`")
    })
    .await;
    assert_eq!(gateway.stateless().tools().await, ["good_echo"]);
}
