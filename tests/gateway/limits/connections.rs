//! Headers, streams and bodies on a client's connection.

use super::*;

#[tokio::test]
async fn headers_are_limited_in_size_and_number() {
    let (_upstream, gateway) = start(Era::Strict, "").await;
    let head = "GET /mcp HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n";
    let of_size = |size: usize| format!("{head}a: {}\r\n\r\n", filler(size - head.len() - 7));
    let of_number = |number: usize| format!("{head}{}\r\n", "a: b\r\n".repeat(number - 2));
    for (request, status) in
        [(of_size(64 * KIB + 1), 431), (of_size(64 * KIB), 405), (of_number(101), 431), (of_number(100), 405)]
    {
        assert_has(&until_closed(send(gateway.address(), &request).await).await, &format!("HTTP/1.1 {status}"));
    }
    let client = Client::new(gateway.http().http2_prior_knowledge().build().unwrap(), &gateway.url);
    assert_eq!(client.with("a", &filler(64 * KIB)).call("up_echo", json!({})).await.status, 431);
    assert_serves(&client.with("a", &filler(63 * KIB))).await;
}

#[tokio::test]
async fn an_http2_stream_past_a_thousand_is_refused() {
    let (_upstream, gateway) = start(Era::Strict, "").await;
    let mut socket = http2::connect(&gateway, 65_535).await;
    let open = |stream| http2::head(stream, &[("content-type", "application/json")]);
    socket.write_all(&(1..=2001).step_by(2).flat_map(open).collect::<Vec<_>>()).await.unwrap();
    const REFUSED_STREAM: [u8; 4] = [0, 0, 0, 7];
    assert_eq!(http2::next(&mut socket, http2::RESET).await, (2001, REFUSED_STREAM.into()));
    let ping = request("ping", json!({})).to_string();
    socket.write_all(&http2::frame(http2::DATA, 1, 1999, ping.as_bytes())).await.unwrap();
    assert_eq!(http2::next(&mut socket, http2::DATA).await, (1999, br#"{"jsonrpc":"2.0","id":1,"result":{}}"#.into()));
}

#[tokio::test]
async fn an_http2_connection_may_send_16_mib_ahead_and_a_stream_256_kib() {
    let (_upstream, gateway) = start(Era::Strict, "").await;
    let mut socket = http2::connect(&gateway, 65_535).await;
    let initial_window = [&[0, 4][..], &(256 * KIB as u32).to_be_bytes()].concat();
    assert!(http2::next(&mut socket, http2::SETTINGS).await.1.chunks(6).any(|setting| setting == initial_window));
    let more = (16 * MIB - 65_535) as u32;
    assert_eq!(http2::next(&mut socket, http2::WINDOW_UPDATE).await, (0, more.to_be_bytes().into()));
}

#[tokio::test]
async fn a_refused_body_is_thrown_away_only_up_to_a_size() {
    let (_upstream, gateway) = start(Era::Strict, "").await;
    let next = "GET /mcp HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n";
    for (length, goes_on) in [(65 * MIB, false), (64 * MIB, true)] {
        let chunked = (format!("transfer-encoding: chunked\r\n\r\n{length:x}\r\n"), "\r\n0\r\n\r\n");
        for (before, after) in [(format!("content-length: {length}\r\n\r\n"), ""), chunked] {
            let mut socket =
                send(gateway.address(), &format!("POST /nothing HTTP/1.1\r\nhost: localhost\r\n{before}")).await;
            let _ = socket.write_all((filler(length) + after + next).as_bytes()).await;
            assert_eq!(until_closed(socket).await.contains("HTTP/1.1 405"), goes_on, "{before}");
        }
    }
}
