//! Wires the layers together, and takes them down again.

mod cluster;
mod ports;
mod reload;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use cluster::Cluster;
pub use ports::Ports;

use crate::access::Access;
use crate::admin::Admin;
use crate::catalog::Pins;
use crate::config::{Config, Tls};
use crate::fleet::{Fleet, Sealer};
use crate::front::{self, Front, Generation};
use crate::observe::{METRICS, activity};
use crate::route::{Hub, Router};
use crate::upstream::{Remote, Services, client_config};

/// A burst of endpoint changes is taken in at this pace.
const ASSIGN_GAP: Duration = Duration::from_millis(100);
/// For sessions to be deleted, children to exit and the audit log to be written.
const CLEANUP: Duration = Duration::from_secs(3);

/// A gateway that talks to its upstreams, whether or not it listens.
pub struct Gateway {
    pub front: Arc<Front>,
    services: Services,
    /// As the file has it, without what was discovered.
    configured: Config,
    cluster: Option<Arc<Cluster>>,
}

/// A gateway's open sockets.
pub struct Listening {
    pub url: String,
    pub admin_url: String,
    admin: Arc<Admin>,
    serving: JoinHandle<()>,
}

/// Checks what the configuration's files hold, without starting or writing anything.
pub fn check_files(config: &Config) -> Result<(), String> {
    let (fleet, _) = Fleet::new(&Default::default(), Sealer::new([]))?;
    let access = Access::new(config, &fleet, None)?;
    if matches!(config.listen.tls, Tls::Files(_)) {
        front::check_certificate(config, &access)?;
    }
    for (name, upstream) in &config.upstreams {
        client_config(&upstream.tls).map_err(|cause| format!("upstreams.{name}: {cause}"))?;
    }
    config.catalog.pins.then(|| Pins::load(&config.catalog.pin_file)).transpose().map(drop)
}

fn with_discovered(cluster: &Option<Arc<Cluster>>, configured: &Config) -> Config {
    cluster.iter().fold(configured.clone(), |config, cluster| cluster.extend(config))
}

impl Gateway {
    pub async fn start(configured: Config) -> Result<Self, String> {
        LazyLock::force(&activity::STARTED);
        let cluster = match &configured.kubernetes {
            Some(settings) => Some(Cluster::connect(settings).await?),
            None => None,
        };
        let config = with_discovered(&cluster, &configured);
        let (fleet, [sessions, calls, mut usage]) = Fleet::new(&config.fleet, Sealer::from_config(&config)?)?;
        let services = Services {
            remote: Remote::new(&fleet),
            fleet,
            exit: CancellationToken::new(),
            cleanup: TaskTracker::new(),
        };
        let router = Router::new(config, &Hub::new(services.clone()), None)?;
        let front = Front::new(Generation::new(router, None)?);
        METRICS.config_valid.set(1);

        tokio::spawn(front.clone().keep_sessions(sessions));
        let current = front.clone();
        let find = move |name: &str| Some(current.router().catalog.source(name)?.upstream.clone());
        tokio::spawn(services.remote.clone().run(calls, find));
        let current = front.clone();
        tokio::spawn(async move {
            while let Some(usage) = usage.next().await {
                current.router().access.limits.absorb(usage);
            }
        });
        if let Some(cluster) = cluster.clone() {
            let (current, mut changes) = (front.clone(), cluster.changes.clone());
            tokio::spawn(async move {
                cluster.assign(&current.router());
                while changes.changed().await.is_ok() {
                    cluster.assign(&current.router());
                    tokio::time::sleep(ASSIGN_GAP).await;
                }
            });
        }
        Ok(Self { front, services, configured, cluster })
    }

    pub fn listen(&self, ports: Ports) -> Result<Listening, String> {
        let router = self.front.router();
        let ((listener, address), (admin_listener, admin_address)) = (ports.main.listen()?, ports.admin.listen()?);
        let front = self.front.clone();
        let admin = Admin::new(move || front.router());
        tokio::spawn(admin.clone().serve(admin_listener));
        let scheme = if router.config.listen.tls == Tls::Off { "http" } else { "https" };
        let (url, admin_url) = (format!("{scheme}://{address}/mcp"), format!("http://{admin_address}"));
        let ca =
            (router.config.listen.tls == Tls::LocalCa).then(|| front::ca_file(&router.config).display().to_string());
        tracing::info!(url, ca, admin = admin_url, upstreams = router.catalog.sources.len(), "listening");
        Ok(Listening { url, admin_url, admin, serving: tokio::spawn(self.front.clone().serve(listener)) })
    }

    /// Waits until every upstream has been heard from, or has had its chance.
    pub async fn settle(&self) {
        self.front.router().catalog.settle(None).await;
        self.services.fleet.settle().await;
    }

    /// Turns unready, keeps serving while load balancers notice, and then lets calls finish.
    pub async fn drain(&self, listening: Listening) {
        let listen = self.front.router().config.listen.clone();
        let usual = Duration::from_secs(if listen.address.0.ip().is_loopback() { 0 } else { 5 });
        tracing::info!("draining");
        listening.admin.set_ready(false);
        self.front.drain();
        tokio::time::sleep(listen.drain_delay.map_or(usual, |delay| delay.0)).await;
        self.services.remote.drain();
        self.front.closing.cancel();
        let finished = async {
            let _ = listening.serving.await;
            // Calls of session-era clients that have hung up, parked calls, and calls for other replicas.
            while METRICS.in_flight.get() > 0 {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        if tokio::time::timeout(listen.drain_timeout.0, finished).await.is_err() {
            tracing::warn!(calls = METRICS.in_flight.get(), "calls were still running after `listen.drain_timeout`");
        }
    }

    /// Ends upstream sessions and child processes, and writes out the audit log.
    pub async fn stop(&self) {
        let _ = tokio::time::timeout(CLEANUP / 3, self.services.remote.leave()).await;
        self.services.exit.cancel();
        self.services.cleanup.close();
        let _ = tokio::time::timeout(CLEANUP, self.services.cleanup.wait()).await;
        let generation = self.front.generation();
        if let Some(audit) = &generation.audit {
            audit.flush(CLEANUP).await;
        }
        if let Some(tracer) = &generation.tracer {
            let _ = tokio::time::timeout(CLEANUP / 3, tracer.export()).await;
        }
    }
}

impl Listening {
    pub fn set_ready(&self) {
        self.admin.set_ready(true);
        tracing::info!("ready");
    }
}
