//! The endpoint on standard input and output, for one client of either era.
//!
//! Each line becomes a request to the same code that serves HTTP.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, header};
use http_body_util::BodyExt;
use tokio::io::BufReader;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use super::Front;
use super::connection::Connection;
use crate::call::{Body, Caller, Failure, Line, PIPE_BUFFER, Upload, read_line, write_lines};
use crate::protocol::sse::{Event, Events};
use crate::protocol::{
    Json, Message, Method, Notification, Object, Response, Rope, Version, headers, meta, method, scanner,
};
use crate::upstream::Backoff;

/// Requests whose answers have not been written, unless `caps.requests` allows more.
const MOST_WAITING: usize = 1000;

#[derive(Clone)]
struct Bridge {
    front: Arc<Front>,
    connection: Arc<Connection>,
    path: http::Uri,
    session: Option<HeaderValue>,
    out: mpsc::Sender<Rope>,
    input_ended: CancellationToken,
}

impl Front {
    /// Returns when input has ended and every request on it has been answered.
    pub async fn serve_stdio(self: Arc<Self>, caller: Caller, view: &str) {
        let (limit, (out, lines)) = (self.router().config.caps.request_bytes.0, mpsc::channel(64));
        let path = format!("/mcp/{view}").parse().unwrap_or_default();
        let bridge = Bridge {
            front: self,
            connection: Connection::local(caller),
            path,
            session: None,
            out,
            input_ended: CancellationToken::new(),
        };
        let _ = tokio::join!(bridge.read(limit), write_lines(tokio::io::stdout(), lines));
    }
}

impl Bridge {
    async fn read(mut self, limit: usize) {
        let most_waiting = self.front.router().config.caps.requests.max(MOST_WAITING);
        let mut input = BufReader::with_capacity(PIPE_BUFFER, tokio::io::stdin());
        let (mut calls, mut streams, mut running) =
            (JoinSet::new(), JoinSet::new(), HashMap::<Json, AbortHandle>::new());
        while let Some(Line { bytes, is_cut }) = read_line(&mut input, limit).await {
            let line = Bytes::from(bytes);
            while calls.try_join_next().is_some() || streams.try_join_next().is_some() {}
            if running.len() > 2 * (calls.len() + streams.len()) {
                running.retain(|_, task| !task.is_finished());
            }
            // Even refusals pile up while the client reads nothing, so it is not heard until it does.
            if calls.len() + streams.len() > most_waiting {
                let _ = self.out.reserve().await;
            }
            if is_cut {
                while read_line(&mut input, limit).await.is_some_and(|rest| rest.is_cut) {}
                let failure = Failure::too_large(limit);
                let _ = self
                    .out
                    .send(Response { id: scanner::find_id(&line), outcome: Err(*failure.error) }.encode())
                    .await;
                continue;
            }
            match Message::parse(line.clone()) {
                _ if line.trim_ascii().is_empty() => {}
                Ok(Message::Request(request)) if request.meta.has(meta::VERSION) => {
                    let mut sent = HeaderMap::new();
                    let mirrored = [
                        (&headers::VERSION, request.meta.string(meta::VERSION)),
                        (&headers::METHOD, Some(request.method.as_str().into())),
                        (&headers::NAME, request.name()),
                    ];
                    sent.extend(
                        mirrored.into_iter().filter_map(|(name, text)| Some((name.clone(), headers::encode(&text?)))),
                    );
                    sent.entry(&headers::VERSION).or_insert(HeaderValue::from_static(Version::STATELESS.as_str()));
                    let (bridge, id) = (self.clone(), request.id.clone());
                    let task = match request.method {
                        Method::Listen => streams.spawn(bridge.listen(sent, line, id)),
                        _ => calls.spawn(bridge.exchange(sent, Some(line), Some(id))),
                    };
                    running.insert(request.id, task);
                }
                // Later lines need the session, so this one is not run beside them.
                Ok(Message::Request(request)) if request.method == Method::Initialize => {
                    self.session = None;
                    let response = self.request(HeaderMap::new(), Some(line)).await;
                    self.session = response.headers().get(&headers::SESSION).cloned();
                    self.relay(response, Some(request.id)).await;
                }
                Ok(Message::Notification(told)) if told.method == method::INITIALIZED && self.session.is_some() => {
                    let (response, bridge) = (self.request(HeaderMap::new(), None).await, self.clone());
                    streams.spawn(bridge.keep_streaming(response));
                }
                Ok(Message::Notification(told))
                    if let Some(task) = told.params.get("requestId").and_then(|id| running.get(id)) =>
                {
                    task.abort()
                }
                message => {
                    let id = if let Ok(Message::Request(request)) = message { Some(request.id) } else { None };
                    calls.spawn(self.clone().exchange(HeaderMap::new(), Some(line), id));
                }
            }
        }
        self.input_ended.cancel();
        streams.shutdown().await;
        while calls.join_next().await.is_some() {}
    }

