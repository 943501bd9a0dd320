//! Keeps what is known of each endpoint true: health checks, ejection and recovery.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::credentials::Credential;
use super::detect::Profile;
use super::endpoint::Endpoint;
use super::session::Owner;
use super::{Backoff, Upstream};
use crate::call::{Failure, Kind, Origin};

const CHECK_EVERY: Duration = Duration::from_secs(10);
/// How often the probe is repeated, and a session-era server is asked whether it has been upgraded.
const EXAMINE_EVERY: Duration = Duration::from_secs(300);
/// Calls to an endpoint that is down bring its next check forward, but no closer than this to the last.
const CHECK_GAP: Duration = Duration::from_millis(200);
const SUSPECT_AFTER: Duration = Duration::from_secs(3);

impl Upstream {
    pub(super) async fn supervise(self: Arc<Self>, endpoint: Arc<Endpoint>) {
        let mut backoff = Backoff::up_to(if endpoint.http.is_some() { CHECK_EVERY / 2 } else { CHECK_EVERY * 3 });
        let mut last_thorough = Instant::now();
        loop {
            let thorough = last_thorough.elapsed() > EXAMINE_EVERY;
            if thorough {
                last_thorough = Instant::now();
            }
            let mut check = Box::pin(self.check(&endpoint, thorough));
            if tokio::time::timeout(SUSPECT_AFTER, &mut check).await.is_err() {
                endpoint.is_suspect.store(true, Relaxed);
                (&mut check).await;
            }
            drop(check);
            endpoint.is_suspect.store(false, Relaxed);
            endpoint.was_checked.store(true, Relaxed);

            if endpoint.is_up() {
                backoff.reset();
            }
            let wait = if endpoint.is_up() { CHECK_EVERY } else { backoff.step() };
            // Starting a process is too dear to do again for every call that finds it down.
            let gap = if endpoint.is_up() || endpoint.http.is_some() { CHECK_GAP.min(wait) } else { wait };
            let due = tokio::time::Instant::now() + wait;
            tokio::time::sleep(gap).await;
            let _ = tokio::time::timeout_at(due, endpoint.check_soon.notified()).await;
        }
    }

    async fn check(&self, endpoint: &Endpoint, thorough: bool) {
        let (origin, began) = (Origin::gateway(), Instant::now());
        let credential = match self.credentials.get(&origin).await {
            Ok(credential) => credential,
            Err(failure) => return self.eject(endpoint, &failure),
        };
        if let Some(profile) = endpoint.profile().filter(|_| endpoint.is_up()) {
            match self.context.promptly(self.is_unchanged(endpoint, (&profile, thorough), &credential)).await {
                Ok(true) => return,
                Err(failure) if failure.kind == Kind::Refused(429) => return,
                Err(failure) if failure.kind == Kind::Timeout => return self.eject(endpoint, &failure),
                // The next check, and the next call, will fetch a new token.
                Err(failure)
                    if failure.kind == Kind::Refused(401)
                        && !self.context.settings.knows_callers()
                        && self.credentials.reject(&origin, &credential).await =>
                {
                    return;
                }
                _ => {}
            }
        }
        let _ = self.examine(endpoint, &credential, began).await;
    }

    /// Detects and probes, unless that has been done since `since`.
    pub(super) async fn examine(
        &self,
        endpoint: &Endpoint,
        credential: &Arc<Credential>,
        since: Instant,
    ) -> Result<Arc<Profile>, Failure> {
        let mut ended = endpoint.examination.lock().await;
        if ended.is_some_and(|ended| ended > since) {
            match (endpoint.outage(), endpoint.profile()) {
                (Some(outage), _) => return Err((*outage).clone()),
                (None, Some(profile)) => return Ok(profile),
                (None, None) => {}
            }
        }
        let caller = Some(&**credential).filter(|credential| !credential.key.is_empty());
        let detected = self.context.promptly(self.detect(endpoint, credential)).await;
        let detected = detected.map(|profile| Arc::new(profile.learnt_by(caller)));
        *ended = Some(Instant::now());
        match &detected {
            Ok(profile) => self.admit(endpoint, profile),
            Err(failure) if failure.kind == Kind::Refused(429) && endpoint.is_up() => {}
            // One caller's bad luck says nothing about the others'.
            Err(failure) if caller.is_some() && failure.kind != Kind::Unreachable => {}
            // It is there, but speaks only to callers, so the next of them will examine it.
            Err(failure)
                if matches!(failure.kind, Kind::Refused(_) | Kind::Malformed | Kind::Upstream)
                    && self.context.settings.knows_callers() =>
            {
                let was_down = endpoint.outage.swap(None).is_some();
                if was_down || endpoint.profile().is_some_and(|profile| profile.examined.elapsed() > EXAMINE_EVERY) {
                    endpoint.profile.store(None);
                }
            }
            Err(failure) => self.eject(endpoint, failure),
        }
        detected.map_err(|failure| endpoint.outage().map_or(failure, |outage| (*outage).clone()))
    }

    fn admit(&self, endpoint: &Endpoint, profile: &Arc<Profile>) {
        let before = endpoint.profile.swap(Some(profile.clone()));
        let was_down = endpoint.outage.swap(None).is_some();
        endpoint.was_checked.store(true, Relaxed);
        if before.as_ref().is_some_and(|before| !before.speaks_like(profile)) {
            self.sessions.release(|key| key.endpoint == endpoint.name && key.owner != Owner::Gateway);
        }
        if was_down || before.is_none_or(|before| !before.is_like(profile)) {
            let (version, transport) = (profile.version.as_str(), profile.transport());
            tracing::info!(
                upstream = self.name(),
                version,
                transport,
                checked_because = profile.unverified,
                "upstream is up"
            );
            self.context.changed.send_replace(());
        }
    }

    pub(super) fn eject(&self, endpoint: &Endpoint, failure: &Failure) {
        let mut outage = Failure { kind: Kind::Unreachable, ..failure.clone() };
        if !outage.error.message.starts_with("Upstream `") {
            outage = self.context.fail(Kind::Unreachable, format_args!("refused the gateway: {failure}"));
        }
        if endpoint.outage.swap(Some(Arc::new(outage))).is_none() {
            tracing::warn!(
                upstream = self.name(),
                endpoint = &*endpoint.name,
                cause = failure.to_string(),
                "upstream is down"
            );
        }
    }
}
