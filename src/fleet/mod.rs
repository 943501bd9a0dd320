//! What replicas share: sealed tokens, messages and a little state.

mod notice;
mod seal;
pub mod state;
mod valkey;

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};

pub use notice::{SessionEvent, SessionNotice};
pub use seal::{Purpose, Sealer, digest};
use valkey::Valkey;

use crate::call::random_id;
use crate::config;

/// Messages that wait to be handled, for each topic. Beyond it they are dropped.
const INBOX: usize = 16_384;
const WARNING_GAP: Duration = Duration::from_secs(1);
/// Half of what Valkey buffers for a subscriber by default before it disconnects it.
pub const MAX_MESSAGE: usize = 16 << 20;

/// Names one running gateway process.
pub type ReplicaId = u64;

#[derive(Clone, Copy, Debug)]
pub enum Topic {
    Sessions,
    Calls,
    Limits,
}

/// What became of a message to one replica.
#[derive(Debug, PartialEq)]
pub enum Delivery {
    Delivered,
    /// Provably not delivered: the replica is gone, or there is no connection to the store.
    Nobody,
    TooLarge,
    /// It may or may not have arrived.
    Unknown,
}

pub struct Fleet {
    pub replica: ReplicaId,
    sealer: ArcSwap<Sealer>,
    valkey: Option<Valkey>,
    /// Stands in for the count of connections where there is no store.
    never: watch::Sender<u64>,
    topics: [mpsc::Sender<Vec<u8>>; 3],
    warned_of_loss: Mutex<Option<Instant>>,
}

/// The messages of one topic.
pub struct Inbox(mpsc::Receiver<Vec<u8>>);

impl Inbox {
    /// Skips what it cannot read, as from a newer release during a rollout.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            if let Ok(message) = serde_json::from_slice(&self.0.recv().await?) {
                return Some(message);
            }
        }
    }
}

impl Fleet {
    /// The inboxes are in the order of [`Topic`].
    pub fn new(settings: &config::Fleet, sealer: Sealer) -> Result<(Arc<Self>, [Inbox; 3]), String> {
        let [a, b, c] = std::array::from_fn(|_| mpsc::channel(INBOX));
        let replica = random_id() as u64;
        let valkey = settings.url.as_ref().map(|url| Valkey::new(url.expose(), replica)).transpose()?;
        let fleet = Arc::new(Self {
            replica,
            sealer: ArcSwap::from_pointee(sealer),
            valkey,
            never: watch::Sender::new(0),
            topics: [a.0, b.0, c.0],
            warned_of_loss: Mutex::default(),
        });
        let receiver = fleet.clone();
        tokio::spawn(async move {
            if let Some(valkey) = &receiver.valkey {
                valkey.run(|sealed| receiver.receive(sealed)).await;
            }
        });
        Ok((fleet, [a.1, b.1, c.1].map(Inbox)))
    }

    pub fn sealer(&self) -> arc_swap::Guard<Arc<Sealer>> {
        self.sealer.load()
    }

    pub fn rotate(&self, sealer: Sealer) {
        self.sealer.store(Arc::new(sealer));
    }

    /// Whether there may be other replicas.
    pub fn is_shared(&self) -> bool {
        self.valkey.is_some()
    }

    /// Since when no message has been missed. `None` without a store, and while it is out of reach.
    pub fn connected_since(&self) -> Option<Instant> {
        self.valkey.as_ref()?.connected_since()
    }

    /// Ticks each time that the store has been reached anew.
    pub fn connections(&self) -> watch::Receiver<u64> {
        self.valkey.as_ref().map_or(&self.never, |valkey| &valkey.connections).subscribe()
    }

    /// Waits, for a second at most, until what the store says of owners can be believed.
    pub async fn settle(&self) {
        if let Some(valkey) = &self.valkey {
            valkey.settle().await;
        }
    }

    pub async fn leave(&self) {
        if let Some(valkey) = &self.valkey {
            valkey.leave().await;
        }
    }

    fn receive(&self, sealed: &[u8]) {
        let Some(mut message) = self.sealer().open_bytes(Purpose::Message, &[], sealed) else {
            return self.warn_of_loss("a fleet message did not open: do all replicas have the same fleet.secrets?");
        };
        let trailer = message.split_off(message.len().saturating_sub(9));
        if let [topic, sender @ ..] = &trailer[..]
            && sender != self.replica.to_be_bytes()
        {
            self.deliver((*topic).into(), message);
        }
    }

    fn deliver(&self, topic: usize, message: Vec<u8>) {
        if self.topics.get(topic).is_some_and(|inbox| inbox.try_send(message).is_err()) {
            self.warn_of_loss("fleet messages are being dropped: too many are waiting");
        }
    }

    fn warn_of_loss(&self, message: &str) {
        let mut warned = self.warned_of_loss.lock();
        if warned.is_none_or(|at| at.elapsed() > WARNING_GAP) {
            *warned = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }

    /// Hands a message to this replica and to all others.
    pub async fn announce(&self, topic: Topic, message: &impl Serialize) {
        self.deliver(topic as usize, serde_json::to_vec(message).unwrap_or_default());
        self.send(None, topic, message).await;
    }

    /// Sends to one other replica, or to all others. Messages are sealed, so the store learns nothing.
    pub async fn send(&self, to: Option<ReplicaId>, topic: Topic, message: &impl Serialize) -> Delivery {
        let Some(valkey) = &self.valkey else { return Delivery::Nobody };
        let mut bytes = serde_json::to_vec(message).unwrap_or_default();
        if bytes.len() > MAX_MESSAGE {
            return Delivery::TooLarge;
        }
        bytes.push(topic as u8);
        bytes.extend(self.replica.to_be_bytes());
        let sealed = self.sealer().seal_bytes(Purpose::Message, &[], bytes);
        valkey.publish(to, sealed).await
    }

    /// The replica that owns `key`: this one, if nobody does, `gone` does, or the store is out of reach.
    pub async fn claim(&self, key: &str, gone: Option<ReplicaId>, keep: Duration) -> ReplicaId {
        match &self.valkey {
            Some(valkey) => valkey.claim(key, gone, keep).await.unwrap_or(self.replica),
            None => self.replica,
        }
    }

    /// Sets or removes one fact about `key`, for replicas that have not heard of it.
    pub async fn remember(&self, key: &str, fact: &str, value: Option<&impl Serialize>, keep: Duration) {
        let Some(valkey) = &self.valkey else { return };
        let sealed = value.map(|value| self.sealer().seal(Purpose::Message, key.as_bytes(), value));
        valkey.set_field(key, &digest(&[fact.as_bytes()]), sealed, keep).await;
    }

    /// `None` if the store did not say.
    pub async fn recall<T: DeserializeOwned>(&self, key: &str) -> Option<Vec<T>> {
        let sealed = self.valkey.as_ref()?.fields(key).await?;
        Some(sealed.iter().filter_map(|token| self.sealer().open(Purpose::Message, key.as_bytes(), token)).collect())
    }
}
