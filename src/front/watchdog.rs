//! Notices clients that stall, with one timer for each connection rather than several for each request.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body as _, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::listener::refused;
use crate::call::{Body, BoxError, Observer};

const TICK: Duration = Duration::from_secs(5);
/// For a request's headers to arrive.
const HEADER_TICKS: u32 = 3;
/// For a client to read anything of what is waiting for it.
const WRITE_TICKS: u32 = 12;
/// Longer than load balancers keep idle connections, so that they close first and lose no request.
const IDLE_TICKS: u32 = 130;
/// When closing, a request that is already on its way gets this long to arrive.
const LAST_CALL: Duration = Duration::from_millis(500);

/// HTTP/2 takes a frame of any size at once, so progress shows only if they are small.
const PACED_FRAME: usize = 128 * 1024;

/// 0 while the client keeps up; otherwise one more than the ticks for which it has not.
#[derive(Default)]
struct Backlog(AtomicU32);

impl Backlog {
    fn note(&self, is_waiting: bool) {
        self.0.store(if is_waiting { self.0.load(Relaxed).max(1) } else { 0 }, Relaxed);
    }

    fn is_overdue_at_tick(&self) -> bool {
        self.0
            .try_update(Relaxed, Relaxed, |ticks| (ticks > 0).then_some(ticks + 1))
            .is_ok_and(|ticks| ticks > WRITE_TICKS)
    }
}

#[derive(Default)]
pub struct Activity {
    /// Each request being served holds a clone.
    pub busy: Arc<()>,
    pub requested: AtomicBool,
    /// Something has been read since anything was last written.
    unanswered: AtomicBool,
    socket: Backlog,
    /// HTTP/2 responses, which a client can stall one by one without blocking the socket.
    responses: Mutex<Vec<Weak<Backlog>>>,
}

impl Activity {
    /// Signals `wind_down` to end the connection gently, and returns to end it at once.
    pub async fn watch(self: Arc<Self>, is_http2: bool, closing: CancellationToken, wind_down: oneshot::Sender<()>) {
        let (mut wind_down, mut is_new, mut idle, mut in_headers) = (Some(wind_down), true, 0, 0);
        loop {
            let is_closing = tokio::select! {
                () = tokio::time::sleep(TICK) => false,
                () = closing.cancelled(), if wind_down.is_some() => {
                    tokio::time::sleep(LAST_CALL).await;
                    true
                }
            };
            let is_active = self.requested.swap(false, Relaxed) || Arc::strong_count(&self.busy) > 1;
            is_new &= !is_active && !is_http2;
            idle = if is_active { 0 } else { idle + 1 };
            in_headers =
                if !is_active && !is_http2 && (is_new || self.unanswered.load(Relaxed)) { in_headers + 1 } else { 0 };
            let mut is_unread = self.socket.is_overdue_at_tick();
            self.responses.lock().retain(|response| {
                response.upgrade().inspect(|response| is_unread |= response.is_overdue_at_tick()).is_some()
            });
            if is_unread || in_headers >= HEADER_TICKS || idle > IDLE_TICKS + WRITE_TICKS {
                return refused("stalled");
            }
            if let Some(wind_down) = wind_down.take_if(|_| is_closing || idle >= IDLE_TICKS) {
                let _ = wind_down.send(());
            }
        }
    }

    /// Watches a streamed or large HTTP/2 response, whose own timeouts run only while the client takes it.
    pub fn pace(&self, body: Body) -> Body {
        if !matches!(body, Body::Stream(_)) && body.size_hint().lower() <= PACED_FRAME as u64 {
            return body;
        }
        let backlog = Arc::new(Backlog(1.into()));
        self.responses.lock().push(Arc::downgrade(&backlog));
        Body::stream(Paced { body, rest: Bytes::new(), backlog })
    }
}

struct Paced {
    body: Body,
    /// Of the latest frame.
    rest: Bytes,
    backlog: Arc<Backlog>,
}

impl hyper::body::Body for Paced {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if self.rest.is_empty() {
            self.backlog.note(false);
            match ready!(Pin::new(&mut self.body).poll_frame(context)).transpose()?.map(Frame::into_data) {
                Some(Ok(chunk)) => self.rest = chunk,
                _ => return Poll::Ready(None),
            }
        }
        // The next poll comes only once the client has taken this frame.
        self.backlog.0.store(1, Relaxed);
        let length = self.rest.len().min(PACED_FRAME);
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let length = self.body.size_hint().exact().map(|length| length + self.rest.len() as u64);
        length.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}

impl Observer for Arc<Activity> {
    fn read(&self) {
        self.unanswered.store(true, Relaxed);
    }

    fn wrote(&self, is_blocked: bool) {
        self.socket.note(is_blocked);
        self.unanswered.store(false, Relaxed);
    }
}
