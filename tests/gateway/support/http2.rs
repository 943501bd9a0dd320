//! HTTP/2 frame by frame, for what no client library will do.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Gateway, PATIENCE};

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RESET: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const WINDOW_UPDATE: u8 = 8;

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// Opens an h2c connection whose streams start with this much flow-control window.
pub async fn connect(gateway: &Gateway, window: u32) -> TcpStream {
    let mut socket = TcpStream::connect(gateway.address()).await.unwrap();
    let settings = frame(SETTINGS, 0, 0, &[&[0, 4][..], &window.to_be_bytes()].concat());
    socket.write_all(&[&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &settings].concat()).await.unwrap();
    socket
}

/// Lets the first stream send this much more.
pub fn window(bytes: u32) -> Vec<u8> {
    [0, 1].map(|stream| frame(WINDOW_UPDATE, 0, stream, &bytes.to_be_bytes())).concat()
}

/// The start of a POST.
pub fn head(stream: u32, headers: &[(&str, &str)]) -> Vec<u8> {
    let pseudo = [(":method", "POST"), (":scheme", "http"), (":path", "/mcp"), (":authority", "localhost")];
    let literal = |(name, value): &(&str, &str)| {
        [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
    };
    frame(HEADERS, 4, stream, &pseudo.iter().chain(headers).flat_map(literal).collect::<Vec<_>>())
}

pub fn post(stream: u32, headers: &[(&str, &str)], body: &str) -> Vec<u8> {
    [head(stream, headers), frame(DATA, 1, stream, body.as_bytes())].concat()
}

/// The stream and the payload of the next frame of this kind.
pub async fn next(socket: &mut TcpStream, kind: u8) -> (u32, Vec<u8>) {
    loop {
        let mut head = [0; 9];
        tokio::time::timeout(PATIENCE, socket.read_exact(&mut head)).await.expect("a frame").expect("a frame");
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        socket.read_exact(&mut payload).await.unwrap();
        if head[3] == kind {
            return (u32::from_be_bytes([head[5], head[6], head[7], head[8]]), payload);
        }
    }
}
