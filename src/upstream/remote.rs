//! Calls that must run on another gateway replica, because the session, process or parked call is there.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName};
use moka::sync::Cache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::credentials::Credential;
use super::{Context, Upstream};
use crate::call::{Call, Caller, Failure, Kind, Origin, Outgoing, Reply, SessionId, Sink, random_id};
use crate::fleet::{Delivery, Fleet, Inbox, MAX_MESSAGE, ReplicaId, Topic};
use crate::observe::{METRICS, Slot};
use crate::protocol::{Json, Message, Method, Rope, headers};

/// How often each side checks that the other is still there.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A call fails after this many heartbeats without a word, or the fewer if the store does not have the replica.
const SILENT_BEATS: u32 = 10;
const MISSING_BEATS: u32 = 2;
const RECONNECTION_TRIES: u32 = 10;
const GONE_FOR: Duration = Duration::from_secs(30);
/// Notifications that wait for one client. Beyond it they are dropped; the answer never is.
const BACKLOG: usize = 1024;
const KEPT_FREE: usize = 2;

#[derive(Serialize, Deserialize)]
struct Letter {
    from: ReplicaId,
    call: u64,
    content: Content,
}

#[derive(Serialize, Deserialize)]
enum Content {
    Start(Box<Start>),
    StillWanted,
    Cancel,
    StillRunning,
    Notification(String),
    Done(Result<Json, Failure>),
    /// The sender is exiting, so nobody need wait for it.
    Left,
}

#[derive(Serialize, Deserialize)]
struct Start {
    upstream: String,
    caller: Arc<Caller>,
    session: Option<SessionId>,
    request: String,
    credential: (Arc<str>, Pairs),
    trace: Pairs,
}

type Pairs = Vec<(String, Vec<u8>)>;

fn pairs(headers: &HeaderMap, is_wanted: impl Fn(&HeaderName) -> bool) -> Pairs {
    headers
        .iter()
        .filter(|(name, _)| is_wanted(name))
        .map(|(name, value)| (name.to_string(), value.as_bytes().into()))
        .collect()
}

fn from_pairs(pairs: &Pairs) -> HeaderMap {
    headers::map_of(pairs.iter().map(|(name, value)| (&**name, value)))
}

pub struct Remote {
    fleet: Arc<Fleet>,
    asked: Mutex<HashMap<u64, mpsc::Sender<Content>>>,
    /// What cancels each call, and whether it is a subscription.
    serving: Mutex<HashMap<u64, (CancellationToken, bool)>>,
    /// Replicas that have just been found gone, so that each session is taken over without finding out again.
    gone: Cache<ReplicaId, ()>,
    is_draining: AtomicBool,
}

fn text(message: Rope) -> String {
    String::from_utf8(message.into_bytes().into()).unwrap_or_default()
}

fn too_large(context: &Context) -> Failure {
    context.broken(format_args!(
        "is held by another replica, and messages between replicas are limited to {MAX_MESSAGE} bytes"
    ))
}

/// Cancels the remote call unless it has ended.
struct Asked {
    remote: Arc<Remote>,
    replica: ReplicaId,
    number: u64,
    has_ended: bool,
}

impl Drop for Asked {
    fn drop(&mut self) {
        self.remote.asked.lock().remove(&self.number);
        if !self.has_ended {
            let (remote, replica, number) = (self.remote.clone(), self.replica, self.number);
            tokio::spawn(async move { remote.write(replica, number, Content::Cancel).await });
        }
    }
}

impl Remote {
    pub fn new(fleet: &Arc<Fleet>) -> Arc<Self> {
        Arc::new(Self {
            fleet: fleet.clone(),
            asked: Mutex::default(),
            serving: Mutex::default(),
            gone: Cache::builder().max_capacity(1000).time_to_live(GONE_FOR).build(),
            is_draining: false.into(),
        })
    }

