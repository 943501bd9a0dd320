//! The sessions that this replica has seen, and how what happens to them reaches other replicas.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use dashmap::DashMap;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::state::{Opened, Session};
use super::token::{self, Claims};
use crate::call::{Caller, Failure, SessionId};
use crate::fleet::{Fleet, Inbox, SessionEvent, SessionNotice, Topic};
use crate::front::Front;
use crate::observe::METRICS;

/// An unused session is dropped from memory after this. Its token still works.
const IDLE: Duration = Duration::from_secs(600);
/// The same for one with a log level or subscriptions, which go with it unless a fleet's store has them.
const IDLE_WITH_SETTINGS: Duration = Duration::from_secs(24 * 3600);
/// How long the store keeps a session's settings, or its end, after the last change.
const STORED: Duration = Duration::from_secs(7 * 24 * 3600);
/// Ended sessions that are remembered as such.
const MAX_ENDED: u64 = 500_000;
const SWEEP_GAP: Duration = Duration::from_millis(100);
const REAP_EVERY: Duration = Duration::from_secs(30);
/// The first request of a session older than this replica waits this long at most for its settings.
const RECALL_WAIT: Duration = Duration::from_millis(50);

pub struct Sessions {
    fleet: Arc<Fleet>,
    live: DashMap<SessionId, Arc<Session>, foldhash::fast::RandomState>,
    ended: Cache<SessionId, ()>,
    /// When a sweep for room last found nothing.
    swept: parking_lot::Mutex<Option<Instant>>,
    /// When there was last no room, so that something known of a session may have been lost.
    last_full: parking_lot::Mutex<Option<Instant>>,
}

fn gone() -> Failure {
    Failure::http(404, "This session has ended or is not yours: send `initialize` again")
}

fn stored_key(id: SessionId) -> String {
    format!("session:{id}")
}

fn latest(most: u64) -> Cache<SessionId, ()> {
    // The default policy would keep the oldest for good, and admit no more.
    Cache::builder().max_capacity(most).eviction_policy(EvictionPolicy::lru()).build()
}

impl Sessions {
    pub fn new(fleet: &Arc<Fleet>) -> Self {
        Self {
            fleet: fleet.clone(),
            live: DashMap::default(),
            ended: latest(MAX_ENDED),
            swept: None.into(),
            last_full: None.into(),
        }
    }

    fn entry(&self, id: SessionId, cap: usize) -> Result<Arc<Session>, Failure> {
        if let Some(session) = self.live.get(&id) {
            return Ok(session.clone());
        }
        self.make_room(cap)?;
        let session = self.live.entry(id).or_default().clone();
        METRICS.sessions.set(self.live.len() as i64);
        Ok(session)
    }

    /// At the cap, the caller that holds the most idle sessions loses its oldest. Their tokens still work.
    pub fn make_room(&self, cap: usize) -> Result<(), Failure> {
        if self.live.len() < cap {
            return Ok(());
        }
        *self.last_full.lock() = Some(Instant::now());
        if let mut swept = self.swept.lock()
            && swept.is_none_or(|at| at.elapsed() > SWEEP_GAP)
        {
            let mut idle = HashMap::<_, Vec<_>>::new();
            for session in self.live.iter().filter(|session| Arc::strong_count(session.value()) == 1) {
                let state = session.0.lock();
                let caller = state.opened.as_ref().map(|opened| opened.caller.clone());
                idle.entry(caller).or_default().push((state.has_settings(), state.last_used, session.key().0));
            }
            let mut most = idle.into_values().max_by_key(Vec::len).unwrap_or_default();
            most.sort_unstable();
            for (.., id) in most.iter().take(cap.div_ceil(10)) {
                self.live.remove_if(&SessionId(*id), |_, session| Arc::strong_count(session) == 1);
            }
            *swept = most.is_empty().then(Instant::now);
        }
        if self.live.len() < cap { Ok(()) } else { Err(Failure::at_cap("sessions in use", "caps.sessions", cap)) }
    }

    fn reap(&self) {
        self.live.retain(|_, session| {
            let state = session.0.lock();
            Arc::strong_count(session) > 1
                || state.last_used.elapsed() < if state.has_settings() { IDLE_WITH_SETTINGS } else { IDLE }
        });
        METRICS.sessions.set(self.live.len() as i64);
    }

    /// The session that `token` names, if it is this caller's.
    fn open(
        &self,
        token: &str,
        caller: &Caller,
        cap: usize,
        now: Instant,
    ) -> Result<(SessionId, Arc<Session>, Arc<Opened>), Failure> {
        let id = token::id_of(token).ok_or_else(gone)?;
        if let Some(session) = self.live.get(&id) {
            let mut state = session.0.lock();
            let is_same = |opened: &Arc<Opened>| {
                opened.caller == caller.id && verify_slices_are_equal(opened.token.as_bytes(), token.as_bytes()).is_ok()
            };
            if let Some(opened) = state.opened.clone().filter(is_same) {
                state.last_used = now;
                return Ok((id, session.clone(), opened));
            }
        }
        let claims = Claims::open(token, &self.fleet.sealer(), caller)
            .filter(|_| !self.ended.contains_key(&id))
            .ok_or_else(gone)?;
        // All that has happened to a young session since it began has been heard and kept, given the store and room.
        let began =
            now.checked_sub(claims.age() + Duration::from_secs(2)).filter(|_| claims.age() < IDLE_WITH_SETTINGS);
        let began = began.filter(|began| Some(*began) > *self.last_full.lock());
        let (session, opened) = (self.entry(id, cap)?, Opened::new(token, &caller.id, claims));
        let mut state = session.0.lock();
        (state.opened, state.current_since) = (Some(opened.clone()), began);
        drop(state);
        Ok((id, session, opened))
    }

