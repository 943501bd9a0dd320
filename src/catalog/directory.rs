//! Which upstreams' lists hold a key, so that a request need not ask each of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bytestring::ByteString;
use foldhash::HashMap;
use parking_lot::{RwLock, RwLockReadGuard};

use super::{Part, Source};
use crate::call::Origin;
use crate::protocol::ListKind;

/// Counts new lists. A directory that has not seen the latest looks for the parts that have changed.
static EDITION: AtomicU64 = AtomicU64::new(1);

pub fn note_new_list() {
    EDITION.fetch_add(1, SeqCst);
}

type Keys = fn(&Part) -> &Arc<[ByteString]>;

pub struct Directory {
    /// Those whose lists are the same for every caller.
    shared: Vec<Arc<Source>>,
    per_caller: Vec<Arc<Source>>,
    kind: ListKind,
    keys: Keys,
    index: RwLock<Index>,
}

struct Index {
    edition: u64,
    /// The keys of each as last seen, in the order of `shared`.
    known: Vec<Arc<[ByteString]>>,
    /// Positions in `shared`.
    holders: HashMap<ByteString, Vec<usize>>,
}

impl Directory {
    pub fn new(sources: &[Arc<Source>], kind: ListKind, keys: Keys) -> Self {
        let (per_caller, shared): (Vec<_>, Vec<_>) = sources.iter().cloned().partition(|source| source.is_per_caller());
        let known = vec![Arc::default(); shared.len()];
        let index = Index { edition: 0, known, holders: HashMap::default() };
        Self { shared, per_caller, kind, keys, index: index.into() }
    }

    /// The one upstream that holds `key`, where no other can.
    pub fn only_holder(&self, key: &str) -> Option<&Arc<Source>> {
        match self.index().holders.get(key)?[..] {
            [position] if self.per_caller.is_empty() => self.shared.get(position),
            _ => None,
        }
    }

    /// The upstreams that hold any of `keys`, and those that may for some caller. One can come more than once.
    pub fn holders<'a>(&self, keys: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &Arc<Source>> {
        let index = self.index();
        let positions: Vec<_> = keys.filter_map(|key| index.holders.get(key)).flatten().copied().collect();
        positions.into_iter().map(|position| &self.shared[position]).chain(&self.per_caller)
    }

    fn index(&self) -> RwLockReadGuard<'_, Index> {
        let (edition, index) = (EDITION.load(SeqCst), self.index.read());
        if index.edition >= edition {
            return index;
        }
        drop(index);
        self.catch_up(edition);
        self.index.read()
    }

    #[cold]
    fn catch_up(&self, edition: u64) {
        let (mut index, origin) = (self.index.write(), Origin::gateway());
        let Index { known, holders, .. } = &mut *index;
        for (position, (source, known)) in self.shared.iter().zip(known).enumerate() {
            let keys = source.part(self.kind, &origin).map(|part| (self.keys)(&part).clone());
            let Some(keys) = keys.filter(|keys| !Arc::ptr_eq(keys, known)) else { continue };
            for key in known.iter() {
                let Some(others) = holders.get_mut(key) else { continue };
                others.retain(|other| *other != position);
                if others.is_empty() {
                    holders.remove(key);
                }
            }
            for key in keys.iter() {
                holders.entry(key.clone()).or_insert_with(|| Vec::with_capacity(1)).push(position);
            }
            *known = keys;
        }
        index.edition = index.edition.max(edition);
    }
}
