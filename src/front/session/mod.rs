//! The front adapter: makes a session-era client look stateless.

mod progress;
mod questions;
mod rounds;
mod standing;
mod state;
mod table;
mod task;
mod token;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use http::StatusCode;

pub use standing::get_or_delete;
use state::{Opened, Session};
pub use table::Sessions;
use token::Claims;

use super::endpoint::Visit;
use super::refusal;
use super::reply::{self, Answer, Served, refuse, successful};
use super::work::Work;
use crate::call::{Call, Failure, Kind, Reply, Resource, Sink};
use crate::catalog::MAX_URI;
use crate::fleet::SessionEvent;
use crate::observe::{Record, Slot};
use crate::protocol::envelope::{Malformed, Payload};
use crate::protocol::{
    Json, Message, Method, Object, Request, Rope, Version, capabilities, code, headers, meta, method, shape,
};
use crate::route::{Listener, Topic};

/// A subscription is kept this long after `resources/subscribe`, for the `GET` stream to take it over.
const HANDOVER: Duration = Duration::from_secs(3);
/// What a followed URI takes beside its text, roughly.
const FOLLOWED_OVERHEAD: usize = 128;

/// A request within a session. A client that sent no session id gets one that lasts for the request.
struct Client {
    visit: Visit,
    session: Arc<Session>,
    opened: Arc<Opened>,
    version: Version,
}

pub async fn post(visit: Visit, payload: Payload, mut record: Record) -> Served {
    let id = match &payload {
        Payload::One(Message::Request(request)) if request.method == Method::Initialize => {
            return Box::pin(initialize(visit, request, record)).await;
        }
        Payload::One(Message::Request(request)) => Some(request.id.clone()),
        _ => None,
    };
    let client = match Client::new(visit, &mut record).await {
        Ok(client) => client,
        Err(failure) => return refuse(failure, id, record),
    };
    let may_be_long = matches!(payload, Payload::One(_)) && shape::keeps_content(client.version);
    let (sink, reader) = client.visit.sink(may_be_long);
    match payload {
        Payload::One(Message::Request(request)) => {
            Work::new(async move { client.answer(request, sink, record).await }, reader, true).serve().await
        }
        Payload::One(message) => {
            Box::pin(client.take(message, record)).await;
            Served::Response(reply::empty(StatusCode::ACCEPTED))
        }
        Payload::Batch(_) if !client.version.allows_batches() => {
            let message = format!("Protocol version {} has no batches", client.version.as_str());
            refuse(Failure::new(Kind::Malformed, code::INVALID_REQUEST, message), None, record)
        }
        Payload::Batch(messages) => match Work::new(client.batch(messages, sink, record), reader, true).serve().await {
            Served::Answer(answer) if answer.body.is_empty() => Served::Response(reply::empty(StatusCode::ACCEPTED)),
            served => served,
        },
    }
}

async fn initialize(visit: Visit, request: &Request, mut record: Record) -> Served {
    let (router, id) = (&visit.scope.router, Some(request.id.clone()));
    let claims = match visit
        .front
        .sessions
        .make_room(router.config.caps.sessions)
        .and_then(|()| Claims::from_initialize(&request.params))
    {
        Ok(claims) => claims,
        Err(failure) => return refuse(failure, id, record),
    };
    record.wait();
    let discovered = visit.scope.discover(&visit.origin).await;
    record.resume();
    let mut offered = discovered.object("capabilities").unwrap_or_default();
    capabilities::remove_tasks(&mut offered);
    let mut result = Object::new()
        .with("protocolVersion", claims.version.as_str())
        .with("capabilities", offered)
        .with("serverInfo", meta::PORTICO);
    result.put("instructions", discovered.get("instructions").cloned());

    let token = claims.seal(&router.hub.services.fleet.sealer(), &visit.origin.caller);
    let mut response = successful(Answer::new(id, Ok(result), &mut record), visit.accept);
    response.headers_mut().extend(token.parse().ok().map(|token| (headers::SESSION.clone(), token)));
    Served::Response(response)
}

