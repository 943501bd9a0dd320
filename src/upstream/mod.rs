//! The servers behind the gateway. From outside, every one of them speaks 2026-07-28.

mod affinity;
mod attempt;
mod backoff;
mod context;
mod credentials;
mod detect;
mod endpoint;
mod health;
mod http;
mod members;
mod peer;
mod probe;
mod remote;
mod session;
mod stateless;
mod tidy;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;

pub use self::http::Download;
pub use self::http::provider::ProviderClient;
pub use self::http::tls::{client_config, crypto};
pub use attempt::{Relay, Relayed};
pub use backoff::Backoff;
use context::Context;
pub use context::{Environment, Services};
use credentials::Credentials;
pub use credentials::public_keys;
pub use detect::Profile;
pub use endpoint::{Endpoint, Lease};
pub use remote::Remote;
use session::{Owner, Parking, Sessions};

use crate::call::{Failure, Origin, SessionId};
use crate::config;

pub struct Upstream {
    context: Arc<Context>,
    credentials: Credentials,
    endpoints: ArcSwap<Vec<Arc<Endpoint>>>,
    /// Endpoints that get nothing new, and until when they are kept.
    leaving: Mutex<Vec<(Arc<Endpoint>, Instant)>>,
    /// Set once the endpoints have been looked up for the first time.
    located: CancellationToken,
    turn: AtomicUsize,
    sessions: Sessions,
    parking: Parking,
}

impl Upstream {
    /// Starts watching the server in the background, until [`Self::retire`]. Parked calls of `before` carry over.
    pub fn new(
        name: &str,
        settings: &config::Upstream,
        environment: &Environment,
        services: &Services,
        before: Option<&Self>,
    ) -> Result<Arc<Self>, String> {
        let is_https = settings.url.as_ref().is_some_and(|url| url.0.scheme() == "https");
        let tls = is_https.then(|| client_config(&settings.tls)).transpose()?;
        let context = Arc::new(Context {
            name: name.into(),
            settings: settings.clone(),
            environment: environment.clone(),
            services: services.clone(),
            tls: tls.map(|config| TlsConnector::from(Arc::new(config))),
            processes: AtomicUsize::new(0),
            changed: watch::Sender::new(()),
            retired: services.exit.child_token(),
        });
        let upstream = Arc::new(Self {
            credentials: Credentials::new(&context)?,
            endpoints: ArcSwap::default(),
            leaving: Mutex::default(),
            located: CancellationToken::new(),
            turn: AtomicUsize::new(0),
            sessions: Sessions::new(&context),
            parking: Parking::new(&context, before.map(|before| &before.parking)),
            context,
        });
        upstream.locate().inspect_err(|_| upstream.retire())?;
        tokio::spawn(tidy::tidy(Arc::downgrade(&upstream), services.fleet.connections()));
        Ok(upstream)
    }

    pub fn name(&self) -> &str {
        &self.context.name
    }

    /// Only what [`config::Upstream::for_connecting`] keeps is sure to be current.
    pub fn settings(&self) -> &config::Upstream {
        &self.context.settings
    }

    pub fn is_built_from(&self, settings: &config::Upstream, environment: &Environment) -> bool {
        self.context.settings.for_connecting() == settings.for_connecting() && self.context.environment == *environment
    }

    /// Stops background work. Sessions and processes end once the last call has.
    pub fn retire(&self) {
        self.context.retired.cancel();
    }

    pub fn retired(&self) -> &CancellationToken {
        &self.context.retired
    }

    /// Ticks when an endpoint comes up or changes what it offers.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.context.changed.subscribe()
    }

    pub fn endpoints(&self) -> Arc<Vec<Arc<Endpoint>>> {
        self.endpoints.load_full()
    }

    pub fn is_up(&self) -> bool {
        self.endpoints.load().iter().any(|endpoint| endpoint.is_up())
    }

    /// Whether every endpoint is known to be down.
    pub fn is_down(&self) -> bool {
        // Until the first look-up has ended, having no endpoints says nothing.
        self.located.is_cancelled() && self.endpoints.load().iter().all(|endpoint| endpoint.outage.load().is_some())
    }

    /// What a healthy endpoint offers, or else what any last did.
    pub fn profile(&self) -> Option<Arc<Profile>> {
        let endpoints = self.endpoints.load();
        endpoints
            .iter()
            .filter(|endpoint| endpoint.is_up())
            .chain(endpoints.iter())
            .find_map(|endpoint| endpoint.profile())
    }

    /// Whether calls may be routed by their headers alone.
    pub fn is_verified(&self) -> bool {
        let endpoints = self.endpoints.load();
        let mut verdicts = (endpoints.iter().filter(|endpoint| endpoint.outage.load().is_none()))
            .filter_map(|endpoint| endpoint.profile.load().as_ref().map(|profile| profile.unverified.is_none()));
        verdicts.next() == Some(true) && verdicts.all(|is_verified| is_verified)
    }

    /// Equal for callers that the upstream cannot tell apart.
    pub fn credential_key(&self, origin: &Origin) -> Arc<str> {
        self.credentials.key(origin)
    }

    pub fn call_timeout(&self) -> Duration {
        self.context.settings.timeouts.call.0
    }

    pub fn call_timed_out(&self) -> Failure {
        self.context.timed_out("call", self.call_timeout())
    }

    /// `cause` continues the sentence "Upstream `name` …".
    pub fn broken(&self, cause: impl std::fmt::Display) -> Failure {
        self.context.broken(cause)
    }

    /// Runs `work` under `timeouts.list`.
    pub fn promptly<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> impl Future<Output = Result<T, Failure>> {
        self.context.promptly(work)
    }

    pub fn message_limit(&self) -> usize {
        self.context.message_limit()
    }

    /// Ends what a client session held here.
    pub fn end_session(&self, client: SessionId) {
        self.parking.release(client);
        self.sessions.release(|key| key.owner == Owner::Session(client));
    }

    pub fn open_sessions(&self) -> usize {
        self.sessions.count()
    }

    pub fn processes(&self) -> usize {
        self.context.processes.load(Relaxed)
    }

    pub fn parked_calls(&self) -> usize {
        self.parking.count()
    }
}
