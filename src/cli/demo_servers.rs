//! The three small stateless MCP servers behind `portico demo`.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::call::{Body, Failure, Reply, Sink, Unread, Upload};
use crate::front::{Answer, Served, Work, plain_response, validate};
use crate::protocol::envelope::Payload;
use crate::protocol::{Json, Message, Method, Notification, Request, Response, RpcError, Version, code, meta, method};

/// Server, name, description, and each parameter with its type.
type Tool = (&'static str, &'static str, &'static str, &'static [(&'static str, &'static str)]);

const TOOLS: [Tool; 7] = [
    ("math", "add", "Adds two numbers.", &[("a", "number"), ("b", "number")]),
    ("math", "divide", "Divides a by b.", &[("a", "number"), ("b", "number")]),
    ("text", "reverse", "Writes a text backwards.", &[("text", "string")]),
    ("text", "count_words", "Counts the words in a text.", &[("text", "string")]),
    ("text", "delete_vowels", "Removes the vowels from a text.", &[("text", "string")]),
    ("clock", "now", "Tells the time in UTC.", &[]),
    ("clock", "countdown", "Waits for some seconds, at most 60, and reports progress.", &[("seconds", "integer")]),
];

pub async fn serve(listener: TcpListener) {
    while let Ok((tcp, _)) = listener.accept().await {
        let _ = tcp.set_nodelay(true);
        let service = service_fn(|request| handle(request).map(Ok::<_, Infallible>));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(tcp), service));
    }
}

fn answer(id: Option<Json>, reply: Reply) -> Answer {
    let failure = reply.as_ref().err().cloned();
    Answer {
        body: Response { id, outcome: reply.map_err(|failure| *failure.error) }.encode(),
        failure,
        is_ending: false,
    }
}

async fn handle(request: http::Request<Incoming>) -> http::Response<Body> {
    let (parts, body) = request.into_parts();
    let read = async {
        match Payload::parse(Upload::new(Unread::new(body, parts.version), 1 << 20)?.collect(|_| Ok(())).await?) {
            Ok(Payload::One(Message::Request(request))) => validate(&request, &parts.headers).map(|()| request),
            _ => Err(Failure::malformed(RpcError::new(code::INVALID_REQUEST, "Expected one request"))),
        }
    };
    plain_response(match read.await {
        Ok(request) => {
            let (server, (sink, reader)) = (parts.uri.path().trim_matches('/').to_owned(), Sink::channel());
            let work = async move { answer(Some(request.id.clone()), result(&server, &request, &sink).await) };
            Work::new(work, reader, false).serve().await
        }
        Err(failure) => Served::Answer(answer(None, Err(failure))),
    })
}

async fn result(server: &str, request: &Request, sink: &Sink) -> Reply {
    let mut tools = TOOLS.into_iter().filter(|tool| tool.0 == server);
    let result = match request.method {
        Method::Discover => {
            json!({"supportedVersions": [Version::STATELESS], "capabilities": {"tools": {}}, "ttlMs": 60_000, "cacheScope": "public"})
        }
        Method::ListTools => {
            let define = |(_, name, description, parameters): Tool| {
                let properties: Value = parameters.iter().map(|(name, kind)| (*name, json!({"type": kind}))).collect();
                let required: Vec<_> = parameters.iter().map(|(name, _)| name).collect();
                json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties, "required": required}})
            };
            json!({"tools": tools.map(define).collect::<Vec<_>>(), "ttlMs": 60_000, "cacheScope": "public"})
        }
        Method::CallTool => {
            let name = request.name().unwrap_or_default();
            tools.find(|tool| name == tool.1).ok_or_else(|| Failure::unknown("tool", &name))?;
            let outcome = call(&name, request, sink).await;
            json!({"isError": outcome.is_err(), "content": [{"type": "text", "text": outcome.unwrap_or_else(|cause| cause)}]})
        }
        _ => return Err(Failure::unknown_method(request.method.as_str())),
    };
    Ok(Json::of(&result).object().unwrap_or_default().with("resultType", meta::COMPLETE))
}

async fn call(name: &str, request: &Request, sink: &Sink) -> Result<String, String> {
    let arguments = request.params.object("arguments").unwrap_or_default();
    let number = |key| arguments.decode::<f64>(key).ok_or(format!("`{key}` must be a number"));
    let text = || arguments.string("text").ok_or("`text` must be a string");
    Ok(match name {
        "add" => (number("a")? + number("b")?).to_string(),
        "divide" if number("b")? == 0.0 => return Err("Cannot divide by zero".into()),
        "divide" => (number("a")? / number("b")?).to_string(),
        "reverse" => text()?.chars().rev().collect(),
        "count_words" => text()?.split_whitespace().count().to_string(),
        "delete_vowels" => text()?.replace(|letter| "aeiouAEIOU".contains(letter), ""),
        "now" => humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        _ => {
            let total = number("seconds")?.clamp(0.0, 60.0) as u32;
            for progress in 1..=total {
                tokio::time::sleep(Duration::from_secs(1)).await;
                if let Some(token) = request.meta.get(meta::PROGRESS_TOKEN) {
                    let params = Json::of(&json!({"progress": progress, "total": total})).object().unwrap_or_default();
                    sink.notify(Notification::new(method::PROGRESS, params.with(meta::PROGRESS_TOKEN, token.clone())))
                        .await;
                }
            }
            format!("Waited {total} s")
        }
    })
}