    /// From now on, other replicas take over this one's sessions when they next need them.
    pub fn drain(&self) {
        self.is_draining.store(true, Relaxed);
    }

    /// Stops taking calls, and answers those that were already on their way.
    pub async fn leave(&self) {
        self.drain();
        self.fleet
            .send(None, Topic::Calls, &Letter { from: self.fleet.replica, call: 0, content: Content::Left })
            .await;
        self.fleet.leave().await;
        while self.fleet.is_shared() {
            tokio::time::sleep(Duration::from_millis(50)).await;
            if self.serving.lock().values().all(|(_, is_subscription)| *is_subscription) {
                break;
            }
        }
    }

    async fn write(&self, to: ReplicaId, call: u64, content: Content) -> Delivery {
        self.fleet.send(Some(to), Topic::Calls, &Letter { from: self.fleet.replica, call, content }).await
    }

    /// `None` means that the replica provably did not take the call.
    pub(super) async fn call(
        self: &Arc<Self>,
        replica: ReplicaId,
        context: &Context,
        call: &Call,
        credential: &Credential,
    ) -> Option<Reply> {
        let (sender, mut letters) = mpsc::channel(BACKLOG + KEPT_FREE);
        let mut asked = Asked { remote: self.clone(), replica, number: random_id() as u64, has_ended: false };
        self.asked.lock().insert(asked.number, sender);
        let start = Start {
            upstream: context.name.to_string(),
            caller: call.origin.caller.clone(),
            session: call.origin.session,
            request: text(call.request.encode()),
            credential: (credential.key.clone(), pairs(&credential.headers, |_| true)),
            trace: pairs(&call.origin.headers, headers::is_trace_context),
        };
        match self
            .deliver(
                replica,
                &Letter { from: self.fleet.replica, call: asked.number, content: Content::Start(Box::new(start)) },
            )
            .await
        {
            Delivery::Nobody => return None,
            Delivery::TooLarge => return Some(Err(too_large(context))),
            Delivery::Delivered | Delivery::Unknown => call.sink.accept(),
        }
        let mut silent_beats = 0;
        loop {
            let letter = tokio::time::timeout(HEARTBEAT, letters.recv()).await;
            silent_beats = if letter.is_ok() { 0 } else { silent_beats + 1 };
            match letter {
                Ok(Some(Content::Notification(text))) => {
                    if let Ok(message) = Message::parse(Bytes::from(text)) {
                        call.sink.send(message).await;
                    }
                }
                Ok(Some(Content::Done(outcome))) => {
                    asked.has_ended = true;
                    let was_declined = outcome.as_ref().is_err_and(|failure| failure.kind == Kind::Cancelled);
                    return (!was_declined).then(|| outcome.map(|result| result.object().unwrap_or_default()));
                }
                Ok(_) => {}
                Err(_) => {
                    let delivery = self.write(replica, asked.number, Content::StillWanted).await;
                    if letters.is_empty()
                        && silent_beats >= if delivery == Delivery::Nobody { MISSING_BEATS } else { SILENT_BEATS }
                    {
                        // The store is there and the replica is not answering, so it has frozen or been cut off.
                        if delivery == Delivery::Delivered {
                            self.gone.insert(replica, ());
                        }
                        return Some(Err(context.broken("was held by a gateway replica that is out of reach")));
                    }
                }
            }
        }
    }

    /// Keeps trying for a moment, in case the replica is only reconnecting to the store.
    async fn deliver(&self, replica: ReplicaId, letter: &Letter) -> Delivery {
        for _ in 0..RECONNECTION_TRIES {
            if self.gone.contains_key(&replica) || self.fleet.connected_since().is_none() {
                return Delivery::Nobody;
            }
            match self.fleet.send(Some(replica), Topic::Calls, letter).await {
                Delivery::Nobody => tokio::time::sleep(HEARTBEAT / RECONNECTION_TRIES).await,
                delivery => return delivery,
            }
        }
        self.gone.insert(replica, ());
        Delivery::Nobody
    }

