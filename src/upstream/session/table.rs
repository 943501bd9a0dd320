//! The open sessions of one upstream: opened on first use, capped, and ended when idle.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::DashMap;
use parking_lot::{Mutex, ReentrantMutex};

use super::Session;
use crate::call::{Call, Caller, Failure, Kind, SessionId};
use crate::config::Isolation;
use crate::fleet::digest;
use crate::protocol::{Json, ListKind, Method, Version, capabilities};
use crate::upstream::credentials::Credential;
use crate::upstream::peer::Route;
use crate::upstream::{Backoff, Context, Endpoint};

const DEFAULT_SESSIONS: usize = 2000;
const DEFAULT_PROCESSES: usize = 64;
/// At the cap, a session unused for this long makes room for a new one. Many clients never say that they left.
const EVICTABLE_AFTER: Duration = Duration::from_secs(120);
/// A child that ran for this long did not fail at start-up, so it restarts without delay.
const STABLE_AFTER: Duration = Duration::from_secs(10);
/// A call waits this long at most for a child's next start.
const RESTART_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    /// Lists and health checks, and every call to a stateless server on stdio.
    Gateway,
    Everyone,
    Session(SessionId),
    Caller(Arc<str>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub endpoint: Arc<str>,
    pub owner: Owner,
    /// Fixed at `initialize`, so a client that changes them gets another session.
    pub capabilities: Json,
    credential: Arc<str>,
    /// Whose share of the cap it counts against.
    holder: Holder,
}

/// Compared by id, since one caller comes with many tokens.
#[derive(Clone)]
struct Holder(Arc<Caller>);

impl PartialEq for Holder {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for Holder {}

impl Hash for Holder {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Key {
    pub fn gateway(endpoint: &Arc<str>, credential: &Credential) -> Self {
        let (endpoint, credential) = (endpoint.clone(), credential.key.clone());
        Self {
            endpoint,
            owner: Owner::Gateway,
            capabilities: capabilities::EVERYTHING,
            credential,
            holder: Holder(Caller::gateway()),
        }
    }

    /// The session that serves `call` on a session-era server.
    pub fn of(call: &Call, isolation: Isolation, endpoint: &Arc<str>, credential: &Credential) -> Self {
        let (request, key) = (&call.request, Self::gateway(endpoint, credential));
        let follows_lists = request.method == Method::Listen
            && request.params.get("notifications").and_then(|filter| filter.at(&["resourceSubscriptions"])).is_none();
        let owner = match (isolation, call.origin.session) {
            _ if follows_lists || ListKind::listed_by(&request.method).is_some() => return key,
            (Isolation::Shared, _) => Owner::Everyone,
            (Isolation::Client, Some(session)) => Owner::Session(session),
            (Isolation::Client, None) => Owner::Caller(call.origin.caller.id.clone()),
        };
        let holder = if owner == Owner::Everyone { key.holder.clone() } else { Holder(call.origin.caller.clone()) };
        Self { owner, holder, capabilities: request.capabilities(), ..key }
    }

    /// The gateway's own session is neither capped nor reaped.
    fn is_standing(&self) -> bool {
        self.owner == Owner::Gateway && self.credential.is_empty()
    }

    /// Names the session across the fleet, whichever endpoint it is on.
    pub fn claim(&self, upstream: &str) -> String {
        let owner = format!("{:?}", self.owner);
        format!("owner:{}", digest(&[upstream, &owner, self.capabilities.text(), &self.credential].map(str::as_bytes)))
    }
}

struct Slot {
    current: Mutex<(Option<Arc<Session>>, Instant)>,
    /// Held while opening, so that concurrent calls share one handshake.
    restarts: tokio::sync::Mutex<(Backoff, Option<Instant>)>,
    was_claimed: bool,
}

impl Slot {
    fn live(&self) -> Option<Arc<Session>> {
        let mut current = self.current.lock();
        current.1 = Instant::now();
        current.0.clone().filter(|session| !session.peer.closed.is_cancelled())
    }

    fn idle_for(self: &Arc<Self>) -> Duration {
        let mut current = self.current.lock();
        if Arc::strong_count(self) > 1 || current.0.as_ref().is_some_and(|session| session.peer.is_busy()) {
            current.1 = Instant::now();
        }
        current.1.elapsed()
    }
}

pub struct Sessions {
    context: Arc<Context>,
    slots: DashMap<Key, Arc<Slot>, foldhash::fast::RandomState>,
    /// Makes checking the cap and taking a slot one step.
    admission: ReentrantMutex<()>,
}

impl Sessions {
    pub fn new(context: &Arc<Context>) -> Self {
        Self {
            context: context.clone(),
            slots: DashMap::with_hasher_and_shard_amount(Default::default(), 4),
            admission: ReentrantMutex::new(()),
        }
    }

    pub fn count(&self) -> usize {
        let is_open =
            |slot: &Slot| slot.current.lock().0.as_ref().is_some_and(|session| !session.peer.closed.is_cancelled());
        self.slots.iter().filter(|slot| is_open(slot)).count()
    }