impl Client {
    async fn new(mut visit: Visit, record: &mut Record) -> Result<Self, Failure> {
        let (sent, caller) = (&visit.origin.headers, &visit.origin.caller);
        let (id, session, opened) = match sent.get(&headers::SESSION).map(|token| token.to_str().unwrap_or_default()) {
            Some(token) => {
                let cap = visit.scope.router.config.caps.sessions;
                let (id, session, opened) = visit.front.open_session(token, caller, cap, record.started()).await?;
                (Some(id), session, opened)
            }
            None => (None, Arc::default(), Opened::new("", &caller.id, Claims::assumed())),
        };
        let version = sent
            .get(&headers::VERSION)
            .and_then(|value| Version::parse(value.as_bytes()))
            .unwrap_or(opened.claims.version);
        if let Some(details) = &mut record.details {
            details.client = opened.client_name.clone();
        }
        visit.origin.session = id;
        Ok(Self { visit, session, opened, version })
    }

    async fn publish(&self, event: SessionEvent) {
        if let Some(id) = self.visit.origin.session {
            self.visit.front.publish(id, event).await;
        }
    }

    /// Takes a message that gets no answer.
    async fn take(&self, message: Message, mut record: Record) {
        record.conclude(&Ok(Object::new()));
        match message {
            Message::Response(response) => {
                if let Some(id) = response.id {
                    self.publish(SessionEvent::Answer { id, outcome: response.outcome.map(Json::from) }).await;
                }
            }
            Message::Notification(notification) if notification.method == method::CANCELLED => {
                if let Some(id) = notification.params.get("requestId").cloned() {
                    self.publish(SessionEvent::Cancelled { id }).await;
                }
            }
            _ => {}
        }
    }

    async fn answer(&self, mut request: Request, sink: Sink, mut record: Record) -> Answer {
        let (id, method) = (request.id.clone(), request.method.clone());
        let (cancellation, level) = {
            let mut state = self.session.0.lock();
            (state.cancellation(&id), state.level)
        };
        self.opened.stamp(&mut request.meta, level);
        let reply = tokio::select! {
            biased;
            reply = self.serve(request, sink.clone(), &mut record) => reply,
            Ok(()) = cancellation => return Answer::default(),
        };
        let mut answer = Answer::after(&sink, id, to_session_era(reply, &method, self.version), &mut record);
        // To this client a 404 would mean that its session has ended, and a 400 would hide the error.
        answer
            .failure
            .take_if(|failure| matches!(refusal::status(failure), StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND));
        answer
    }

    async fn serve(&self, mut request: Request, sink: Sink, record: &mut Record) -> Reply {
        let origin = record.trace(&self.visit.origin, Some(&mut request)).unwrap_or_else(|| self.visit.origin.clone());
        match request.method {
            Method::Ping => Ok(Object::new()),
            Method::SetLevel | Method::Subscribe | Method::Unsubscribe => Box::pin(self.configure(request)).await,
            Method::Initialize => {
                Err(Failure::new(Kind::Invalid, code::INVALID_REQUEST, "`initialize` cannot be part of a batch"))
            }
            Method::Discover | Method::GetTask | Method::UpdateTask | Method::CancelTask => {
                Err(Failure::unknown_method(request.method.as_str()))
            }
            _ => rounds::run(self, Call::new(origin, request, sink), record).await,
        }
    }

    async fn configure(&self, request: Request) -> Reply {
        if self.visit.origin.session.is_none() {
            return Err(Failure::invalid(
                "This needs a session: send `initialize`, and then its Mcp-Session-Id header",
            ));
        }
        let uri = || {
            request
                .params
                .decode::<String>("uri")
                .filter(|uri| uri.len() <= MAX_URI)
                .ok_or_else(|| Failure::invalid(format!("`uri` must be a string of at most {MAX_URI} bytes")))
        };
        let event = match request.method {
            Method::SetLevel => SessionEvent::Level(
                request.params.decode("level").ok_or_else(|| Failure::invalid("`level` is not a log level"))?,
            ),
            Method::Subscribe => return self.subscribe(uri()?, request.meta).await,
            _ => SessionEvent::Unsubscribed(uri()?),
        };
        self.publish(event).await;
        Ok(Object::new())
    }

