//! An upstream that records what reaches it, and can be made to do anything.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::{Mutex, MutexGuard};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::{Value, behaviour, json};

pub type Answer = Response<BoxBody<Bytes, Infallible>>;
type Hook = Arc<dyn Fn(&Seen) -> Option<Answer> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    /// 2026-07-28, refusing a body that disagrees with the headers.
    Strict,
    /// 2026-07-28, running whatever the body says.
    Lax,
    Session,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub verb: http::Method,
    pub path: String,
    pub headers: HeaderMap,
    pub raw: Bytes,
    pub json: Value,
}

impl Seen {
    pub fn method(&self) -> &str {
        self.json["method"].as_str().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn is_call(&self) -> bool {
        self.method() == "tools/call" && !self.header("mcp-name").starts_with("portico-probe")
    }

    pub fn calls(&self, name: &str) -> bool {
        self.is_call() && self.json["params"]["name"] == name
    }
}

/// The writing end of a streamed response.
#[derive(Clone)]
pub struct Tap(pub mpsc::UnboundedSender<Bytes>);

impl Tap {
    pub fn raw(&self, text: impl Into<Bytes>) {
        let _ = self.0.send(text.into());
    }

    pub fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.raw(format!("event: message\ndata: {message}\n\n"));
    }
}

pub struct State {
    pub era: Era,
    pub tools: Vec<Value>,
    pub prompts: Vec<Value>,
    pub resources: Vec<Value>,
    pub templates: Vec<Value>,
    pub page_size: usize,
    pub hints: (u64, &'static str),
    pub greeting: Value,
    pub seen: Vec<Seen>,
    /// The start of each chunk of every request body, as it arrives.
    pub arriving: Vec<u8>,
    pub connections: usize,
    /// How long a call to a tool waits before its body is read, going by `Mcp-Name`.
    pub delays: Vec<(&'static str, Duration)>,
    /// Requests with these verbs get no response at all.
    pub unanswered: Vec<http::Method>,
    /// Each of them holds a clone until the gateway gives up on it.
    pub waiting: Arc<()>,
    pub sessions: Vec<String>,
    /// Open streams, with the request that opened each.
    pub streams: Vec<(Seen, Tap)>,
    hook: Option<Hook>,
}

pub struct Mock {
    pub url: String,
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    server: Option<AbortOnDropHandle<()>>,
}

pub fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

pub fn json_response(status: u16, body: impl ToString) -> Answer {
    let response = Response::builder().status(status).header("content-type", "application/json");
    response.body(Full::from(body.to_string()).boxed()).unwrap()
}

pub fn answer(to: &Seen, result: Value) -> Answer {
    json_response(200, json!({"jsonrpc": "2.0", "id": to.json["id"], "result": result}))
}

/// Answers with an event stream that stays open until the gateway leaves it.
pub fn silence() -> Answer {
    let (tap, response) = events();
    tokio::spawn(async move { tap.0.closed().await });
    response
}

pub fn events() -> (Tap, Answer) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let frames = futures_util::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|chunk| chunk.map(|chunk| Ok(Frame::data(chunk))))
    });
    (
        Tap(sender),
        Response::builder().header("content-type", "text/event-stream").body(StreamBody::new(frames).boxed()).unwrap(),
    )
}

impl Mock {
    pub async fn start(era: Era, tools: &[&str]) -> Self {
        Self::start_with(era, tools, None).await
    }

