//! Sending a request: the choice of endpoint, and another attempt when the first provably did not run.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use http::HeaderValue;

use super::credentials::Credential;
use super::detect::{Profile, suggests_other_era};
use super::endpoint::{Endpoint, Lease};
use super::http::Download;
use super::session;
use super::{Upstream, stateless};
use crate::call::{Body, Call, Failure, Kind, Origin, Reply, Upload};
use crate::protocol::splice::Splice;
use crate::protocol::{Method, Object, headers};

/// A result, and the endpoint that any task in it lives on.
pub struct Served {
    pub result: Object,
    pub endpoint: Arc<str>,
}

/// A `tools/call` whose body is streamed.
pub struct Relay<'a> {
    pub origin: &'a Origin,
    /// The tool's own name, as `Mcp-Name` spells it.
    pub name: &'a HeaderValue,
    pub upload: &'a Upload,
    pub splice: &'a (dyn Fn() -> Option<Splice> + Sync),
}

pub struct Relayed {
    pub response: http::Response<Download>,
    pub endpoint: Lease,
    pub offers_tasks: bool,
}

/// What has been tried for one request.
struct Attempts<'a> {
    origin: &'a Origin,
    credential: Arc<Credential>,
    may_renew_token: bool,
    may_redetect: bool,
    endpoints_left: usize,
}

impl Upstream {
    /// Serves one stateless request. `pin` names the endpoint that holds a task.
    pub async fn call(&self, call: &Call, pin: Option<&str>) -> Result<Served, Failure> {
        loop {
            let attempts = self.attempts(&call.origin, self.credentials.get(&call.origin).await?);
            let may_forward = self.context.services.fleet.is_shared();
            if let Some(served) = self.timed(call, self.call_as(call, attempts, pin, may_forward)).await? {
                return Ok(served);
            }
        }
    }

    pub(super) async fn call_for_replica(&self, call: &Call, credential: Arc<Credential>) -> Reply {
        // Only the replica that asked has the client's headers and token, so a refusal goes back for it to renew.
        let attempts = Attempts { may_renew_token: false, ..self.attempts(&call.origin, credential) };
        let served = self.timed(call, self.call_as(call, attempts, None, false)).await?;
        served
            .map(|served| served.result)
            .ok_or_else(|| self.broken("has lost the replica that held this subscription"))
    }

