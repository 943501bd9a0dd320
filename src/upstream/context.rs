//! What all parts of one upstream know.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use tokio::sync::watch;
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Remote;
use crate::call::{Failure, Kind};
use crate::config::{self, AuthKind, Config};
use crate::fleet::Fleet;

/// What all upstreams share for as long as the process runs.
#[derive(Clone)]
pub struct Services {
    pub fleet: Arc<Fleet>,
    pub remote: Arc<Remote>,
    /// Ends every upstream session and child process.
    pub exit: CancellationToken,
    /// The work of ending them, which the process waits for.
    pub cleanup: TaskTracker,
}

/// The settings outside its own table that an upstream is built from.
#[derive(Clone, PartialEq)]
pub struct Environment {
    message_limit: usize,
    pub parked_calls: usize,
    /// The `iss` of the gateway's own JWTs, if the upstream gets any.
    pub issuer: Option<String>,
}

impl Environment {
    pub fn of(config: &Config, upstream: &config::Upstream) -> Self {
        let issuer =
            || config.listen.public_url.as_ref().map_or("portico".into(), |url| url.0.origin().ascii_serialization());
        let gets_jwts = upstream.auth.as_ref().is_some_and(|auth| auth.kind == AuthKind::CallerJwt);
        Self {
            message_limit: config.caps.response_bytes.0,
            parked_calls: config.caps.parked_calls,
            issuer: gets_jwts.then(issuer),
        }
    }
}

pub struct Context {
    pub name: Arc<str>,
    pub settings: config::Upstream,
    pub environment: Environment,
    pub services: Services,
    pub tls: Option<TlsConnector>,
    pub processes: AtomicUsize,
    /// Ticks when an endpoint comes up or changes what it offers.
    pub changed: watch::Sender<()>,
    /// Set when the configuration no longer has this upstream. Calls finish; background work stops.
    pub retired: CancellationToken,
}

impl Context {
    pub fn fail(&self, kind: Kind, cause: impl Display) -> Failure {
        Failure::of_upstream(kind, &self.name, cause)
    }

    pub fn broken(&self, cause: impl Display) -> Failure {
        self.fail(Kind::Broken, cause)
    }

    pub fn timed_out(&self, setting: &str, limit: Duration) -> Failure {
        self.fail(Kind::Timeout, format_args!("did not answer within {limit:?} (`timeouts.{setting}`)"))
    }

    /// Runs housekeeping under `timeouts.list`.
    pub fn promptly<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> impl Future<Output = Result<T, Failure>> {
        // Boxed, so that rare work does not swell the futures and stack frames of every call.
        let (work, limit) = (Box::pin(work), self.settings.timeouts.list.0);
        async move { tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(self.timed_out("list", limit))) }
    }

    pub fn message_limit(&self) -> usize {
        self.environment.message_limit
    }
}
