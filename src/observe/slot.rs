//! Gauges that double as caps.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use prometheus::IntGauge;

use super::METRICS;
use crate::call::{Caller, Failure, Holdings, Resource};

/// Some of a gauge, given back on drop.
pub struct Slot {
    gauge: &'static IntGauge,
    amount: AtomicUsize,
    holder: Option<(Arc<Holdings>, Resource)>,
}

impl Slot {
    pub fn uncapped(gauge: &'static IntGauge) -> Self {
        gauge.inc();
        Self { gauge, amount: 1.into(), holder: None }
    }

    /// Takes `amount` if `cap` leaves this caller room.
    pub fn take(resource: Resource, amount: usize, cap: usize, caller: &Caller) -> Result<Self, Failure> {
        let (gauge, what, setting) = match resource {
            Resource::Requests => (&METRICS.in_flight, "requests at once", "caps.requests"),
            Resource::BufferedBytes => (&METRICS.buffered_bytes, "bytes of requests at once", "caps.buffered_bytes"),
            Resource::Streams => (&METRICS.streams, "notification streams", "caps.streams"),
            Resource::Feeds => (&METRICS.feeds, "upstream subscriptions", "caps.subscriptions"),
            Resource::FollowedBytes => (&METRICS.followed_bytes, "bytes of followed URIs", "caps.followed_bytes"),
        };
        let total = usize::try_from(gauge.get()).unwrap_or(0);
        if !caller.has_room(|| caller.holdings[resource].load(Relaxed), total, cap) {
            return Err(Failure::at_cap(what, setting, cap));
        }
        gauge.add(amount as i64);
        caller.holdings[resource].fetch_add(amount, Relaxed);
        Ok(Self { gauge, amount: amount.into(), holder: Some((caller.holdings.clone(), resource)) })
    }

    pub fn is_held(&self) -> bool {
        self.amount.load(Relaxed) > 0
    }

    /// At once, whoever else has the slot.
    pub fn give_back(&self) {
        self.release(self.amount.swap(0, Relaxed));
    }

    fn release(&self, amount: usize) {
        self.gauge.sub(amount as i64);
        if let Some((holdings, resource)) = &self.holder {
            holdings[*resource].fetch_sub(amount, Relaxed);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.release(self.amount.load(Relaxed));
    }
}