    /// Handles letters from other replicas for as long as the process runs.
    pub async fn run(self: Arc<Self>, mut inbox: Inbox, find: impl Fn(&str) -> Option<Arc<Upstream>>) {
        while let Some(Letter { from, call, content }) = inbox.next().await {
            match content {
                Content::Start(start) => {
                    let cancelled = self.serving.lock().entry(call).or_default().0.clone();
                    let (remote, upstream) = (self.clone(), find(&start.upstream));
                    tokio::spawn(async move {
                        cancelled.run_until_cancelled(remote.serve(from, call, *start, upstream)).await;
                        remote.serving.lock().remove(&call);
                    });
                }
                Content::Cancel => self.serving.lock().get(&call).into_iter().for_each(|(call, _)| call.cancel()),
                Content::StillWanted if !self.serving.lock().contains_key(&call) => {
                    let lost = Failure::broken("A message between gateway replicas was lost");
                    let remote = self.clone();
                    tokio::spawn(async move { remote.write(from, call, Content::Done(Err(lost))).await });
                }
                Content::StillWanted => {}
                Content::Left => self.gone.insert(from, ()),
                Content::StillRunning | Content::Notification(_) | Content::Done(_) => {
                    let has_room =
                        |asked: &&mpsc::Sender<_>| asked.capacity() > KEPT_FREE || matches!(content, Content::Done(_));
                    if let Some(asked) = self.asked.lock().get(&call).filter(has_room) {
                        let _ = asked.try_send(content);
                    }
                }
            }
        }
    }

    async fn serve(&self, from: ReplicaId, number: u64, start: Start, upstream: Option<Arc<Upstream>>) {
        // Tells the other replica that nothing ran, so that it takes the session over.
        let decline = async {
            self.write(from, number, Content::Done(Err(Failure::cancelled()))).await;
        };
        let (Some(upstream), Ok(Message::Request(request))) = (upstream, Message::parse(start.request.into())) else {
            return decline.await;
        };
        if self.is_draining.load(Relaxed) && !request.params.has("requestState") {
            return decline.await;
        }
        let is_subscription = request.method == Method::Listen;
        self.serving.lock().entry(number).or_default().1 = is_subscription;
        let _in_flight = (!is_subscription).then(|| Slot::uncapped(&METRICS.in_flight));
        let (sink, mut messages) = Sink::channel();
        let origin =
            Origin { session: start.session, headers: from_pairs(&start.trace).into(), ..Origin::of(start.caller) };
        let call = Call::new(origin, request, sink);
        let (key, headers) = start.credential;
        let credential = Credential::new(from_pairs(&headers), key);

        let mut work = std::pin::pin!(upstream.call_for_replica(&call, credential));
        let mut heartbeat = tokio::time::interval_at(tokio::time::Instant::now() + HEARTBEAT, HEARTBEAT);
        let mut reached = tokio::time::Instant::now();
        let reply = loop {
            let content = tokio::select! {
                biased;
                Outgoing::Message(message) = messages.next() => Content::Notification(text(message.encode())),
                reply = &mut work => break reply,
                _ = heartbeat.tick() => Content::StillRunning,
            };
            // The other replica may only be reconnecting to the store.
            if self.write(from, number, content).await != Delivery::Nobody {
                reached = tokio::time::Instant::now();
            } else if reached.elapsed() > HEARTBEAT * MISSING_BEATS {
                return;
            }
        };
        while let Some(Outgoing::Message(message)) = messages.try_next() {
            self.write(from, number, Content::Notification(text(message.encode()))).await;
        }
        if self.write(from, number, Content::Done(reply.map(Json::from))).await == Delivery::TooLarge {
            self.write(from, number, Content::Done(Err(too_large(&upstream.context)))).await;
        }
    }
}
