//! Every service at `/KIND/N`, on a plain port and a TLS one.
//!
//! The kinds are `stateless`, `tasks`, `session`, `legacy` and `varied`. `/change/N` changes a
//! varied one's list. Under `/events`, calls are answered with event streams. `/v1/traces` counts spans.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use futures_util::stream;
use http::{HeaderValue, Method, Request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use super::message::Message;
use super::reply::{self, Reply};
use super::server::{Answer, Server, error};
use super::{changing, huge, streams};
use crate::request::TASKS;
use crate::tools::{self, PROGRESS_TOOL, QUESTION_TOOL, SERVICES};
use crate::{Result, varied};

/// One id serves for every session, since none has any state.
const SESSION: &str = "0b9f6a52-3c1e-4d87-9a40-5e2d7c81f6b3";

/// This one port stands for a thousand servers, which a gateway that starts connects to at once.
const BACKLOG: u32 = 4096;

static SPANS: AtomicUsize = AtomicUsize::new(0);
static SERVERS: LazyLock<[Server; SERVICES.len()]> = LazyLock::new(|| SERVICES.map(Server::new));
/// Only these offer tasks, since Portico has to look into every reply of an upstream that does.
static TASK_SERVERS: LazyLock<[Server; SERVICES.len()]> = LazyLock::new(|| {
    SERVICES
        .map(|service| Server::offering(service, &tools::definitions(service), json!({ "extensions": { TASKS: {} } })))
});

/// Prints the two ports, then serves until it is killed. `folder` has the certificate.
#[tokio::main(flavor = "current_thread")]
pub async fn serve(folder: &Path) -> Result {
    let (chain, key) = (
        CertificateDer::from_pem_file(folder.join("cert.pem"))?,
        PrivateKeyDer::from_pem_file(folder.join("key.pem"))?,
    );
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![chain], key)?;
    let (plain, secure) = (listen()?, listen()?);
    println!("{} {}", plain.local_addr()?.port(), secure.local_addr()?.port());
    tokio::try_join!(accept(plain, None), accept(secure, Some(Arc::new(config).into()))).map(drop)
}

fn listen() -> Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    Ok(socket.listen(BACKLOG)?)
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>) -> Result {
    loop {
        let ((stream, _), tls) = (listener.accept().await?, tls.clone());
        stream.set_nodelay(true)?;
        tokio::spawn(async move {
            let stream = match tls {
                Some(tls) => Either::Left(tls.accept(stream).await.ok()?),
                None => Either::Right(stream),
            };
            http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(respond)).await.ok()
        });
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
        // The event before the result has an id, which makes a session's stream resumable.
        Some(_) if huge::is_wanted(&message) => {
            let events = format!("id: 1\ndata:\n\n{}", reply::event(&answer.body));
            reply::streamed(reply::EVENTS, stream::iter(huge::inflate(&events)))
        }
        None if huge::is_wanted(&message) => reply::streamed(reply::JSON, stream::iter(huge::inflate(&answer.body))),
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
        ("/legacy", _) if head.method == Method::GET => streams::open_legacy(index),
        _ if head.method != Method::POST => reply::json(error(405, "null", -32000, "Method not allowed")),
        ("/posted", Some(server)) => {
            streams::answer_on_legacy(head.uri.query().unwrap_or_default(), server.session(&message))
        }
        ("/legacy", _) => reply::json(error(405, "null", -32000, "Method not allowed")),
        ("/stateless", Some(server)) if name == PROGRESS_TOOL => {
            streams::with_progress(&message, server.stateless(&message, method, name))
        }
        ("/tasks", Some(_)) => frame(TASK_SERVERS[index].stateless(&message, method, name)),
        ("/session", Some(_)) if message.method().is_empty() && message.has_answer() => streams::take_answer(&message),
        ("/session", Some(server)) if message.calls(QUESTION_TOOL) => {
            let call = body.clone();
            streams::ask(move || server.session(&Message(&call)))
        }
        ("/stateless", Some(server)) => frame(server.stateless(&message, method, name)),
        ("/session", Some(server)) if message.method() == "initialize" || header("mcp-session-id") == SESSION => {
            let mut response = frame(server.session(&message));
            response.headers_mut().insert("mcp-session-id", HeaderValue::from_static(SESSION));
            response
        }
        ("/session", Some(_)) => reply::json(error(400, "null", -32000, "Bad Request: No valid session ID provided")),
        ("/varied", _) if index < varied::SERVICES => changing::respond(index, &message, method, name),
        ("/change", _) if index < varied::SERVICES => changing::change(index),
        _ => reply::json(error(404, "null", -32000, "Not found")),
    })
}
