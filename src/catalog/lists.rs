//! An upstream's lists as one credential sees them, and those of all its callers.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use foldhash::quality::FixedState;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::list::List;
use super::part::{Part, Rules};
use crate::call::Living;
use crate::protocol::{Json, ListKind};

/// Callers whose own lists are kept, and for how long unused.
const PER_CALLER: (u64, Duration) = (2000, Duration::from_secs(1800));

/// The four lists as one credential sees them.
#[derive(Default)]
pub struct Lists {
    pub credential: Arc<str>,
    lists: [List; 4],
}

impl std::ops::Index<ListKind> for Lists {
    type Output = List;

    fn index(&self, kind: ListKind) -> &List {
        &self.lists[kind as usize]
    }
}

pub struct Followed(Arc<Lists>);

/// What is kept for an upstream that tells callers apart.
pub struct PerCaller {
    recent: Cache<Arc<str>, Arc<Lists>>,
    /// Those that a listener keeps current must stay the ones that are read, however long they go unused.
    followed: Living<Arc<str>, Followed>,
    /// By a hash of what the upstream sent. Most callers are sent the same as many others, and share one copy.
    parts: Living<(ListKind, u64), Part>,
}

impl PerCaller {
    pub fn new() -> Self {
        // The default policy may turn a newcomer away, whose lists would be gone before it had read them.
        let recent = Cache::builder().eviction_policy(EvictionPolicy::lru());
        let recent = recent.max_capacity(PER_CALLER.0).time_to_idle(PER_CALLER.1).build();
        Self { recent, followed: Living::default(), parts: Living::default() }
    }

    pub fn lists(&self, credential: Arc<str>) -> Arc<Lists> {
        let new = || Arc::new(Lists { credential: credential.clone(), ..Lists::default() });
        let find = || self.followed.get(&credential).map_or_else(new, |followed| followed.0.clone());
        self.recent.get_with(credential.clone(), find)
    }

    /// Keeps `lists` in use for as long as the result lives.
    pub fn hold(&self, lists: &Arc<Lists>) -> Arc<Followed> {
        self.followed.get_or_insert(lists.credential.clone(), || Arc::new(Followed(lists.clone())))
    }

    pub fn share(&self, kind: ListKind, raw: Vec<Json>, rules: &Rules) -> Arc<Part> {
        let key = (kind, FixedState::default().hash_one((&raw, rules.is_session_era)));
        self.parts.get(&key).filter(|known| known.raw == raw).unwrap_or_else(|| {
            let part = Arc::new(Part::build(kind, raw, rules));
            Some(self.parts.get_or_insert(key, || part.clone())).filter(|first| first.raw == part.raw).unwrap_or(part)
        })
    }
}
