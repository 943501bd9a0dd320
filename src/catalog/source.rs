//! One upstream's lists, kept current.

use std::sync::Arc;
use std::time::{Duration, Instant};

use globset::GlobSet;
use tokio::sync::broadcast;

use super::directory;
use super::item::{self, Item};
use super::list::{Fetched, Flight};
use super::lists::{Lists, PerCaller};
use super::naming::Naming;
use super::part::{Part, Rules};
use super::pins::Pinned;
use super::walk::{Walk, walk};
use crate::call::{Failure, Origin};
use crate::config::{self, Case, Glob, Unlisted};
use crate::protocol::params::Mirrors;
use crate::protocol::{Json, ListKind};
use crate::upstream::Upstream;

/// A burst of change notifications becomes one refetch in this time.
const REFETCH_GAP: Duration = Duration::from_millis(100);

/// Items that came, went or changed.
pub struct Change {
    pub upstream: Arc<str>,
    pub kind: ListKind,
    /// Whose list it was; empty if everyone's.
    pub credential: Arc<str>,
    pub items: Vec<Arc<Item>>,
}

pub type Changes = broadcast::Sender<Arc<Change>>;

pub struct Source {
    pub upstream: Arc<Upstream>,
    pub name: Arc<str>,
    pub(super) naming: Naming,
    /// The resource URIs that the configuration gives to this upstream.
    pub claims: GlobSet,
    pub settings: config::Upstream,
    pub(super) catalog: config::Catalog,
    pub(super) pins: Option<Pinned>,
    shared: Arc<Lists>,
    pub(super) per_caller: Option<PerCaller>,
    changes: Changes,
}