    pub async fn start_with(era: Era, tools: &[&str], tls: Option<TlsAcceptor>) -> Self {
        let changing = json!({"listChanged": true, "subscribe": true});
        let state = State {
            era,
            tools: tools.iter().map(|name| tool(name)).collect(),
            prompts: Vec::new(),
            resources: Vec::new(),
            templates: Vec::new(),
            page_size: usize::MAX / 2,
            hints: (0, "private"),
            greeting: json!({"capabilities": {"tools": changing, "prompts": changing, "resources": changing, "logging": {}, "completions": {}}}),
            seen: Vec::new(),
            arriving: Vec::new(),
            connections: 0,
            delays: Vec::new(),
            unanswered: Vec::new(),
            waiting: Arc::default(),
            sessions: Vec::new(),
            streams: Vec::new(),
            hook: None,
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, state) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(state)));
        let url = format!("{}://{address}/mcp", if tls.is_some() { "https" } else { "http" });
        Self {
            url,
            address,
            server: Some(AbortOnDropHandle::new(tokio::spawn(accept(listener, tls, state.clone())))),
            state,
        }
    }

    /// This upstream's table in the configuration. More settings can follow it.
    pub fn table(&self, name: &str) -> String {
        format!("\n[upstreams.{name}]\nurl = '{}'\n", self.url)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Answers in place of the usual behaviour, whenever `hook` returns something.
    pub fn intercept(&self, hook: impl Fn(&Seen) -> Option<Answer> + Send + Sync + 'static) {
        self.state().hook = Some(Arc::new(hook));
    }

    pub fn seen(&self, method: &str) -> Vec<Seen> {
        self.state().seen.iter().filter(|seen| seen.method() == method).cloned().collect()
    }

    /// The calls that arrived whole, without the gateway's probes.
    pub fn calls(&self) -> Vec<Seen> {
        self.state().seen.iter().filter(|seen| seen.is_call()).cloned().collect()
    }

    /// The open streams whose request fits.
    pub fn streams(&self, fits: impl Fn(&Seen) -> bool) -> Vec<Tap> {
        self.state()
            .streams
            .iter()
            .filter(|(seen, tap)| !tap.0.is_closed() && fits(seen))
            .map(|(_, tap)| tap.clone())
            .collect()
    }

    /// Sends a notification on every stream that carries such.
    pub fn announce(&self, method: &str, params: Value) {
        let is_for = |seen: &Seen| {
            let uris = seen.json["params"]["notifications"]["resourceSubscriptions"].as_array();
            seen.verb == "GET"
                || (seen.method() == "subscriptions/listen"
                    && uris.map_or(params["uri"].is_null(), |uris| uris.contains(&params["uri"])))
        };
        self.streams(is_for).iter().for_each(|tap| tap.send(json!({"method": method, "params": params})));
    }

    pub fn add_tool(&self, name: &str) {
        self.state().tools.push(tool(name));
        self.announce("notifications/tools/list_changed", json!({}));
    }

    /// Closes the port and every connection.
    pub async fn kill(&mut self) {
        let server = self.server.take().unwrap();
        server.abort();
        let _ = server.await;
    }

    pub async fn revive(&mut self) {
        let listener = TcpListener::bind(self.address).await.unwrap();
        self.server = Some(AbortOnDropHandle::new(tokio::spawn(accept(listener, None, self.state.clone()))));
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((tcp, _)) = listener.accept().await {
        tcp.set_nodelay(true).unwrap();
        state.lock().connections += 1;
        let (state, tls) = (state.clone(), tls.clone());
        connections.spawn(async move {
            let service = service_fn(|request| handle(request, state.clone()));
            match tls {
                Some(tls) => http1::Builder::new()
                    .serve_connection(TokioIo::new(tls.accept(tcp).await.ok()?), service)
                    .await
                    .ok(),
                None => http1::Builder::new().serve_connection(TokioIo::new(tcp), service).await.ok(),
            }
        });
    }
}

async fn handle(request: http::Request<Incoming>, state: Arc<Mutex<State>>) -> Result<Answer, hyper::Error> {
    let ((parts, mut body), mut raw) = (request.into_parts(), Vec::new());
    let is_named = |(name, _): &&(&str, _)| parts.headers.get("mcp-name").is_some_and(|sent| sent == name);
    let delay = state.lock().delays.iter().find(is_named).map(|(_, delay)| *delay);
    if let Some(delay) = delay {
        tokio::time::sleep(delay).await;
    }
    while let Some(frame) = body.frame().await {
        let chunk = frame?.into_data().unwrap_or_default();
        state.lock().arriving.extend(chunk.iter().take(1024));
        raw.extend_from_slice(&chunk);
    }
    let json = serde_json::from_slice(&raw).unwrap_or_default();
    let seen = Seen { verb: parts.method, path: parts.uri.to_string(), headers: parts.headers, raw: raw.into(), json };
    state.lock().seen.push(seen.clone());
    if state.lock().unanswered.contains(&seen.verb) {
        let _waiting = state.lock().waiting.clone();
        return std::future::pending().await;
    }
    let mut state = state.lock();
    Ok(state.hook.clone().and_then(|hook| hook(&seen)).unwrap_or_else(|| behaviour::respond(&mut state, &seen)))
}
