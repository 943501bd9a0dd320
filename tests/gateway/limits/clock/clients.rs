//! Connections and sessions that clients leave unused.

use rustix::process::{Signal, kill_process};

use super::*;

const REQUEST: &str = "GET /mcp HTTP/1.1\r\nhost: localhost\r\n\r\n";

async fn answered_connection(gateway: &Gateway) -> TcpStream {
    let (mut socket, mut response) = (send(gateway.address(), REQUEST).await, Vec::new());
    while !response.ends_with(b"}}") {
        assert_ne!(socket.read_buf(&mut response).await.unwrap(), 0);
    }
    socket
}

/// Waits until the gateway has taken all that was sent, and has begun to wait for more.
async fn until_read(socket: &TcpStream) {
    let port = format!(":{:04X} ", socket.local_addr().unwrap().port());
    eventually("the kernel's queues to be empty", async || {
        let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
        // Its own end may hold the response.
        let is_empty = |line: &str| {
            line.contains(" 00000000:00000000 ")
                || line.contains(&format!("{port}0100007F")) && line.contains(" 00000000:")
        };
        table.lines().filter(|line| line.contains(&port)).all(is_empty)
    })
    .await;
    linger().await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn an_idle_connection_is_closed_after_650_seconds_and_by_force_a_minute_later() {
    let gateway = Clock::default().start("").await;
    let gentle = answered_connection(&gateway).await;
    // It never answers the ping with which an HTTP/2 connection is wound down.
    let mut deaf = http2::connect(&gateway, 65_535).await;
    http2::next(&mut deaf, http2::WINDOW_UPDATE).await;
    let mut skipped = 0;
    // The gateway counts ticks of 5 s, and can miss one that is skipped too quickly.
    for (left, earliest) in [(1.0, 650 - MARGIN), (0.0, 710 - MARGIN)] {
        while gateway.metric("portico_connections", &[]).await > left {
            assert!(skipped < 1500, "still open");
            gateway.skip(5).await;
            skipped += 5;
        }
        assert!(skipped > earliest, "closed after {skipped} s");
        assert_eq!(gateway.metric("portico_connections_refused_total", &[("reason", "stalled")]).await, 1.0 - left);
    }
    assert_eq!(until_closed(gentle).await, "");
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_request_on_its_way_at_a_drain_has_half_a_second() {
    let mut gateway = Clock { is_slow: true, ..Clock::default() }.start("").await;
    let (mut prompt, late) = (answered_connection(&gateway).await, answered_connection(&gateway).await);
    kill_process(gateway.pid(), Signal::TERM).unwrap();
    eventually("the port to close", async || TcpStream::connect(gateway.address()).await.is_err()).await;
    linger().await;
    prompt.write_all(REQUEST.as_bytes()).await.unwrap();
    let mut response = [0; 12];
    prompt.read_exact(&mut response).await.unwrap();
    assert_eq!(&response, b"HTTP/1.1 405");
    gateway.skip(1).await;
    assert_eq!(until_closed(late).await, "");
    eventually("the exit", async || gateway.has_exited()).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn an_admin_connection_that_reads_nothing_is_closed_after_a_minute() {
    let upstream = Mock::start(Era::Strict, &[]).await;
    let mut large = tool("large");
    large["inputSchema"]["default"] = filler(12 * MIB).into();
    upstream.state().tools = vec![large];
    let gateway = Clock::default().start(&(upstream.table("up") + UNHURRIED + "[catalog]\nmin_ttl = '1h'")).await;
    eventually("the tool", async || gateway.metric("portico_catalog_items", &[]).await == 1.0).await;
    for (seconds, is_whole) in [(MINUTE - MARGIN, true), (MINUTE, false)] {
        let request = "GET /api/catalog HTTP/1.1\r\nhost: localhost\r\n\r\n";
        let socket = send(gateway.admin.trim_start_matches("http://"), request).await;
        socket.readable().await.unwrap();
        gateway.skip(seconds).await;
        linger().await;
        assert_eq!(until_closed(socket).await.len() > 12 * MIB, is_whole);
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn an_unused_session_leaves_memory_later_if_it_has_settings_and_its_id_lasts_365_days() {
    let (_upstream, gateway) = start(Era::Strict, "").await;
    let (plain, with_level) = (gateway.session().await, gateway.session().await);
    with_level.request("logging/setLevel", json!({"level": "error"})).await.result();
    let mut skipped = 0;
    let mut skip_to = async |seconds| gateway.skip(seconds - std::mem::replace(&mut skipped, seconds)).await;
    for (life, before) in [(10 * MINUTE, 2.0), (DAY, 1.0)] {
        skip_to(life - MARGIN).await;
        linger().await;
        assert_eq!(gateway.metric("portico_sessions", &[]).await, before);
        skip_to(life).await;
        gateway.await_metric("portico_sessions", &[], before - 1.0).await;
    }
    skip_to(365 * DAY - MINUTE).await;
    assert_serves(&plain).await;
    skip_to(365 * DAY).await;
    assert_eq!(with_level.call("up_echo", json!({})).await.status, 404);
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn the_charts_show_the_last_five_minutes() {
    let (_upstream, gateway) = start(Era::Strict, "").await;
    let chart = async || {
        let status: Value = gateway.get_admin("/api/status").await.json().await.unwrap();
        let points = status["history"].as_array().unwrap();
        (points.len(), points.iter().map(|point| 2.0 * point["rate"].as_f64().unwrap()).sum::<f64>())
    };
    gateway.skip(HOUR).await;
    assert_serves(&gateway.stateless()).await;
    gateway.skip(5 * MINUTE - MARGIN).await;
    assert_eq!(chart().await, (150, 1.0));
    gateway.skip(MARGIN + 2).await;
    assert_eq!(chart().await, (150, 0.0));
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_body_may_pause_for_30_seconds_and_earns_a_second_for_each_4_kib() {
    let gateway = Clock { is_slow: true, ..Clock::default() }.start("").await;
    for (piece, pauses, status) in
        [(400 * KIB, &[29][..], 200), (400 * KIB, &[30], 408), (80 * KIB, &[25; 5], 200), (40 * KIB, &[25; 2], 408)]
    {
        let body = padded(request("ping", json!({"a": "@"})), piece * (pauses.len() + 1));
        let head = "POST /mcp HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-type: application/json";
        let mut socket = send(gateway.address(), &format!("{head}\r\ncontent-length: {}\r\n\r\n", body.len())).await;
        let pause_after = pauses.iter().chain(std::iter::once(&0));
        for (piece, &pause) in body.as_bytes().chunks(piece).zip(pause_after) {
            if pause > 0 || status == 200 {
                socket.write_all(piece).await.unwrap();
            }
            until_read(&socket).await;
            gateway.skip(pause).await;
        }
        let mut start = [0; 12];
        tokio::time::timeout(PATIENCE, socket.read_exact(&mut start)).await.unwrap().unwrap();
        assert_eq!(start, format!("HTTP/1.1 {status}").as_bytes());
    }
}
