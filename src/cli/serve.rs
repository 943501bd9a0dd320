//! `portico serve`

use std::path::PathBuf;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::SignalKind;

use super::Error;
use super::signals::{StopSignals, listen_for};
use crate::config::Config;
use crate::gateway::{Gateway, Listening, Ports};
use crate::observe::logs;

/// Serves until SIGTERM or SIGINT, reloading from `path` if there is one. A second signal cuts the drain short.
pub async fn run(
    config: Config,
    path: Option<PathBuf>,
    on_ready: impl FnOnce(&Config, &Listening),
) -> Result<(), Error> {
    logs::start(&config.log);
    // The usual soft limit of 1024 descriptors is about 500 calls at once.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(most.unwrap_or(u64::MAX).min(1 << 20)), maximum: most });
    let (mut stop, hangups) = (StopSignals::new()?, listen_for(SignalKind::hangup())?);

    let ports = Ports::take(&config).map_err(Error::Failed)?;
    let gateway = Gateway::start(config).await.map_err(Error::Usage)?;
    let served = async {
        let listening = gateway.listen(ports).map_err(Error::Failed)?;
        let reloading = async {
            if let Some(path) = path {
                gateway.watch(&path, hangups).await;
            }
        };
        let becoming_ready = async {
            gateway.settle().await;
            listening.set_ready();
            on_ready(&gateway.front.router().config, &listening);
        };
        tokio::select! {
            _ = async { tokio::join!(reloading, becoming_ready, std::future::pending::<()>()) } => {}
            () = stop.next() => {}
        }
        tokio::select! {
            () = gateway.drain(listening) => {}
            () = stop.next() => {}
        }
        Ok(())
    };
    let outcome = served.await;
    gateway.stop().await;
    outcome
}
