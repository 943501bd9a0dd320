//! What a replica holds of one session besides its token.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use bytestring::ByteString;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::token::Claims;
use crate::call::Sink;
use crate::fleet::SessionEvent;
use crate::observe::Slot;
use crate::protocol::{Json, Level, Notification, Object, RpcError, meta, method};
use crate::route::{Listener, Mailbox};

pub type Outcome = Result<Json, RpcError>;

/// The session's `GET` stream, if it is on this replica.
#[derive(Clone)]
pub struct Standing {
    pub number: u64,
    pub sink: Sink,
    pub mailbox: Mailbox,
    pub subscriptions_changed: Arc<Notify>,
    pub replaced: CancellationToken,
}

/// A token that has been opened, kept so that later requests only compare it.
pub struct Opened {
    pub token: Box<str>,
    pub caller: Arc<str>,
    pub claims: Claims,
    pub client_name: Option<ByteString>,
}

pub struct State {
    pub opened: Option<Arc<Opened>>,
    pub last_used: Instant,
    /// A time at which this replica knew all that the fleet did of the session.
    pub current_since: Option<Instant>,
    pub level: Option<Level>,
    /// Each URI is counted against the cap on the replica that was asked for it.
    pub subscriptions: BTreeMap<String, Option<Slot>>,
    pub standing: Option<Standing>,
    /// Running requests by the client's ids, which need not be distinct. A signal cancels.
    calls: Vec<(Json, oneshot::Sender<()>)>,
    /// Questions by the gateway's ids.
    questions: Vec<(Json, oneshot::Sender<Outcome>)>,
}

pub struct Session(pub Mutex<State>);

impl Default for Session {
    fn default() -> Self {
        let (calls, questions, subscriptions) = Default::default();
        Self(Mutex::new(State {
            opened: None,
            current_since: None,
            last_used: Instant::now(),
            level: None,
            subscriptions,
            standing: None,
            calls,
            questions,
        }))
    }
}

impl Opened {
    pub fn new(token: &str, caller: &Arc<str>, claims: Claims) -> Arc<Self> {
        let client_name = claims.client.as_ref().and_then(|client| client.at(&["name"])?.string());
        Arc::new(Self { token: token.into(), caller: caller.clone(), claims, client_name })
    }

    /// Says on one request what the session said once.
    pub fn stamp(&self, tags: &mut Object, level: Option<Level>) {
        tags.set(meta::VERSION, meta::STATELESS_VERSION);
        tags.set(meta::CAPABILITIES, self.claims.capabilities.clone());
        tags.put(meta::CLIENT_INFO, self.claims.client.clone());
        tags.put(meta::LOG_LEVEL, level.map(|level| Json::of(&level)));
    }
}

fn register<T>(waiters: &mut Vec<(Json, oneshot::Sender<T>)>, id: Json) -> oneshot::Receiver<T> {
    // Those that have ended are cleared out here, which saves each a second look at the session.
    if waiters.len() == waiters.capacity() {
        waiters.retain(|(_, waiter)| !waiter.is_closed());
    }
    let (sender, receiver) = oneshot::channel();
    waiters.push((id, sender));
    receiver
}

impl State {
    pub fn cancellation(&mut self, id: &Json) -> oneshot::Receiver<()> {
        register(&mut self.calls, id.detached())
    }

    pub fn answer_to(&mut self, id: Json) -> oneshot::Receiver<Outcome> {
        register(&mut self.questions, id)
    }

    /// Whether something may have been missed before the store was `connected` to. Says so only once.
    pub fn begin_catching_up(&mut self, connected: Instant) -> bool {
        let is_behind = self.current_since.is_none_or(|since| since < connected);
        if is_behind {
            self.current_since = Some(Instant::now());
        }
        is_behind
    }

    pub fn has_settings(&self) -> bool {
        self.level.is_some() || !self.subscriptions.is_empty()
    }

    /// Returns false if the event is about a call or a question that is not on this replica.
    pub fn apply(&mut self, event: SessionEvent) -> bool {
        match event {
            SessionEvent::Level(level) => self.level = Some(level),
            SessionEvent::Subscribed(_) if self.subscriptions.len() >= Listener::MAX_SUBSCRIPTIONS => {}
            SessionEvent::Subscribed(uri) => {
                self.change_subscriptions(|all| !all.contains_key(&uri) && all.insert(uri, None).is_none())
            }
            SessionEvent::Unsubscribed(uri) => self.change_subscriptions(|all| all.remove(&uri).is_some()),
            SessionEvent::Answer { id, outcome } => {
                let waiter = self.questions.extract_if(.., |(asked, _)| *asked == id).next();
                return waiter.is_some_and(|(_, waiter)| waiter.send(outcome).is_ok());
            }
            SessionEvent::Cancelled { id } => {
                return self
                    .calls
                    .extract_if(.., |(running, _)| *running == id)
                    .filter_map(|(_, call)| call.send(()).ok())
                    .count()
                    > 0;
            }
            SessionEvent::StreamOpened(number) => self.close_stream(Some(number)),
            SessionEvent::Notified { upstream, method, params } => {
                let notification = Notification { method: method.into(), params: params.object().unwrap_or_default() };
                let is_wanted =
                    notification.method != method::LOG || self.level.is_none_or(|level| level.admits(&notification));
                if let Some(standing) = self.standing.as_ref().filter(|_| is_wanted) {
                    standing.mailbox.post(upstream.into(), notification);
                }
            }
            SessionEvent::Ended => {
                self.calls.drain(..).for_each(|(_, call)| call.send(()).unwrap_or(()));
                self.close_stream(None);
            }
        }
        true
    }

    fn change_subscriptions(&mut self, change: impl FnOnce(&mut BTreeMap<String, Option<Slot>>) -> bool) {
        if let (true, Some(standing)) = (change(&mut self.subscriptions), &self.standing) {
            standing.subscriptions_changed.notify_one();
        }
    }

    fn close_stream(&mut self, except: Option<u64>) {
        if let Some(standing) = self.standing.take_if(|standing| Some(standing.number) != except) {
            standing.replaced.cancel();
        }
    }
}