impl Source {
    pub fn new(
        upstream: Arc<Upstream>,
        own: &config::Upstream,
        catalog: &config::Catalog,
        pins: Option<Pinned>,
        changes: &Changes,
    ) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self {
            name: upstream.name().into(),
            naming: Naming::new(upstream.name(), own, catalog.max_name_length)?,
            claims: Glob::set(&own.resources, Case::Exact)?,
            settings: own.clone(),
            catalog: catalog.clone(),
            pins,
            shared: Arc::default(),
            per_caller: own.knows_callers().then(PerCaller::new),
            changes: changes.clone(),
            upstream,
        }))
    }

    pub fn prefix(&self) -> &str {
        &self.naming.prefix
    }

    /// What clients call the tool or prompt that the upstream calls `own`.
    pub fn exposed_name(&self, kind: ListKind, own: &str, origin: &Origin) -> String {
        let listed = self.part(kind, origin).and_then(|part| Some(part.by_own_name.get(own)?.name.to_string()));
        listed.unwrap_or_else(|| self.naming.exposed(own))
    }

    pub fn is_discovered(&self) -> bool {
        self.settings.is_discovered
    }

    pub fn is_per_caller(&self) -> bool {
        self.per_caller.is_some()
    }

    pub fn lists(&self, origin: &Origin) -> Arc<Lists> {
        match self.per_caller.as_ref().filter(|_| !origin.caller.is_gateway()) {
            Some(per_caller) => per_caller.lists(self.upstream.credential_key(origin)),
            None => self.shared.clone(),
        }
    }

    /// The list as last fetched, however long ago.
    pub fn part(&self, kind: ListKind, origin: &Origin) -> Option<Arc<Part>> {
        self.lists(origin)[kind].part()
    }

    /// Finds an item without waiting. If its list is stale, that is refetched for those who come later.
    pub fn find(self: &Arc<Self>, kind: ListKind, name: &str, origin: &Origin, now: Instant) -> Option<Arc<Item>> {
        let own;
        let lists = if self.is_per_caller() {
            own = self.lists(origin);
            &own
        } else {
            &self.shared
        };
        let current = lists[kind].current.load();
        let fetched = current.as_ref()?;
        if !lists[kind].is_fresh(fetched, now) {
            self.fetch(lists, kind, origin, true);
        }
        fetched.part.items.get(name).cloned()
    }

    /// Stands for a name that the upstream does not list, where the configuration lets that through.
    pub(super) fn unlisted(&self, kind: ListKind, name: &str, origin: &Origin) -> Option<Arc<Item>> {
        let own = name.strip_prefix(self.prefix()).filter(|own| item::is_valid_name(kind, own))?;
        let part = self.part(kind, origin).unwrap_or_default();
        // What is listed has been given a name, or withheld, and must not be reachable by another spelling.
        let mut listed =
            part.items.values().map(|item| &*item.own_name).chain(part.withheld.iter().map(|item| &*item.own_name));
        let is_open = self.settings.unlisted == Unlisted::Forward
            && self.pins.is_none()
            && self.naming.left_out_by(own).is_none()
            && !listed.any(|other| other.eq_ignore_ascii_case(own));
        is_open.then(|| Arc::new(Item::new(&self.name, name, own, Json::NULL, Mirrors::default())))
    }

    /// Starts a fetch unless the list is fresh.
    pub fn freshen(
        self: &Arc<Self>,
        lists: &Arc<Lists>,
        kind: ListKind,
        origin: &Origin,
        now: Instant,
    ) -> Option<Flight> {
        let list = &lists[kind];
        if list.current.load().as_ref().is_some_and(|fetched| list.is_fresh(fetched, now)) {
            return None;
        }
        self.fetch(lists, kind, origin, list.failure().is_some())
    }

    /// Waits for a list that is known to have changed.
    pub async fn refetch(self: &Arc<Self>, kind: ListKind, origin: &Origin) {
        let lists = self.lists(origin);
        lists[kind].invalidate();
        if let Some(flight) = self.fetch(&lists, kind, origin, false) {
            flight.wait().await;
        }
    }

    /// A client that is told that its headers are wrong lists again, and must then find the schema that says why.
    pub async fn recheck_after(self: &Arc<Self>, failure: &Failure, origin: &Origin) {
        if failure.is_header_mismatch()
            && let Some(flight) = self.fetch(&self.lists(origin), ListKind::Tools, origin, true)
        {
            flight.wait_briefly().await;
        }
    }

    pub fn fetch(
        self: &Arc<Self>,
        lists: &Arc<Lists>,
        kind: ListKind,
        origin: &Origin,
        optional: bool,
    ) -> Option<Flight> {
        lists[kind].fetch(optional, || {
            let origin = if self.is_per_caller() { origin.clone() } else { Origin::gateway() };
            tokio::spawn(self.clone().run_fetch(lists.clone(), kind, origin));
        })
    }

    async fn run_fetch(self: Arc<Self>, lists: Arc<Lists>, kind: ListKind, origin: Origin) {
        let list = &lists[kind];
        let mut changes;
        // A change that lands during a walk may have split it, so that walk is not used, unless changes never stop.
        let mut attempts = 0..3;
        let walked = loop {
            changes = list.changes();
            let walked = self.upstream.promptly(walk(&self.upstream, kind, &origin)).await;
            if changes == list.changes() || attempts.next().is_none() {
                break walked;
            }
            tokio::time::sleep(REFETCH_GAP).await;
        };
        let failure = walked.map(|walk| self.store(&lists, kind, walk, changes)).err();
        let before = list.land(failure.clone());
        if let Some(failure) = failure.filter(|_| before.is_none() && !self.upstream.is_down()) {
            tracing::warn!(
                upstream = &*self.name,
                list = kind.member(),
                cause = failure.to_string(),
                "cannot read a list"
            );
        }
        if changes != list.changes() && !self.upstream.retired().is_cancelled() {
            tokio::time::sleep(REFETCH_GAP).await;
            self.freshen(&lists, kind, &origin, Instant::now());
        }
    }

    fn store(&self, lists: &Lists, kind: ListKind, walk: Walk, changes: u64) {
        let before = lists[kind].part();
        let part = before.clone().filter(|part| part.raw == walk.items).unwrap_or_else(|| {
            let rules = Rules {
                upstream: &self.name,
                naming: &self.naming,
                pins: self.pins.as_ref(),
                is_session_era: walk.is_session_era,
            };
            match &self.per_caller {
                Some(per_caller) => per_caller.share(kind, walk.items, &rules),
                None => Arc::new(Part::build(kind, walk.items, &rules)),
            }
        });
        let kept_until = walk.expires.max(Instant::now() + self.catalog.min_ttl.0);
        let fetched =
            Fetched { part: part.clone(), expires: walk.expires, kept_until, is_public: walk.is_public, changes };
        lists[kind].current.store(Some(Arc::new(fetched)));

        let before = before.unwrap_or_default();
        if before.serial == part.serial {
            return;
        }
        if !self.is_per_caller() {
            directory::note_new_list();
        }
        let known: std::collections::HashSet<_> =
            before.faults().map(|fault| (&fault.own_name, &fault.detail)).collect();
        for fault in part.faults().filter(|fault| !known.contains(&(&fault.own_name, &fault.detail))).take(100) {
            fault.log(&self.name, kind);
        }
        let items = part.differences(&before);
        if !items.is_empty() {
            let _ = self.changes.send(Arc::new(Change {
                upstream: self.name.clone(),
                kind,
                credential: lists.credential.clone(),
                items,
            }));
        }
    }

    /// Why this caller has no list of this kind, if it has none.
    pub fn absence(&self, kind: ListKind, origin: &Origin) -> Option<Failure> {
        let lists = self.lists(origin);
        let still_starting = || self.upstream.broken("has not sent its lists yet");
        lists[kind].part().is_none().then(|| lists[kind].failure().unwrap_or_else(still_starting))
    }

    /// Why the latest fetch of any list failed, if one did.
    pub fn list_failure(&self, origin: &Origin) -> Option<Failure> {
        let lists = self.lists(origin);
        ListKind::ALL.into_iter().find_map(|kind| lists[kind].failure())
    }

    /// Whether the first health check and, where the gateway can list for itself, the first lists are over.
    pub fn is_settled(&self) -> bool {
        if self.is_per_caller() {
            return self.upstream.is_up() || self.upstream.is_down();
        }
        ListKind::ALL.iter().all(|&kind| self.shared[kind].was_tried())
    }
}
