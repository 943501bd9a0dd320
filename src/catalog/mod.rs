//! What all upstreams offer together.
//!
//! Prefixes never overlap, so a name leads to its upstream with no index over all of them, and one
//! upstream's change redoes none of the others' work.

mod clash;
mod cursor;
mod directory;
mod follow;
mod item;
mod list;
mod lists;
mod merged;
mod naming;
mod owner;
mod part;
mod pins;
mod search;
mod source;
mod walk;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use clash::{Settled, Verdicts};
pub use cursor::Cursor;
use directory::Directory;
pub use item::{Item, MAX_URI};
use list::{FIRST_PATIENCE, Flight};
pub use merged::{Merged, Run};
use parking_lot::Mutex;
pub use part::{Cause, Part, Withheld};
pub use pins::{Pinned, Pins, diff};
pub use source::{Change, Changes, Source};
use tokio_util::task::AbortOnDropHandle;

use crate::call::Origin;
use crate::config::Config;
use crate::protocol::ListKind;
use crate::upstream::{Environment, Services, Upstream};

pub struct Catalog {
    /// Sorted by name.
    pub sources: Vec<Arc<Source>>,
    /// Sorted by prefix.
    prefixed: Vec<Arc<Source>>,
    unprefixed: Vec<Arc<Source>>,
    /// The names of their tools.
    unprefixed_tools: Directory,
    /// How the URIs start that each kind of list leads to.
    stems: [Directory; 3],
    /// For each kind, as of the last look at all clashes.
    settled: Mutex<[Settled; 4]>,
    /// Those with a `resources` setting.
    claimants: Vec<Arc<Source>>,
    /// In the order of `sources`. A later catalog shares those that it keeps.
    upkeep: Vec<Upkeep>,
}

#[derive(Clone)]
struct Upkeep {
    retirement: Arc<Retirement>,
    _following: Option<Arc<AbortOnDropHandle<()>>>,
}

/// Retires an upstream once no catalog has it.
struct Retirement(Arc<Upstream>);

impl Drop for Retirement {
    fn drop(&mut self) {
        self.0.retire();
    }
}

/// The parts of one list, and the cache hints that hold for all of them.
pub struct Gathered<'a> {
    pub parts: Vec<(&'a Arc<Source>, Arc<Part>)>,
    pub ttl: Duration,
    pub is_public: bool,
    pub is_whole: bool,
}

pub type Found<'a> = (&'a Arc<Source>, Arc<Item>);

impl Catalog {
    /// Keeps from `before` every upstream whose settings are the same, with its connections and sessions.
    pub fn new(config: &Config, services: &Services, changes: &Changes, before: Option<&Self>) -> Result<Self, String> {
        let mut pins = config.catalog.pins.then(|| Pins::load(&config.catalog.pin_file)).transpose()?;
        let (mut sources, mut upkeep) = (Vec::new(), Vec::new());
        for (name, settings) in &config.upstreams {
            let environment = Environment::of(config, settings);
            let pins = pins.as_mut().map(|pins| pins.upstreams.remove(&**name).unwrap_or_default());
            let known =
                before.and_then(|before| before.position(name).map(|at| (&before.sources[at], &before.upkeep[at])));
            let predecessor = known.map(|(source, _)| &*source.upstream);
            let known = known.filter(|(source, _)| source.upstream.is_built_from(settings, &environment));
            if let Some((source, kept)) = known.filter(|(source, _)| {
                (&source.catalog, &source.settings, &source.pins) == (&config.catalog, settings, &pins)
            }) {
                sources.push(source.clone());
                upkeep.push(kept.clone());
                continue;
            }
            let build = || {
                let retirement = match known {
                    Some((_, kept)) => kept.retirement.clone(),
                    None => Arc::new(Retirement(Upstream::new(name, settings, &environment, services, predecessor)?)),
                };
                Source::new(retirement.0.clone(), settings, &config.catalog, pins, changes)
                    .map(|source| (source, retirement))
            };
            let (source, retirement) = build().map_err(|cause| format!("upstreams.{name}: {cause}"))?;
            let follow = || Arc::new(AbortOnDropHandle::new(tokio::spawn(source.clone().follow(Origin::gateway()))));
            upkeep.push(Upkeep { retirement, _following: (!source.is_per_caller()).then(follow) });
            sources.push(source);
        }
        let (unprefixed, mut prefixed): (Vec<_>, Vec<_>) =
            sources.iter().cloned().partition(|source| source.prefix().is_empty());
        prefixed.sort_by(|one, other| one.prefix().cmp(other.prefix()));
        let claimants = sources.iter().filter(|source| !source.claims.is_empty()).cloned().collect();
        let unprefixed_tools = Directory::new(&unprefixed, ListKind::Tools, |part| &part.names);
        let stems = [ListKind::Tools, ListKind::Resources, ListKind::Templates]
            .map(|kind| Directory::new(&sources, kind, |part| &part.stems));
        Ok(Self {
            sources,
            prefixed,
            unprefixed,
            unprefixed_tools,
            stems,
            settled: Mutex::default(),
            claimants,
            upkeep,
        })
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.sources.binary_search_by(|source| (*source.name).cmp(name)).ok()
    }

