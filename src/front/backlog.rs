//! How long a client has left something unread, in the watchdog's ticks.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// For a client to read anything of what is waiting for it.
pub const WRITE_TICKS: u32 = 12;

/// 0 while the client keeps up; otherwise one more than the ticks for which it has not.
#[derive(Default)]
pub struct Backlog(AtomicU32);

impl Backlog {
    pub fn note(&self, is_waiting: bool) {
        self.0.store(if is_waiting { self.0.load(Relaxed).max(1) } else { 0 }, Relaxed);
    }

    pub fn is_overdue_at_tick(&self) -> bool {
        self.0
            .try_update(Relaxed, Relaxed, |ticks| (ticks > 0).then_some(ticks + 1))
            .is_ok_and(|ticks| ticks > WRITE_TICKS)
    }
}
