//! A conversation that many requests share: a session over HTTP, or a child process.

mod exchange;
mod legacy_sse;
mod process;
mod stderr;
mod stdio;
mod streamable;
mod waiters;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

pub use exchange::Exchange;
use legacy_sse::LegacySse;
use streamable::Streamable;
use waiters::Waiters;

use super::Context;
use super::credentials::Credential;
use super::http::Http;
use crate::call::{Failure, Kind, SessionId};
use crate::config::Roots;
use crate::fleet::{SessionEvent, SessionNotice, Topic};
use crate::protocol::{
    Json, ListKind, Message, Method, Notification, Object, Request, Response, RpcError, Version, capabilities, code,
    meta, method,
};

/// Messages that wait for one request. When it is nearly full, notifications are dropped so that the answer fits.
const INBOX: usize = 1024;
const KEPT_FREE: usize = 64;
const CHANGES: usize = 64;

/// How to reach a peer.
#[derive(Clone)]
pub enum Route {
    Streamable(Arc<Http>),
    LegacySse(Arc<Http>),
    Stdio,
}

enum Wire {
    Streamable(Streamable),
    LegacySse(LegacySse),
    Stdio(stdio::Input),
}

pub struct Peer {
    pub context: Arc<Context>,
    wire: Wire,
    /// The latest call's, for what is sent between calls.
    credential: ArcSwap<Credential>,
    /// What the server was told that the client can do.
    pub capabilities: Json,
    /// The client session that this peer serves alone, if there is one.
    owner: Option<SessionId>,
    next_id: AtomicU64,
    waiting: Mutex<Waiters>,
    /// A request for roots that came between calls, and waits for the next.
    held: Mutex<Option<Request>>,
    /// List changes and resource updates.
    pub changes: broadcast::Sender<Notification>,
    pub closed: CancellationToken,
    cause: OnceLock<String>,
}

impl Peer {
    /// The peer lives until `closed` is cancelled.
    pub async fn connect(
        context: &Arc<Context>,
        route: &Route,
        credential: &Arc<Credential>,
        (capabilities, owner): (Json, Option<SessionId>),
        closed: CancellationToken,
    ) -> Result<Arc<Self>, Failure> {
        let make = |wire| {
            Arc::new(Self {
                context: context.clone(),
                wire,
                credential: ArcSwap::new(credential.clone()),
                capabilities,
                owner,
                next_id: AtomicU64::new(1),
                waiting: Mutex::default(),
                held: Mutex::default(),
                changes: broadcast::Sender::new(CHANGES),
                closed,
                cause: OnceLock::new(),
            })
        };
        match route {
            Route::Streamable(http) => Ok(streamable::connect(http, make)),
            Route::LegacySse(http) => legacy_sse::connect(context, http, credential, make).await,
            Route::Stdio => stdio::connect(context, make),
        }
    }

    pub fn use_credential(&self, credential: &Arc<Credential>) {
        if !Arc::ptr_eq(&self.credential.load(), credential) {
            self.credential.store(credential.clone());
        }
    }

    /// Completes the handshake that `initialize` began.
    pub async fn confirm(self: &Arc<Self>, version: Version) -> Result<(), Failure> {
        if let Wire::Streamable(wire) = &self.wire {
            wire.set_version(version);
        }
        self.send(&Message::Notification(Notification::new(method::INITIALIZED, Object::new()))).await?;
        if matches!(self.wire, Wire::Streamable(_)) {
            streamable::open_standing_stream(self).await;
        }
        Ok(())
    }

    /// Sends a message that gets no answer of its own.
    pub async fn send(&self, message: &Message) -> Result<(), Failure> {
        match &self.wire {
            Wire::Streamable(wire) => {
                wire.post(self, message.encode(), None).await.map(|reply| reply.into_body().finish())
            }
            Wire::LegacySse(wire) => wire.post(self, message.encode()).await,
            Wire::Stdio(input) => input.send(message.encode()).await.map_err(|_| self.failure(Kind::Unreachable)),
        }
    }

    fn send_in_background(self: &Arc<Self>, message: Message) {
        let peer = self.clone();
        tokio::spawn(async move { peer.context.promptly(peer.send(&message)).await });
    }

    pub async fn answer(&self, id: Json, outcome: Result<Object, RpcError>) -> Result<(), Failure> {
        let sent = self.context.promptly(self.send(&Message::Response(Response { id: Some(id), outcome }))).await;
        // Whatever became of the answer, the request that asked for it is running and must not be sent again.
        sent.map_err(|failure| Failure { kind: Kind::Broken, ..failure })
    }

    pub fn is_busy(&self) -> bool {
        !self.waiting.lock().is_empty() || self.changes.receiver_count() > 0
    }

    /// Whether `failure` says that the server no longer knows this session, and so did not run the request.
    pub async fn was_forgotten(self: &Arc<Self>, failure: &Failure) -> bool {
        let may_say_so = |failure: &Failure| {
            failure.code() != code::METHOD_NOT_FOUND
                && match failure.kind {
                    Kind::Refused(404 | 400) => true,
                    Kind::Malformed => failure.error.message.to_lowercase().contains("session"),
                    _ => false,
                }
        };
        // A 400 may as well be a tool's own complaint, so a ping has to meet the same.
        let ping = async || Box::pin(self.context.promptly(self.ask(Request::new(Method::Ping, Object::new())))).await;
        matches!(&self.wire, Wire::Streamable(wire) if wire.has_session())
            && may_say_so(failure)
            && (failure.kind == Kind::Refused(404) || ping().await.is_err_and(|failure| may_say_so(&failure)))
    }

