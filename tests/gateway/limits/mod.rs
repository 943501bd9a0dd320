//! The rows of `docs/limits.md`: input at a limit works, input past it ends as stated, and the gateway goes on.

mod caps;
mod catalog;
mod children;
#[cfg(target_os = "linux")]
mod clock;
mod commands;
mod connections;
mod depth;
#[cfg(target_os = "linux")]
mod full;
mod messages;
mod notifications;
mod observation;
#[cfg(target_os = "linux")]
mod process;
mod providers;
mod sessions;
mod upstreams;
mod waits;
#[cfg(target_os = "linux")]
mod width;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// A gateway with the one upstream `up`, whose table `rest` continues.
async fn start(era: Era, rest: &str) -> (Mock, Gateway) {
    let upstream = Mock::start(era, &["echo", "ask", "hang", "mirror", "odd"]).await;
    let gateway = Gateway::start(&(upstream.table("up") + rest)).await;
    (upstream, gateway)
}

async fn assert_serves(client: &Client) {
    assert_eq!(client.call("up_echo", json!({})).await.text(), "echo");
}

fn filler(length: usize) -> String {
    "x".repeat(length)
}

/// `value` as text of exactly `length` bytes, by growing its one `@`.
fn padded(value: Value, length: usize) -> String {
    let text = value.to_string();
    text.replace('@', &filler(length + 1 - text.len()))
}

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

/// The lines of the log with this message.
fn logged(gateway: &Gateway, message: &str) -> Vec<Value> {
    let log = gateway.log();
    log.lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|line| line["message"] == message)
        .collect()
}

async fn send(address: &str, text: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(text.as_bytes()).await.unwrap();
    socket
}

/// All that arrives before the gateway closes or resets the connection.
async fn until_closed(mut socket: TcpStream) -> String {
    let mut received = Vec::new();
    let _ = tokio::time::timeout(PATIENCE, socket.read_to_end(&mut received)).await.expect("the gateway to hang up");
    String::from_utf8(received).unwrap()
}
