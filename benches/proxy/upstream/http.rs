//! Every service on one port, at `/KIND/N`.
//!
//! The kinds are `stateless`, `session`, `huge-json`, `huge-sse` and `varied`. `/change/N` changes a varied one's list.
//! Under `/events`, calls are answered with event streams. `/v1/traces` counts spans.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::stream;
use http::{HeaderValue, Method, Request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpSocket;

use super::message::Message;
use super::reply::{self, Reply};
use super::server::{Answer, Server, error};
use super::{changing, huge};
use crate::tools::SERVICES;
use crate::{Result, varied};

/// One id serves for every session, since none has any state.
const SESSION: &str = "0b9f6a52-3c1e-4d87-9a40-5e2d7c81f6b3";

/// This one port stands for a thousand servers, which a gateway that starts connects to at once.
const BACKLOG: u32 = 4096;

static SPANS: AtomicUsize = AtomicUsize::new(0);
static SERVERS: LazyLock<[Server; SERVICES.len()]> = LazyLock::new(|| SERVICES.map(Server::new));

/// Prints the port, then serves until it is killed.
#[tokio::main(flavor = "current_thread")]
pub async fn serve() -> Result {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(BACKLOG)?;
    println!("{}", listener.local_addr()?.port());
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(respond)));
    }
}

async fn respond(request: Request<Incoming>) -> hyper::Result<Reply> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let message = Message(&body);
    let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let in_events = head.uri.path().strip_prefix("/events");
    let (kind, index) = in_events.unwrap_or(head.uri.path()).rsplit_once('/').unwrap_or_default();
    let (index, method, name) = (index.parse().unwrap_or(usize::MAX), header("mcp-method"), header("mcp-name"));

    let frame = |answer: Answer| match in_events {
        Some(_) if answer.status == 200 && message.method() == "tools/call" => {
            reply::streamed(reply::EVENTS, stream::iter([reply::event(&answer.body).into()]))
        }
        _ => reply::json(answer),
    };

    Ok(match (kind, SERVERS.get(index)) {
        ("/v1", _) => {
            let spans = memchr::memmem::find_iter(&body, b"\"spanId\"").count();
            reply::json(Answer { status: 200, body: (SPANS.fetch_add(spans, Relaxed) + spans).to_string() })
        }
        _ if head.method != Method::POST => reply::json(error(405, "null", -32000, "Method not allowed")),
        ("/stateless", Some(server)) => frame(server.stateless(&message, method, name)),
        ("/session", Some(server)) if message.method() == "initialize" || header("mcp-session-id") == SESSION => {
            let mut response = frame(server.session(&message));
            response.headers_mut().insert("mcp-session-id", HeaderValue::from_static(SESSION));
            response
        }
        ("/session", Some(_)) => reply::json(error(400, "null", -32000, "Bad Request: No valid session ID provided")),
        ("/huge-json", Some(server)) => huge::inflate(server.stateless(&message, method, name), reply::JSON),
        ("/huge-sse", Some(server)) => huge::inflate(server.stateless(&message, method, name), reply::EVENTS),
        ("/varied", _) if index < varied::SERVICES => changing::respond(index, &message, method, name),
        ("/change", _) if index < varied::SERVICES => changing::change(index),
        _ => reply::json(error(404, "null", -32000, "Not found")),
    })
}
