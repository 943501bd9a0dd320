//! Notices clients that stall, with one timer for each connection rather than several for each request.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::backlog::{Backlog, WRITE_TICKS};
use super::delivery::Delivery;
use super::listener::refused;
use crate::call::Observer;

const TICK: Duration = Duration::from_secs(5);
/// For a request's headers to arrive.
const HEADER_TICKS: u32 = 3;
/// Longer than load balancers keep idle connections, so that they close first and lose no request.
const IDLE_TICKS: u32 = 130;
/// When closing, a request that is already on its way gets this long to arrive.
const LAST_CALL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Activity {
    /// Each request being served holds a clone.
    pub busy: Arc<()>,
    pub requested: AtomicBool,
    /// Something has been read since anything was last written.
    unanswered: AtomicBool,
    socket: Backlog,
    /// HTTP/2 responses, which a client can stall one by one without blocking the socket.
    responses: Mutex<Vec<Weak<Delivery>>>,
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
                response.upgrade().map(|response| is_unread |= response.is_overdue_at_tick()).is_some()
            });
            if is_unread || in_headers >= HEADER_TICKS || idle > IDLE_TICKS + WRITE_TICKS {
                return refused("stalled");
            }
            if let Some(wind_down) = wind_down.take_if(|_| is_closing || idle >= IDLE_TICKS) {
                let _ = wind_down.send(());
            }
        }
    }

    /// Watches an HTTP/2 response, whose own timeouts run only while the client takes it.
    pub fn follow(&self, delivery: &Arc<Delivery>) {
        self.responses.lock().push(Arc::downgrade(delivery));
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
