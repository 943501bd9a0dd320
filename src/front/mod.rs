//! The door that clients come through. Behind it, every one of them speaks 2026-07-28.

mod backlog;
mod connection;
mod delivery;
mod endpoint;
mod guard;
mod head;
mod listener;
mod metadata;
mod notifications;
mod refusal;
mod reply;
mod session;
mod stateless;
mod stdio;
mod streamed;
mod tls;
mod watchdog;
mod work;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::ArcSwap;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use refusal::plain_response;
pub use reply::{Answer, Served};
pub use stateless::validate;
pub use tls::{ca_file, check_certificate};
pub use work::Work;

use crate::config;
use crate::observe::{Audit, Tracer};
use crate::protocol::headers;
use crate::route::Router;
use crate::upstream::ProviderClient;
use guard::Guard;

/// Everything that a reload replaces at once.
pub struct Generation {
    pub router: Arc<Router>,
    pub audit: Option<Arc<Audit>>,
    pub tracer: Option<Arc<Tracer>>,
    guard: Guard,
    tls: Option<tls::Served>,
}

impl Generation {
    pub fn new(router: Arc<Router>, before: Option<&Self>) -> Result<Self, String> {
        let config = &router.config;
        let open_audit = |settings: &config::Audit| match before.and_then(|before| before.audit.clone()) {
            Some(audit) if audit.settings == *settings => Ok(audit),
            _ => Audit::open(settings).map(Arc::new).map_err(|cause| format!("audit.file: {cause}")),
        };
        let start_tracer = |settings: &config::Traces| match before.and_then(|before| before.tracer.clone()) {
            Some(tracer) if tracer.settings == *settings => Ok(tracer),
            _ => {
                let client = ProviderClient::trusting(&settings.ca).map_err(|cause| format!("traces: {cause}"))?;
                let headers = headers::map_of(settings.headers.iter().map(|(name, value)| (&**name, value.expose())));
                Ok::<_, String>(Tracer::start(settings, client.0, headers))
            }
        };
        Ok(Self {
            tracer: config.traces.as_ref().map(start_tracer).transpose()?,
            audit: config.audit.as_ref().map(open_audit).transpose()?,
            guard: Guard::new(&config.listen)?,
            tls: tls::Served::new(
                config,
                router.access.certificate_verifier.clone(),
                // A resumed session is not asked for a certificate again.
                before
                    .filter(|before| before.router.config.auth.client_certs == config.auth.client_certs)
                    .and_then(|before| before.tls.as_ref()),
            )?,
            router,
        })
    }
}

pub struct Front {
    current: ArcSwap<Generation>,
    reloads: watch::Sender<()>,
    sessions: session::Sessions,
    is_draining: AtomicBool,
    /// No more connections are accepted, and notification streams end.
    pub closing: CancellationToken,
}

impl Front {
    pub fn new(generation: Generation) -> Arc<Self> {
        tls::report_expiry(generation.tls.as_ref());
        Arc::new(Self {
            sessions: session::Sessions::new(&generation.router.hub.services.fleet),
            current: ArcSwap::from_pointee(generation),
            reloads: watch::Sender::new(()),
            is_draining: AtomicBool::new(false),
            closing: CancellationToken::new(),
        })
    }

    pub fn generation(&self) -> Arc<Generation> {
        self.current.load_full()
    }

    pub fn router(&self) -> Arc<Router> {
        self.current.load().router.clone()
    }

    /// From now on, clients are asked to take their next request elsewhere.
    pub fn drain(&self) {
        self.is_draining.store(true, Relaxed);
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }

    /// Calls that have begun finish as they began.
    pub fn replace(&self, generation: Generation) {
        tls::report_expiry(generation.tls.as_ref());
        self.current.store(Arc::new(generation));
        self.reloads.send_replace(());
    }
}