    /// Returns whether the event found what it is about on this replica.
    fn apply(&self, id: SessionId, event: SessionEvent, cap: usize) -> bool {
        let session = match event {
            SessionEvent::Ended => {
                self.ended.insert(id, ());
                let removed = self.live.remove(&id);
                METRICS.sessions.set(self.live.len() as i64);
                removed.map(|(_, session)| session)
            }
            SessionEvent::Level(_) | SessionEvent::Subscribed(_) if !self.ended.contains_key(&id) => {
                self.entry(id, cap).ok()
            }
            _ => self.live.get(&id).map(|session| session.clone()),
        };
        session.is_some_and(|session| session.0.lock().apply(event))
    }
}

impl Front {
    /// Opens a session, first catching up on what happened to it while this replica was not listening.
    pub(super) async fn open_session(
        self: &Arc<Self>,
        token: &str,
        caller: &Caller,
        cap: usize,
        now: Instant,
    ) -> Result<(SessionId, Arc<Session>, Arc<Opened>), Failure> {
        let (id, session, opened) = self.sessions.open(token, caller, cap, now)?;
        if self.sessions.fleet.connected_since().is_some_and(|connected| session.0.lock().begin_catching_up(connected))
        {
            let (front, session) = (self.clone(), session.clone());
            let recall = tokio::spawn(async move {
                match front.sessions.fleet.recall(&stored_key(id)).await {
                    Some(events) => events.into_iter().for_each(|event| _ = front.apply(id, event)),
                    None => session.0.lock().current_since = None,
                }
            });
            let _ = Box::pin(tokio::time::timeout(RECALL_WAIT, recall)).await;
            if self.sessions.ended.contains_key(&id) {
                return Err(gone());
            }
        }
        Ok((id, session, opened))
    }

    fn apply(&self, session: SessionId, event: SessionEvent) -> bool {
        let router = self.router();
        if matches!(event, SessionEvent::Ended) {
            router.end_session(session);
        }
        self.sessions.apply(session, event, router.config.caps.sessions)
    }

    /// Applies an event here, and wherever else it may matter.
    pub(super) async fn publish(&self, session: SessionId, event: SessionEvent) {
        let (fleet, was_found) = (&self.sessions.fleet, self.apply(session, event.clone()));
        let fact = match &event {
            SessionEvent::Answer { .. } if was_found => return,
            SessionEvent::Level(_) => Some(("level", Some(&event))),
            SessionEvent::Subscribed(uri) => Some((&**uri, Some(&event))),
            SessionEvent::Unsubscribed(uri) => Some((&**uri, None)),
            SessionEvent::Ended => Some(("ended", Some(&event))),
            _ => None,
        };
        if let Some((name, value)) = fact {
            fleet.remember(&stored_key(session), name, value, STORED).await;
        }
        fleet.send(None, Topic::Sessions, &SessionNotice { session, event }).await;
    }

    /// Follows what happens to sessions elsewhere, and drops idle ones, for as long as the process runs.
    pub async fn keep_sessions(self: Arc<Self>, mut inbox: Inbox) {
        let mut reap = tokio::time::interval(REAP_EVERY);
        loop {
            tokio::select! {
                Some(SessionNotice { session, event }) = inbox.next() => {
                    self.apply(session, event);
                }
                _ = reap.tick() => self.sessions.reap(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::Sealer;
    use crate::protocol::Level;

    fn sessions() -> Sessions {
        Sessions::new(&Fleet::new(&Default::default(), Sealer::new(["secret"])).unwrap().0)
    }

    fn new_token(sessions: &Sessions) -> String {
        Claims::assumed().seal(&sessions.fleet.sealer(), &Caller::anonymous())
    }

    fn open(sessions: &Sessions, token: &str) -> Option<SessionId> {
        sessions.open(token, &Caller::anonymous(), 100, Instant::now()).ok().map(|(id, ..)| id)
    }

    #[tokio::test]
    async fn of_too_many_ended_sessions_the_oldest_are_forgotten() {
        let sessions = Sessions { ended: latest(3), ..sessions() };
        let tokens = [(); 5].map(|()| new_token(&sessions));
        for token in &tokens {
            sessions.apply(open(&sessions, token).unwrap(), SessionEvent::Ended, 100);
            sessions.ended.run_pending_tasks();
        }
        assert_eq!(tokens.map(|token| open(&sessions, &token).is_some()), [true, true, false, false, false]);
    }

    #[tokio::test]
    async fn an_unused_session_leaves_memory_later_if_it_has_settings_and_its_token_still_works() {
        let error: Level = serde_json::from_str(r#""error""#).unwrap();
        for (minutes, level, stays) in
            [(9, None, true), (10, None, false), (1439, Some(error), true), (1440, Some(error), false)]
        {
            let sessions = sessions();
            let token = new_token(&sessions);
            let id = open(&sessions, &token).unwrap();
            for session in &sessions.live {
                let mut state = session.0.lock();
                (state.last_used, state.level) = (Instant::now() - Duration::from_mins(minutes), level);
            }
            sessions.reap();
            assert_eq!((sessions.live.contains_key(&id), open(&sessions, &token)), (stays, Some(id)));
        }
    }
}
