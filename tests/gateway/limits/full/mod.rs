//! Tables and caches, filled past their limits.

mod caches;
mod tables;

use super::*;

/// Names any caller that a request's headers give.
const PROXY: &str = "\n[auth.proxy]\nfrom = ['127.0.0.1']\nuser_header = 'user'\ngroups_header = 'groups'\n";

fn described(count: usize, size: usize) -> Vec<Value> {
    let one =
        |number| json!({"name": format!("t{number}"), "description": filler(size), "inputSchema": {"type": "object"}});
    (0..count).map(one).collect()
}

/// Raises the gateway's cap on memory.
fn allow(gateway: &Gateway, megabytes: u64) {
    memory::limit(gateway.pid(), rustix::process::Resource::Data, megabytes << 20);
}

/// A request with these header lines, each of which ends in CRLF.
fn on_wire(verb: &str, headers: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "{verb} /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n{headers}\r\n{body}"
    )
}

/// A request of a session-era client that has no session.
fn post(headers: &str, method: &str, params: Value) -> String {
    on_wire("POST", headers, &request(method, params).to_string())
}

/// Sends requests without waiting for each response, and returns all that comes back.
async fn pipeline(gateway: &Gateway, requests: impl IntoIterator<Item = String>) -> String {
    let (mut reader, mut writer) = TcpStream::connect(gateway.address()).await.unwrap().into_split();
    let mut received = String::new();
    let write = async {
        for request in requests.into_iter().chain([on_wire("GET", "connection: close\r\n", "")]) {
            writer.write_all(request.as_bytes()).await?;
        }
        Ok(())
    };
    tokio::try_join!(write, reader.read_to_string(&mut received)).expect("the gateway to last");
    received
}