    /// The wire is gone: every waiting request fails with `cause`.
    fn end(&self, cause: String) {
        let _ = self.cause.set(cause);
        self.closed.cancel();
        self.waiting.lock().clear();
    }

    pub fn failure(&self, kind: Kind) -> Failure {
        self.context.fail(kind, self.cause.get().map_or("ended the session", String::as_str))
    }

    /// Takes a message from the server. `stream` is the request on whose response it came, if any.
    async fn receive(self: &Arc<Self>, message: Message, stream: Option<u64>) {
        let (target, own_stream) = match &message {
            // An error about a request that could not be read names none.
            Message::Response(Response { id: None, outcome: Err(_) }) => (self.waiting.lock().only(), false),
            Message::Response(response) => (response.id.as_ref().and_then(number), false),
            Message::Request(request) => match self.question_for(request, stream) {
                Ok(target) => {
                    self.waiting.lock().note_question(target, &request.id);
                    (Some(target), stream.is_some())
                }
                Err(_) if self.hold(request) => return,
                Err(outcome) => return drop(self.answer(request.id.clone(), outcome).await),
            },
            Message::Notification(notification) => match self.notification_for(notification, stream) {
                Some(target) => (Some(target), stream == Some(target)),
                None => return self.spread(notification).await,
            },
        };
        let Some((id, inbox)) = target.and_then(|id| Some((id, self.waiting.lock().inbox(id)?))) else { return };
        if matches!(&message, Message::Notification(told) if told.method == method::CANCELLED) {
            // Under one lock, so that whoever finds either the message or the signal finds the other too.
            let mut waiting = self.waiting.lock();
            let _ = inbox.try_send(message);
            return waiting.withdrawals(id).notify_one();
        }
        // A request's own stream can wait for its reader. A shared one must not.
        if own_stream {
            let _ = inbox.send(message).await;
        } else if inbox.capacity() > KEPT_FREE || matches!(message, Message::Response(_)) {
            let _ = inbox.try_send(message);
        } else if let Message::Request(request) = message {
            let _ = self.answer(request.id, Err(RpcError::new(code::INTERNAL, "The client is not keeping up"))).await;
        }
    }

    /// The call that a question rides on, or else the gateway's own answer.
    fn question_for(&self, request: &Request, stream: Option<u64>) -> Result<u64, Result<Object, RpcError>> {
        match request.method {
            Method::Ping => return Err(Ok(Object::new())),
            Method::Elicit | Method::Sample | Method::ListRoots => {}
            _ => return Err(Err(*Failure::unknown_method(request.method.as_str()).error)),
        }
        let can_answer = capabilities::missing_for(&self.capabilities, &request.method, &request.params).is_none();
        let unanswerable = || {
            RpcError::new(
                code::INTERNAL,
                "The gateway cannot tell which client this is for: it passes on questions only during a call (see its `roots` setting)",
            )
        };
        stream
            .or_else(|| self.waiting.lock().for_question(self.context.settings.timeouts.call.0).filter(|_| can_answer))
            .ok_or_else(|| Err(unanswerable()))
    }

    fn hold(&self, request: &Request) -> bool {
        let may_wait = request.method == Method::ListRoots && self.context.settings.roots == Roots::Always;
        let mut held = self.held.lock();
        may_wait && held.is_none() && held.replace(request.clone()).is_none()
    }

    fn notification_for(&self, notification: &Notification, stream: Option<u64>) -> Option<u64> {
        let params = &notification.params;
        if let Some(subscription) = params.get("_meta").and_then(|tags| tags.at(&[meta::SUBSCRIPTION_ID])) {
            return number(&subscription);
        }
        match &*notification.method {
            method::PROGRESS => params.get(meta::PROGRESS_TOKEN).and_then(number),
            method::LOG | method::ELICITATION_COMPLETE => stream.or_else(|| self.waiting.lock().for_log()),
            // A session-era server withdraws a question this way, and a stateless one ends a subscription.
            method::CANCELLED => params.get("requestId").and_then(|id| self.waiting.lock().asker(id).or(number(id))),
            _ if is_change(notification) => None,
            _ => stream,
        }
    }

    /// Passes on a notification that belongs to no request.
    async fn spread(&self, notification: &Notification) {
        if is_change(notification) {
            // Listeners get a moment to keep up with a burst.
            for _ in (0..50).take_while(|_| self.changes.len() >= CHANGES / 2) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            let _ = self.changes.send(notification.clone());
        } else if let (Some(session), method::LOG | method::ELICITATION_COMPLETE) = (self.owner, &*notification.method)
        {
            let event = SessionEvent::Notified {
                upstream: self.context.name.to_string(),
                method: notification.method.to_string(),
                params: notification.params.clone().into(),
            };
            self.context.services.fleet.announce(Topic::Sessions, &SessionNotice { session, event }).await;
        }
    }
}

fn is_change(notification: &Notification) -> bool {
    notification.method == method::RESOURCE_UPDATED
        || ListKind::ALL.iter().any(|kind| notification.method == kind.changed())
}

/// One of the gateway's own ids, which some servers hand back as a string.
fn number(id: &Json) -> Option<u64> {
    id.text().trim_matches('"').parse().ok()
}
