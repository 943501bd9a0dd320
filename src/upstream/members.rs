//! Which endpoints an upstream has, as its replicas come and go.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Upstream;
use super::endpoint::Endpoint;
use super::http::{Http, address_of};
use crate::config::{ReplicaSource, Replicas};

/// An endpoint that has left the set, perhaps only for a failed readiness probe, still serves its sessions and tasks.
const LEAVING_FOR: Duration = Duration::from_secs(60);
const RESOLVE_EVERY: Duration = Duration::from_secs(5);

impl Upstream {
    pub(super) fn locate(self: &Arc<Self>) -> Result<(), String> {
        let settings = &self.context.settings;
        match (&settings.url, &settings.replicas) {
            (None, _) => self.set_addresses(["stdio".into()])?,
            (Some(url), None) => self.set_addresses([address_of(&url.0)])?,
            (_, Some(Replicas::List(addresses))) => self.set_addresses(addresses.iter().cloned())?,
            (Some(url), Some(Replicas::From(ReplicaSource::Dns))) => {
                self.spawn(self.clone().follow_dns(address_of(&url.0)))
            }
            // Whoever watches the cluster calls `set_addresses`.
            (_, Some(Replicas::From(ReplicaSource::EndpointSlices))) => {}
        }
        Ok(())
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.context.retired.clone().run_until_cancelled_owned(work));
    }

    /// Replaces the set of endpoints. Those that stay keep their connections and sessions.
    pub fn set_addresses(self: &Arc<Self>, addresses: impl IntoIterator<Item = String>) -> Result<(), String> {
        let (context, before) = (&self.context, self.endpoints.load_full());
        let endpoint = |address: String| {
            if let Some(known) = before.iter().find(|known| *known.name == address) {
                return Ok(known.clone());
            }
            if let Some((returning, _)) = self.leaving.lock().extract_if(.., |(known, _)| *known.name == address).next()
            {
                return Ok(returning);
            }
            let http =
                context.settings.url.as_ref().map(|url| Http::new(context, &url.0, address.clone())).transpose()?;
            let endpoint = Endpoint::new(&address, http, context.retired.child_token());
            tokio::spawn(endpoint.removed.clone().run_until_cancelled_owned(self.clone().supervise(endpoint.clone())));
            Ok(endpoint)
        };
        let after = BTreeSet::from_iter(addresses).into_iter().map(endpoint).collect::<Result<Vec<_>, String>>()?;
        for gone in before.iter().filter(|known| !after.iter().any(|kept| Arc::ptr_eq(known, kept))) {
            let may_hold_state =
                gone.profile().is_some_and(|profile| profile.offers_tasks || !profile.version.is_stateless());
            let grace = if may_hold_state { LEAVING_FOR } else { Duration::ZERO };
            self.leaving.lock().push((gone.clone(), Instant::now() + grace));
        }
        self.endpoints.store(Arc::new(after));
        self.see_off();
        self.located.cancel();
        Ok(())
    }

    pub(super) fn see_off(&self) {
        for (gone, _) in self.leaving.lock().extract_if(.., |(_, until)| *until <= Instant::now()) {
            gone.removed.cancel();
            self.sessions.release(|key| key.endpoint == gone.name);
        }
    }

    pub(super) async fn until_seen_off(&self, endpoint: &Endpoint) {
        endpoint.removed.cancelled().await;
        // A retired upstream has nowhere better to go, and serves its listeners until they move.
        if self.context.retired.is_cancelled() {
            std::future::pending().await
        }
    }

    async fn follow_dns(self: Arc<Self>, name: String) {
        loop {
            // A failed look-up leaves the known endpoints to their health checks.
            let found = tokio::net::lookup_host(&name).await.map_err(|error| error.to_string());
            if let Err(cause) = found.and_then(|found| self.set_addresses(found.map(|address| address.to_string()))) {
                tracing::warn!(upstream = self.name(), cause, "cannot find the upstream's replicas");
                self.located.cancel();
            }
            tokio::time::sleep(RESOLVE_EVERY).await;
        }
    }
}
