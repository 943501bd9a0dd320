//! Carries messages to a client while its request is being served.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_util::future::OptionFuture;
use parking_lot::Mutex;

use crate::protocol::{Message, Notification};

/// Senders wait beyond this, so a slow reader slows only its own request.
const CAPACITY: usize = 16;

pub enum Outgoing {
    Message(Message),
    /// The next bytes of a long result. Only more of them follow, and then the answer.
    Bulk(Bytes),
}

#[derive(Default)]
struct Shared {
    queue: VecDeque<Outgoing>,
    accepted: bool,
    allows_bulk: bool,
    bulk_bytes: usize,
    trunk: Sink,
    closed: bool,
    reader: Option<Waker>,
    senders: Vec<Waker>,
}

/// The default sink discards everything.
#[derive(Clone, Default)]
pub struct Sink(Option<Arc<Mutex<Shared>>>);

pub struct SinkReader(Arc<Mutex<Shared>>);

impl Sink {
    pub fn channel() -> (Self, SinkReader) {
        let shared = Arc::<Mutex<Shared>>::default();
        (Self(Some(shared.clone())), SinkReader(shared))
    }

    /// A channel whose messages are to be passed on to this one. Accepting it accepts this one.
    pub fn branch(&self) -> (Self, SinkReader) {
        let (sink, reader) = Self::channel();
        reader.0.lock().trunk = self.clone();
        sink.allow_bulk(self.takes_bulk());
        (sink, reader)
    }

    /// Says that the upstream took the request, so the HTTP status can no longer change.
    pub fn accept(&self) {
        if let Some(shared) = &self.0 {
            let mut shared = shared.lock();
            shared.accepted = true;
            shared.trunk.accept();
        }
    }

    pub fn allow_bulk(&self, is_allowed: bool) {
        self.0.iter().for_each(|shared| shared.lock().allows_bulk = is_allowed);
    }

    /// Whether a long result may begin to go this way, ahead of the answer.
    pub fn takes_bulk(&self) -> bool {
        self.0.as_ref().map(|shared| shared.lock()).is_some_and(|shared| {
            let is_read = !shared.closed && (shared.trunk.0.is_none() || shared.trunk.takes_bulk());
            is_read && shared.allows_bulk && shared.bulk_bytes == 0
        })
    }

    /// How much of a long result has been sent.
    pub fn bulk_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |shared| shared.lock().bulk_bytes)
    }

    pub async fn notify(&self, notification: Notification) -> bool {
        self.send(Message::Notification(notification)).await
    }

    /// Returns false when nobody is reading any more, or the result has begun.
    pub async fn send(&self, message: Message) -> bool {
        self.pass(Outgoing::Message(message)).await
    }

    pub async fn pass(&self, outgoing: Outgoing) -> bool {
        let Some(shared) = &self.0 else { return false };
        let bulk = if let Outgoing::Bulk(bytes) = &outgoing { Some(bytes.len()) } else { None };
        let mut outgoing = Some(outgoing);
        poll_fn(|context| {
            let mut shared = shared.lock();
            if shared.closed || (bulk.is_none() && shared.bulk_bytes > 0) {
                return Poll::Ready(false);
            }
            if shared.queue.len() >= bulk.map_or(CAPACITY, |_| 1) {
                if !shared.senders.iter().any(|waker| waker.will_wake(context.waker())) {
                    shared.senders.push(context.waker().clone());
                }
                return Poll::Pending;
            }
            shared.bulk_bytes += bulk.unwrap_or(0);
            shared.queue.extend(outgoing.take());
            shared.reader.take().into_iter().for_each(Waker::wake);
            Poll::Ready(true)
        })
        .await
    }
}

impl SinkReader {
    pub fn is_accepted(&self) -> bool {
        self.0.lock().accepted
    }

    pub fn try_next(&mut self) -> Option<Outgoing> {
        Self::pop(&mut self.0.lock())
    }

    pub fn poll_next(&mut self, context: &mut Context) -> Poll<Outgoing> {
        let mut shared = self.0.lock();
        Self::pop(&mut shared).map(Poll::Ready).unwrap_or_else(|| {
            shared.reader = Some(context.waker().clone());
            Poll::Pending
        })
    }

    pub async fn next(&mut self) -> Outgoing {
        poll_fn(|context| self.poll_next(context)).await
    }

    /// Runs `work`, passing all that it sends through `rewrite` and on to `sink`.
    pub async fn forward<T>(
        mut self,
        sink: &Sink,
        work: impl Future<Output = T>,
        mut rewrite: impl FnMut(Message) -> Option<Message>,
    ) -> T {
        let mut pass = |outgoing| {
            let outgoing = match outgoing {
                Outgoing::Message(message) => rewrite(message).map(Outgoing::Message),
                bulk => Some(bulk),
            };
            OptionFuture::from(outgoing.map(|outgoing| sink.pass(outgoing)))
        };
        let mut work = std::pin::pin!(work);
        let done = loop {
            tokio::select! {
                biased;
                done = &mut work => break done,
                outgoing = self.next() => pass(outgoing).await,
            };
        };
        while let Some(outgoing) = self.try_next() {
            pass(outgoing).await;
        }
        done
    }

    fn pop(shared: &mut Shared) -> Option<Outgoing> {
        shared.senders.drain(..).for_each(Waker::wake);
        shared.queue.pop_front()
    }
}

impl Drop for SinkReader {
    fn drop(&mut self) {
        let mut shared = self.0.lock();
        shared.closed = true;
        shared.senders.drain(..).for_each(Waker::wake);
    }
}