    async fn exchange(self, sent: HeaderMap, line: Option<Bytes>, id: Option<Json>) {
        self.relay(self.request(sent, line).await, id).await;
    }

    /// Here the end of a stream cannot be seen, so it has to be said.
    async fn listen(self, sent: HeaderMap, line: Bytes, id: Json) {
        let response = self.request(sent, Some(line)).await;
        let is_accepted = headers::has_media_type(response.headers(), headers::EVENT_STREAM);
        self.relay(response, Some(id.clone())).await;
        if is_accepted {
            let _ =
                self.out.send(Notification::new(method::CANCELLED, Object::new().with("requestId", id)).encode()).await;
        }
    }

    /// Opens the session's stream again whenever it ends, as a client on HTTP would.
    async fn keep_streaming(self, mut response: http::Response<Body>) {
        let mut backoff = Backoff::up_to(Duration::from_secs(10));
        while response.status().is_success() {
            self.relay(response, None).await;
            backoff.wait().await;
            response = self.request(HeaderMap::new(), None).await;
        }
    }

    /// Posts `line`, or without one opens the session's stream.
    async fn request(&self, mut sent: HeaderMap, line: Option<Bytes>) -> http::Response<Body> {
        sent.insert(header::HOST, HeaderValue::from_static("localhost"));
        sent.insert(header::CONTENT_TYPE, HeaderValue::from_static(headers::JSON));
        sent.extend(self.session.clone().map(|session| (headers::SESSION.clone(), session)));
        let (mut parts, ()) = http::Request::new(()).into_parts();
        (parts.method, parts.uri, parts.headers) =
            (if line.is_some() { http::Method::POST } else { http::Method::GET }, self.path.clone(), sent);
        self.front
            .clone()
            .respond(self.connection.clone(), parts, |_| Ok(Upload::whole(line.unwrap_or_default())))
            .await
    }

    async fn relay(&self, response: http::Response<Body>, id: Option<Json>) {
        let (parts, body) = response.into_parts();
        if headers::has_media_type(&parts.headers, headers::EVENT_STREAM) {
            return self.relay_events(body).await;
        }
        let whole = body.collect().await.map(|whole| whole.to_bytes()).unwrap_or_default();
        // Here there is no HTTP status to carry a refusal that was made before the id was read.
        let message = match (!parts.status.is_success()).then(|| Message::parse(whole.clone())) {
            Some(Ok(Message::Response(refusal))) => Response { id: refusal.id.or(id), ..refusal }.encode(),
            _ => whole.into(),
        };
        if !message.is_empty() {
            let _ = self.out.send(message).await;
        }
    }

    async fn relay_events(&self, mut body: Body) {
        let (mut events, mut questions) = (Events::default(), Vec::new());
        loop {
            let chunk = tokio::select! {
                frame = body.frame() => frame.and_then(|frame| frame.ok()?.into_data().ok()),
                // No answer can come any more, and the call would keep the process waiting for one.
                () = self.input_ended.cancelled(), if !questions.is_empty() => {
                    let refusal = Response { id: questions.pop(), outcome: Err(*Failure::cancelled().error) };
                    self.request(HeaderMap::new(), Some(refusal.encode().into_bytes())).await;
                    continue;
                }
            };
            let Some(chunk) = chunk else { return };
            for Event { data, .. } in events.feed(chunk).into_iter().filter(Event::is_message) {
                if let Ok(Message::Request(question)) = Message::parse(data.clone()) {
                    questions.push(question.id.detached());
                }
                let _ = self.out.send(data.into()).await;
            }
        }
    }
}