    pub fn source(&self, name: &str) -> Option<&Arc<Source>> {
        self.position(name).map(|at| &self.sources[at])
    }

    /// Waits until every upstream that `before` lacks has been listed and probed once, or five seconds have passed.
    pub async fn settle(&self, before: Option<&Self>) {
        let is_new = |source: &&Arc<Source>| {
            before.and_then(|before| before.source(&source.name)).is_none_or(|known| !Arc::ptr_eq(known, source))
        };
        let settled = async {
            for source in self.sources.iter().filter(is_new) {
                while !source.is_settled() {
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
            }
        };
        let _ = tokio::time::timeout(FIRST_PATIENCE, settled).await;
    }

    fn by_prefix(&self, name: &str) -> Option<&Arc<Source>> {
        let after = self.prefixed.partition_point(|source| source.prefix() <= name);
        self.prefixed.get(after.checked_sub(1)?).filter(|source| name.starts_with(source.prefix()))
    }

    /// The one unprefixed upstream that is known to be alone in offering a name, or else all of them.
    fn unprefixed_offering(&self, kind: ListKind, name: &str) -> &[Arc<Source>] {
        let is_worth_asking = kind == ListKind::Tools && self.unprefixed.len() > 1;
        let only = is_worth_asking.then(|| self.unprefixed_tools.only_holder(name)).flatten();
        only.map_or(&self.unprefixed, std::slice::from_ref)
    }

    /// The upstreams that a tool or prompt of this name could belong to.
    pub fn candidates(&self, kind: ListKind, name: &str, origin: &Origin) -> &[Arc<Source>] {
        let offers = |source: &Arc<Source>| source.part(kind, origin).is_some_and(|part| part.items.contains_key(name));
        let yields =
            |source: &&Arc<Source>| source.is_discovered() && self.unprefixed_offering(kind, name).iter().any(offers);
        self.by_prefix(name)
            .filter(|source| !yields(source))
            .map_or_else(|| self.unprefixed_offering(kind, name), std::slice::from_ref)
    }

    /// Finds a tool or prompt without waiting. A name that two upstreams offer is nobody's.
    pub fn find(&self, kind: ListKind, name: &str, origin: &Origin, now: Instant) -> Option<Found<'_>> {
        let mut offers = self
            .candidates(kind, name, origin)
            .iter()
            .filter_map(|source| Some((source, source.find(kind, name, origin, now)?)));
        offers.next().filter(|_| offers.next().is_none())
    }

    /// Like [`Self::find`], but a miss first refetches the lists that could have the name.
    pub async fn search(&self, kind: ListKind, name: &str, origin: &Origin) -> Option<Found<'_>> {
        let (candidates, now) = (self.candidates(kind, name, origin), Instant::now());
        let refetch = |source: &Arc<Source>| {
            let lists = source.lists(origin);
            let flight =
                source.freshen(&lists, kind, origin, now).or_else(|| source.fetch(&lists, kind, origin, true))?;
            // With one candidate that is still starting, there is nothing to do but wait for it.
            Some((flight, candidates.len() == 1 && !lists[kind].was_tried()))
        };
        for (flight, is_worth_waiting) in candidates.iter().filter_map(refetch).collect::<Vec<_>>() {
            if is_worth_waiting { flight.wait().await } else { flight.wait_briefly().await }
        }
        self.find(kind, name, origin, now).or_else(|| {
            let is_listed = candidates.iter().any(|source| source.find(kind, name, origin, now).is_some());
            let mut takers =
                candidates.iter().filter_map(|source| Some((source, source.unlisted(kind, name, origin)?)));
            takers.next().filter(|_| !is_listed && takers.next().is_none())
        })
    }

    /// Each wanted upstream's part of a list. Stale parts are refetched, but not waited for long.
    pub async fn gather(&self, kind: ListKind, origin: &Origin, is_wanted: impl Fn(&Source) -> bool) -> Gathered<'_> {
        let now = Instant::now();
        let sources: Vec<_> = self.sources.iter().filter(|source| is_wanted(source)).collect();
        let refetch = |source: &Arc<Source>| {
            source.freshen(&source.lists(origin), kind, origin, now).filter(|_| !source.upstream.is_down())
        };
        for flight in sources.iter().copied().filter_map(refetch).collect::<Vec<Flight>>() {
            flight.wait_briefly().await;
        }
        let mut all =
            Gathered { parts: Vec::new(), ttl: walk::MAX_TTL, is_public: true, is_whole: !sources.is_empty() };
        for source in sources {
            let lists = source.lists(origin);
            let current = lists[kind].current.load();
            all.is_whole &= current.as_ref().is_some_and(|fetched| lists[kind].is_fresh(fetched, now))
                && !source.upstream.is_down();
            if let Some(fetched) = &*current {
                all.ttl = all.ttl.min(fetched.expires.saturating_duration_since(Instant::now()));
                all.is_public &= fetched.is_public && !source.is_per_caller();
                all.parts.push((source, fetched.part.clone()));
            }
        }
        all
    }
}
