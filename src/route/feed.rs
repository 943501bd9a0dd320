//! Upstream subscriptions, shared among the listeners that may share them, and reconnected when they break.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::call::{Call, Failure, Sink, random_id};
use crate::config::Isolation;
use crate::fleet::digest;
use crate::observe::Slot;
use crate::protocol::{Json, Message, Notification, Object, method};
use crate::upstream::{Backoff, Upstream};

/// Notifications that wait for one listener. One that falls further behind is dropped.
const BACKLOG: usize = 1024;

/// Something to hear about, as the client names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Resource(String),
    Task(String),
}

impl Topic {
    /// The member of a `subscriptions/listen` filter that lists topics of this kind.
    pub fn member(&self) -> &'static str {
        match self {
            Self::Resource(_) => "resourceSubscriptions",
            Self::Task(_) => "taskIds",
        }
    }

    pub fn text(&self) -> &str {
        let (Self::Resource(text) | Self::Task(text)) = self;
        text
    }
}

/// Where one listener's notifications are left. Leaving one never waits.
#[derive(Clone)]
pub struct Mailbox {
    sender: mpsc::Sender<(Arc<str>, Notification)>,
    pub(super) overflowed: CancellationToken,
}

impl Mailbox {
    pub(super) fn new() -> (Self, mpsc::Receiver<(Arc<str>, Notification)>) {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        (Self { sender, overflowed: CancellationToken::new() }, receiver)
    }

    pub fn post(&self, upstream: Arc<str>, notification: Notification) {
        if self.sender.try_send((upstream, notification)).is_err() {
            self.overflowed.cancel();
        }
    }
}

type Mailboxes = Arc<Mutex<HashMap<u128, Mailbox>>>;
/// The upstream's address in memory, who may share the feed, and what it is about.
type Key = (usize, String, Topic);
type Table = Mutex<HashMap<Key, Weak<Feed>>>;

#[derive(Default)]
pub struct Feeds(Arc<Table>);

struct Feed {
    table: Arc<Table>,
    key: Key,
    mailboxes: Mailboxes,
    /// How the latest attempt to subscribe went.
    state: watch::Receiver<Option<Result<(), Failure>>>,
    _task: AbortOnDropHandle<()>,
    _slot: Slot,
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut table = self.table.lock();
        if table.get(&self.key).is_some_and(|feed| feed.strong_count() == 0) {
            table.remove(&self.key);
        }
    }
}

/// One listener's place on a feed.
pub struct Subscription {
    feed: Arc<Feed>,
    number: u128,
    pub upstream: Arc<Upstream>,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.feed.mailboxes.lock().remove(&self.number);
    }
}

impl Feeds {
    /// `call` is the `subscriptions/listen` for `topic` alone. Returns once the upstream has acknowledged it.
    ///
    /// `admit` is asked only if a new feed is needed.
    pub async fn join(
        &self,
        upstream: &Arc<Upstream>,
        topic: Topic,
        (call, pin): (Call, Option<Arc<str>>),
        mailbox: &Mailbox,
        admit: impl FnOnce() -> Result<Slot, Failure>,
    ) -> Result<Subscription, Failure> {
        let key = (Arc::as_ptr(upstream) as usize, sharers(upstream, &call).await?, topic);
        let feed = {
            let mut table = self.0.lock();
            match table.get(&key).and_then(Weak::upgrade) {
                Some(feed) => feed,
                None => {
                    let _slot = admit()?;
                    let (mailboxes, (report, state)) = (Mailboxes::default(), watch::channel(None));
                    let pump =
                        Pump { upstream: upstream.clone(), topic: key.2.clone(), mailboxes: mailboxes.clone(), report };
                    let _task = AbortOnDropHandle::new(tokio::spawn(pump.run(call, pin)));
                    let feed =
                        Arc::new(Feed { table: self.0.clone(), key: key.clone(), mailboxes, state, _task, _slot });
                    table.insert(key, Arc::downgrade(&feed));
                    feed
                }
            }
        };
        let subscription = Subscription { feed, number: random_id(), upstream: upstream.clone() };
        subscription.feed.mailboxes.lock().insert(subscription.number, mailbox.clone());
        let mut state = subscription.feed.state.clone();
        let acknowledged =
            async { state.wait_for(Option::is_some).await.ok().and_then(|state| state.clone()).unwrap_or(Ok(())) };
        upstream.promptly(acknowledged).await.map(|()| subscription)
    }
}

/// Equal for the listeners that the upstream would tell exactly the same.
async fn sharers(upstream: &Upstream, call: &Call) -> Result<String, Failure> {
    let (origin, settings) = (&call.origin, upstream.settings());
    let is_isolated =
        settings.isolation == Isolation::Client && !upstream.profile_for(origin).await?.version.is_stateless();
    let owner = if is_isolated {
        format!("{:?} {:?} {}", origin.session, call.request.capabilities(), origin.caller.id)
    } else {
        String::new()
    };
    // A feed reconnects with the token that opened it, so it must not outlive that token's listeners.
    let token = origin.caller.token.as_deref().filter(|_| settings.knows_callers()).unwrap_or_default();
    Ok(digest(&[&upstream.credential_key(origin), &*owner, token].map(str::as_bytes)))
}

struct Pump {
    upstream: Arc<Upstream>,
    topic: Topic,
    mailboxes: Mailboxes,
    report: watch::Sender<Option<Result<(), Failure>>>,
}

impl Pump {
    async fn run(self, mut call: Call, pin: Option<Arc<str>>) {
        let mut backoff = Backoff::up_to(Duration::from_secs(10));
        loop {
            let (sink, messages) = Sink::channel();
            call.sink = sink;
            let hear = |message| {
                if let Message::Notification(notification) = message {
                    self.hear(notification);
                }
                None
            };
            let ended = messages.forward(&Sink::default(), self.upstream.call(&call, pin.as_deref()), hear).await;
            self.report
                .send_replace(Some(Err(ended.err().unwrap_or_else(|| self.upstream.broken("ended the subscription")))));
            backoff.wait().await;
        }
    }

    fn hear(&self, mut notification: Notification) {
        match (&*notification.method, &self.topic) {
            (method::ACKNOWLEDGED, topic) => {
                let honoured =
                    notification.params.get("notifications").and_then(|filter| filter.at(&[topic.member()])?.count());
                let state = honoured
                    .filter(|&count| count > 0)
                    .map(drop)
                    .ok_or_else(|| Failure::invalid("The upstream sends no updates for this"));
                let is_reconnection = state.is_ok() && self.report.borrow().is_some();
                self.report.send_replace(Some(state));
                // The resource may have changed while nobody was listening.
                if let (true, Topic::Resource(uri)) = (is_reconnection, topic) {
                    self.post(&Notification::new(method::RESOURCE_UPDATED, Object::new().with("uri", &**uri)));
                }
            }
            (method::RESOURCE_UPDATED, Topic::Resource(_)) => self.post(&notification),
            (method::TASK_UPDATED, Topic::Task(token)) => {
                notification.params.set("taskId", Json::of(token));
                self.post(&notification);
            }
            _ => {}
        }
    }

    fn post(&self, notification: &Notification) {
        let upstream: Arc<str> = self.upstream.name().into();
        self.mailboxes.lock().values().for_each(|mailbox| mailbox.post(upstream.clone(), notification.clone()));
    }
}