    async fn timed<T>(&self, call: &Call, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        // Lists are timed as a whole, and a subscription lasts as long as it is wanted.
        let is_timed = call.request.method != Method::Listen && !call.request.method.as_str().ends_with("/list");
        let limit = if is_timed { self.call_timeout() } else { Duration::MAX };
        tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(self.call_timed_out()))
    }

    /// `None` means that a subscription must start again elsewhere, and with a token that is still good.
    async fn call_as(
        &self,
        call: &Call,
        mut attempts: Attempts<'_>,
        pin: Option<&str>,
        may_forward: bool,
    ) -> Result<Option<Served>, Failure> {
        if let Some(ticket) = self.parking.ticket(call) {
            let result = Box::pin(self.resume(&ticket, call, &attempts.credential)).await?;
            return Ok(Some(Served { result, endpoint: "".into() }));
        }
        session::refuse_client_errors(call)?;
        loop {
            let mut endpoint = self.choose(|endpoint| match pin {
                Some(pin) => *endpoint.name == *pin,
                None => self.sessions.has(&self.key(call, endpoint, &attempts.credential)),
            })?;
            if pin.is_some_and(|pin| *endpoint.name != *pin) && self.context.settings.replicas.is_some() {
                return Err(self.context.fail(Kind::Unreachable, "has lost the replica that held this task"));
            }
            let is_subscription = call.request.method == Method::Listen;
            if is_subscription {
                endpoint.stop_counting();
            }
            let profile = self.profile_of(&endpoint, &attempts.credential).await?;
            let attempt = async {
                match &endpoint.http {
                    Some(http) if profile.version.is_stateless() => {
                        Some(stateless::call(&self.context, http, &attempts.credential, call).await)
                    }
                    _ => {
                        Box::pin(self.on_session(call, (&endpoint, &profile), &attempts.credential, may_forward)).await
                    }
                }
            };
            let reply = tokio::select! {
                biased;
                reply = attempt => reply,
                // Unlike a call, it would never end by itself, and would hear nothing of the endpoints that now serve.
                () = self.until_seen_off(&endpoint), if is_subscription => return Ok(None),
            };
            match reply {
                Some(Ok(result)) => return Ok(Some(Served { result, endpoint: endpoint.name.clone() })),
                Some(Err(failure)) => Box::pin(self.recover(failure, (&endpoint, &profile), &mut attempts)).await?,
                None => {}
            }
        }
    }

    /// Streams a call. `None` means that the endpoint is not verified, and the body is still whole.
    pub async fn relay(&self, relay: Relay<'_>) -> Result<Option<Relayed>, Failure> {
        let Relay { origin, upload, .. } = relay;
        let mut attempts = self.attempts(origin, self.credentials.get(origin).await?);
        loop {
            let endpoint = self.choose(|_| false)?;
            let profile = self.profile_of(&endpoint, &attempts.credential).await?;
            let (Some(http), None) = (&endpoint.http, profile.unverified) else { return Ok(None) };
            let parts = || {
                let mut head = stateless::head(&attempts.credential, &Method::CallTool, Some(relay.name.clone()));
                headers::copy(&origin.headers, &mut head, |name| {
                    headers::is_param(name) || headers::is_trace_context(name)
                });
                Some((head, Body::stream(upload.stream((relay.splice)())?)))
            };
            let failure = match http.send(http::Method::POST, None, parts).await {
                Ok(response) => return Ok(Some(Relayed { response, endpoint, offers_tasks: profile.offers_tasks })),
                Err(failure) => upload.fault().map_or(Ok(failure), Err)?,
            };
            Box::pin(self.recover(failure.clone(), (&endpoint, &profile), &mut attempts)).await?;
            if !upload.can_replay() {
                return Err(failure);
            }
        }
    }

    fn attempts<'a>(&self, origin: &'a Origin, credential: Arc<Credential>) -> Attempts<'a> {
        Attempts {
            origin,
            credential,
            may_renew_token: true,
            may_redetect: true,
            endpoints_left: self.endpoints.load().len(),
        }
    }

    /// The endpoint that `holds` something of the caller's, unless it is down, or else the best one.
    fn choose(&self, holds: impl Fn(&Endpoint) -> bool) -> Result<Lease, Failure> {
        if self.context.settings.replicas.is_some()
            && let Some((leaving, _)) =
                self.leaving.lock().iter().find(|(endpoint, _)| endpoint.is_up() && holds(endpoint))
        {
            return Ok(Lease::new(leaving));
        }
        let endpoints = self.endpoints.load();
        let best = match &endpoints[..] {
            [only] => Some(only),
            all => all.iter().find(|endpoint| endpoint.is_up() && holds(endpoint)).or_else(|| {
                // Starting at a moving point spreads calls evenly among equals.
                let (before, after) = all.split_at(self.turn.fetch_add(1, Relaxed) % all.len().max(1));
                after.iter().chain(before).min_by_key(|endpoint| endpoint.rank())
            }),
        };
        let best = best.ok_or_else(|| self.context.fail(Kind::Unreachable, "has no endpoints"))?;
        if let Some(outage) = &*best.outage.load() {
            best.check_soon.notify_one();
            return Err((**outage).clone());
        }
        Ok(Lease::new(best))
    }

    async fn profile_of(&self, endpoint: &Endpoint, credential: &Arc<Credential>) -> Result<Arc<Profile>, Failure> {
        match endpoint.profile() {
            Some(profile) => Ok(profile),
            None => Box::pin(self.examine(endpoint, credential, Instant::now())).await,
        }
    }

    /// What the upstream offers this caller, waiting for detection if need be.
    pub async fn profile_for(&self, origin: &Origin) -> Result<Arc<Profile>, Failure> {
        let _ = tokio::time::timeout(self.context.settings.timeouts.connect.0, self.located.cancelled()).await;
        self.profile_of(&*self.choose(|_| false)?, &self.credentials.get(origin).await?).await
    }

    /// Returns `Ok` if the request provably did not run and another attempt may fare better.
    async fn recover(
        &self,
        failure: Failure,
        (endpoint, profile): (&Endpoint, &Profile),
        attempts: &mut Attempts<'_>,
    ) -> Result<(), Failure> {
        let worth_another = match failure.kind {
            Kind::Unreachable if endpoint.http.is_some() => {
                self.eject(endpoint, &failure);
                endpoint.check_soon.notify_one();
                attempts.endpoints_left = attempts.endpoints_left.saturating_sub(1);
                attempts.endpoints_left > 0
            }
            Kind::Refused(401) if std::mem::take(&mut attempts.may_renew_token) => {
                let has_another = self.credentials.reject(attempts.origin, &attempts.credential).await;
                attempts.credential = self.credentials.get(attempts.origin).await?;
                has_another
            }
            // What answers next may be other software, which the probe has not seen.
            Kind::Broken | Kind::Unreachable => {
                endpoint.check_soon.notify_one();
                false
            }
            _ if suggests_other_era(&failure) && std::mem::take(&mut attempts.may_redetect) => self
                .context
                .promptly(self.has_changed_era(endpoint, profile, &attempts.credential))
                .await
                .unwrap_or(false),
            _ => false,
        };
        if worth_another { Ok(()) } else { Err(failure) }
    }

    /// One cheap request tells a client's bad request from a changed server, before a whole detection does.
    async fn has_changed_era(
        &self,
        endpoint: &Endpoint,
        profile: &Profile,
        credential: &Arc<Credential>,
    ) -> Result<bool, Failure> {
        let since = Instant::now();
        if self.is_unchanged(endpoint, (profile, false), credential).await.unwrap_or(false) {
            return Ok(false);
        }
        Ok(!self.examine(endpoint, credential, since).await?.speaks_like(profile))
    }
}
