//! One caller's merged list, in pages.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use bytestring::ByteString;
use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::search::Index;
use super::{Item, Settled};
use crate::protocol::{Json, ListKind};

/// The items of unprefixed upstreams are mingled, so they are kept in short runs, of which a change touches few.
const MINGLED_RUN: usize = 64;

/// Items that follow each other in the list. A run is used again unless a change falls within it.
pub struct Run {
    items: Vec<Arc<Item>>,
    bytes: usize,
    /// The serial of the part that it was made from, if it is all that is shown of that part.
    serial: Option<u64>,
}

impl Run {
    /// `items` must be sorted by name.
    pub fn new(serial: Option<u64>, items: Vec<Arc<Item>>) -> Arc<Self> {
        Arc::new(Self { bytes: items.iter().map(|item| item.definition.text().len()).sum(), items, serial })
    }

    fn mingled(items: &[Arc<Item>]) -> impl Iterator<Item = Arc<Self>> {
        items.chunks(MINGLED_RUN).map(|items| Self::new(None, items.into()))
    }

    fn first(&self) -> Option<&str> {
        self.items.first().map(|item| &*item.name)
    }
}

pub struct Merged {
    pub kind: ListKind,
    /// In order, each with its position in the list. Each name is there once.
    runs: Vec<(usize, Arc<Run>)>,
    /// The serials of the parts that this was made from.
    pub serials: Vec<u64>,
    pub settled: Settled,
    pages: Mutex<HashMap<(usize, bool), Json>>,
    index: OnceCell<Option<Index>>,
    /// What is listed in its place, where the gateway adds tools of its own.
    pub listed: OnceLock<Arc<Self>>,
}

impl Merged {
    /// No `loose` item, and no run, may fall within a run.
    pub fn new(kind: ListKind, serials: Vec<u64>, mut whole: Vec<Arc<Run>>, mut loose: Vec<Arc<Item>>) -> Self {
        whole.sort_by(|one, other| one.first().cmp(&other.first()));
        loose.sort_by(|one, other| one.name.cmp(&other.name));
        let (mut runs, mut loose) = (Vec::new(), &loose[..]);
        for run in whole {
            let before;
            (before, loose) = loose.split_at(loose.partition_point(|item| Some(&*item.name) < run.first()));
            runs.extend(Run::mingled(before).chain([run]));
        }
        runs.extend(Run::mingled(loose));
        // An empty run has no name to be found by.
        runs.retain(|run| !run.items.is_empty());
        let place = |next: &mut usize, run: Arc<Run>| Some((std::mem::replace(next, *next + run.items.len()), run));
        let runs = runs.into_iter().scan(0, place).collect();
        Self {
            kind,
            runs,
            serials,
            settled: Settled::default(),
            pages: Mutex::default(),
            index: OnceCell::new(),
            listed: OnceLock::new(),
        }
    }

    /// The runs that are all of one part, by its serial.
    pub fn whole_runs(&self) -> HashMap<u64, Arc<Run>> {
        self.runs.iter().filter_map(|(_, run)| Some((run.serial?, run.clone()))).collect()
    }

    /// Adds what stays of the mingled items: as runs where none of `judged` or `whole` falls within, and else as `loose`.
    pub fn carry_over(&self, judged: &HashSet<ByteString>, whole: &mut Vec<Arc<Run>>, loose: &mut Vec<Arc<Item>>) {
        let mut cuts: Vec<_> =
            judged.iter().map(|name| &**name).chain(whole.iter().filter_map(|run| run.first())).collect();
        cuts.sort_unstable();
        let is_cut = |run: &&Arc<Run>| {
            let next = cuts.get(cuts.partition_point(|cut| Some(*cut) < run.first()));
            next.zip(run.items.last()).is_some_and(|(cut, last)| **cut <= *last.name)
        };
        let mingled = self.runs.iter().map(|(_, run)| run).filter(|run| run.serial.is_none());
        let (cut, intact): (Vec<_>, Vec<_>) = mingled.partition(is_cut);
        loose.extend(cut.iter().flat_map(|run| &run.items).filter(|item| !judged.contains(&*item.name)).cloned());
        whole.extend(intact.into_iter().cloned());
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// The size of the definitions.
    pub fn bytes(&self) -> usize {
        self.runs.iter().map(|(_, run)| run.bytes).sum()
    }

    /// Sorted by name.
    pub fn items(&self) -> impl Iterator<Item = &Arc<Item>> {
        self.items_from(0)
    }

    fn items_from(&self, position: usize) -> impl Iterator<Item = &Arc<Item>> {
        let runs = &self.runs[self.runs.partition_point(|(start, run)| start + run.items.len() <= position)..];
        runs.iter().flat_map(move |(start, run)| &run.items[position.saturating_sub(*start)..])
    }

    fn position_after(&self, name: &str) -> usize {
        let begun = &self.runs[..self.runs.partition_point(|(_, run)| run.first() <= Some(name))];
        begun.last().map_or(0, |(start, run)| start + run.items.partition_point(|item| *item.name <= *name))
    }

    /// The items that best match `query`, best first.
    pub async fn search(self: &Arc<Self>, query: &str, limit: usize) -> Vec<&Item> {
        let build = async || {
            let merged = self.clone();
            // The first index of a large catalog takes long enough to delay other requests.
            tokio::task::spawn_blocking(move || Index::new(merged.items().map(|item| item.terms()))).await.ok()
        };
        let found = self.index.get_or_init(build).await.iter().flat_map(|index| index.search(query, limit));
        found.filter_map(|position| self.items_from(position).next()).map(|item| &**item).collect()
    }

    /// The items that follow the name `after`, and the last of them if more follow.
    pub fn page(&self, after: Option<&str>, size: usize, is_session_era: bool) -> (Json, Option<&str>) {
        let start = after.map_or(0, |after| self.position_after(after));
        let join = || {
            let items = self.items_from(start).take(size);
            Json::list(
                items.map(|item| if is_session_era { item.session_definition(self.kind) } else { &item.definition }),
            )
        };
        // Other starts come only from cursors made before a change, and are not worth keeping.
        let page = if start.is_multiple_of(size) {
            // The copy has no spare room, of which the joined text may have as much as its length.
            self.pages.lock().entry((start, is_session_era)).or_insert_with(|| join().detached()).clone()
        } else {
            join()
        };
        let mut from_last = self.items_from(start.saturating_add(size - 1));
        (page, from_last.next().filter(|_| from_last.next().is_some()).map(|item| &*item.name))
    }
}