    pub fn has(&self, key: &Key) -> bool {
        self.slots.contains_key(key)
    }

    /// The sessions that belong to clients, by whether the fleet's store was there when they opened.
    pub fn claimable(&self, was_claimed: bool) -> Vec<Key> {
        let fitting =
            self.slots.iter().filter(|slot| slot.key().owner != Owner::Gateway && slot.was_claimed == was_claimed);
        fitting.map(|slot| slot.key().clone()).collect()
    }

    /// Reserves a session on its endpoint, unless its owner has one on another that is up.
    pub fn place(&self, key: &Key, endpoints: &[Arc<Endpoint>]) -> Result<Option<()>, Failure> {
        let _admission = self.admission.lock();
        for endpoint in endpoints.iter().filter(|endpoint| endpoint.name != key.endpoint) {
            let elsewhere = Key { endpoint: endpoint.name.clone(), ..key.clone() };
            if endpoint.is_up() && self.has(&elsewhere) {
                return Ok(None);
            }
            self.slots.remove(&elsewhere);
        }
        self.slot(key).map(|_| Some(()))
    }

    pub async fn get(
        &self,
        key: &Key,
        how: (&Route, Version),
        credential: &Arc<Credential>,
    ) -> Result<Arc<Session>, Failure> {
        let live = self.slots.get(key).and_then(|slot| slot.live());
        let session = match live {
            Some(session) => session,
            None => Box::pin(self.context.promptly(self.open(key, how, credential))).await?,
        };
        session.peer.use_credential(credential);
        Ok(session)
    }

    async fn open(
        &self,
        key: &Key,
        how: (&Route, Version),
        credential: &Arc<Credential>,
    ) -> Result<Arc<Session>, Failure> {
        let slot = self.slot(key)?;
        let mut restarts = slot.restarts.lock().await;
        if let Some(session) = slot.live() {
            return Ok(session);
        }
        if matches!(how.0, Route::Stdio) {
            self.pace(&mut restarts).await?;
        }
        let session = Arc::new(Session::open(&self.context, how, credential, key).await?);
        slot.current.lock().0 = Some(session.clone());
        Ok(session)
    }

    /// Spaces out the starts of a child that keeps exiting.
    async fn pace(&self, (backoff, next_start): &mut (Backoff, Option<Instant>)) -> Result<(), Failure> {
        if let Some(next) = *next_start {
            let wait = next.saturating_duration_since(Instant::now());
            if wait > RESTART_WAIT {
                return Err(self
                    .context
                    .fail(Kind::Overloaded, format_args!("keeps exiting; its next start is in {wait:.0?}")));
            }
            if next.elapsed() > STABLE_AFTER {
                backoff.reset();
            }
            tokio::time::sleep(wait).await;
        }
        *next_start = Some(Instant::now() + backoff.step());
        Ok(())
    }

    fn slot(&self, key: &Key) -> Result<Arc<Slot>, Failure> {
        let _admission = self.admission.lock();
        let settings = &self.context.settings;
        let cap =
            settings.max_sessions.unwrap_or(if settings.url.is_some() { DEFAULT_SESSIONS } else { DEFAULT_PROCESSES });
        if !self.has(key) && !key.is_standing() && self.slots.len() >= cap / 2 {
            let capped = self.slots.iter().filter(|slot| !slot.key().is_standing());
            let all: Vec<_> = capped.map(|slot| (slot.idle_for(), slot.key().clone())).collect();
            let held =
                || all.iter().filter(|(_, other)| other.holder == key.holder && !key.holder.0.is_gateway()).count();
            if !key.holder.0.has_room(held, all.len(), cap) {
                let longest = all.iter().max_by_key(|(idle, _)| *idle).filter(|(idle, _)| *idle >= EVICTABLE_AFTER);
                let what = format!("sessions on upstream `{}`", self.context.name);
                self.slots.remove(&longest.ok_or_else(|| Failure::at_cap(&what, "max_sessions", cap))?.1);
            }
        }
        let fresh = || {
            let restarts = (Backoff::up_to(Duration::from_secs(30)), None).into();
            let was_claimed = self.context.services.fleet.connected_since().is_some();
            Arc::new(Slot { current: Mutex::new((None, Instant::now())), restarts, was_claimed })
        };
        Ok(self
            .slots
            .entry(Key { capabilities: key.capabilities.detached(), ..key.clone() })
            .or_insert_with(fresh)
            .clone())
    }

    /// A request that was under way when an endpoint was seen off can have opened the gateway's own session there again.
    pub fn reap(&self, endpoints: &[Arc<Endpoint>]) {
        let idle = self.context.settings.timeouts.idle.0;
        let stands = |key: &Key| key.is_standing() && endpoints.iter().any(|endpoint| endpoint.name == key.endpoint);
        self.slots.retain(|key, slot| slot.idle_for() < idle || stands(key));
    }

    pub fn remove(&self, key: &Key) {
        self.slots.remove(key);
    }

    /// Forgets sessions. Each ends once its last call does.
    pub fn release(&self, is_over: impl Fn(&Key) -> bool) {
        self.slots.retain(|key, _| !is_over(key));
    }
}