    async fn subscribe(&self, uri: String, tags: Object) -> Reply {
        let Visit { scope, origin, .. } = &self.visit;
        if self.session.0.lock().subscriptions.len() >= Listener::MAX_SUBSCRIPTIONS {
            let most = Listener::MAX_SUBSCRIPTIONS;
            return Err(Failure::invalid(format!("One session may follow at most {most} resources")));
        }
        // Without a stream, it counts against no other cap.
        let cap = scope.router.config.caps.followed_bytes.0;
        let slot = Slot::take(Resource::FollowedBytes, uri.len() + FOLLOWED_OVERHEAD, cap, &origin.caller)?;
        let mut trial = Listener::new(scope.clone(), origin.clone(), tags, Vec::new());
        trial.subscribe(Topic::Resource(uri.clone())).await?;
        let has_stream = self.session.0.lock().standing.is_some();
        tokio::spawn(async move {
            tokio::time::sleep(if has_stream { HANDOVER / 30 } else { HANDOVER }).await;
            drop(trial);
        });
        self.publish(SessionEvent::Subscribed(uri.clone())).await;
        if let Some(counted) = self.session.0.lock().subscriptions.get_mut(&uri) {
            *counted = Some(slot);
        }
        Ok(Object::new())
    }

    /// Each member is authorised, limited and counted as if it had come alone.
    async fn batch(self, messages: Vec<Result<Message, Malformed>>, sink: Sink, mut whole: Record) -> Answer {
        let (cap, caller) = (self.visit.scope.router.config.caps.requests, &self.visit.origin.caller);
        // The first member has the batch's own place.
        let mut own = whole.slot.clone();
        let take = |_| own.take().map_or_else(|| Slot::take(Resource::Requests, 1, cap, caller).map(Arc::new), Ok);
        let slots = match messages.iter().map(take).collect::<Result<Vec<_>, _>>() {
            Ok(slots) => slots,
            Err(failure) => return Answer::new(None, Err(failure), &mut whole),
        };
        whole.void();
        let serve = async |message: Result<Message, Malformed>, mut record: Record| match message {
            Ok(Message::Request(request)) => {
                record.describe(&request.method, || request.name());
                record.request_bytes = request.encode().len();
                self.answer(request, sink.clone(), record).await
            }
            Ok(message) => {
                self.take(message, record).await;
                Answer::default()
            }
            Err(malformed) => Answer::new(malformed.id, Err(Failure::malformed(malformed.error)), &mut record),
        };
        let members: Vec<_> =
            messages.into_iter().zip(slots).map(|(message, slot)| serve(message, whole.sibling(slot))).collect();
        let mut body = Rope::new();
        for answer in join_all(members).await.into_iter().filter(|answer| !answer.body.is_empty()) {
            body.text(if body.is_empty() { "[" } else { "," });
            answer.body.for_each(|chunk| body.share(&chunk));
        }
        if !body.is_empty() {
            body.text("]");
        }
        Answer { body, ..Answer::default() }
    }
}

fn to_session_era(mut reply: Reply, method: &Method, version: Version) -> Reply {
    match &mut reply {
        Ok(result) => shape::session_result(result, method, version),
        Err(failure) if failure.code() == code::INVALID_PARAMS && failure.kind != Kind::Invalid => {
            if matches!(method, Method::ReadResource | Method::Subscribe) {
                failure.error.code = code::RESOURCE_NOT_FOUND;
            }
        }
        Err(_) => {}
    }
    reply
}
