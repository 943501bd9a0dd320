//! Keeps one caller from taking all of a capped resource.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, LazyLock};

use super::{Caller, Living};

/// A caller may hold this many times what is still free: four fifths when alone, and the next four fifths of the rest.
const TIMES_FREE: usize = 4;

#[derive(Clone, Copy)]
pub enum Resource {
    Requests,
    BufferedBytes,
    Streams,
    Feeds,
    FollowedBytes,
}

/// How much of each [`Resource`] one caller holds, over all its tokens and connections.
#[derive(Default)]
pub struct Holdings([AtomicUsize; 5]);

impl std::ops::Index<Resource> for Holdings {
    type Output = AtomicUsize;

    fn index(&self, resource: Resource) -> &AtomicUsize {
        &self.0[resource as usize]
    }
}

impl Holdings {
    pub fn of(caller: &Arc<str>) -> Arc<Self> {
        static ALL: LazyLock<Living<Arc<str>, Holdings>> = LazyLock::new(Living::default);
        ALL.get_or_insert(caller.clone(), Arc::default)
    }
}

impl Caller {
    /// Whether there is room for this caller, who holds `held` of the `total`. Anonymous clients are not one party.
    pub fn has_room(&self, held: impl FnOnce() -> usize, total: usize, cap: usize) -> bool {
        let share = cap.saturating_sub(total).saturating_mul(TIMES_FREE);
        total < share || (total < cap && (self.is_anonymous() || held() < share))
    }
}
