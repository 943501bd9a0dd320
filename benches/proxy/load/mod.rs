//! The load: one request, repeated for a fixed time.

mod h2load;
pub mod handshakes;
pub mod paced;
mod turns;
mod wrk;

use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::process::{Process, pinned};
use crate::request::Request;
use crate::rig::Rig;
use crate::scenario::{Scenario, Transport};

/// The clients offer nothing else, so both proxies do the same cryptography.
pub const CIPHER: &str = "TLS_AES_128_GCM_SHA256";
pub const GROUP: &str = "X25519";
const GRACE_SECONDS: u64 = 20;

#[derive(Default, Deserialize, Serialize)]
pub struct Load {
    /// Requests that were answered in full.
    pub requests: u64,
    failures: u64,
    /// Bytes received.
    pub bytes: u64,
    pub seconds: f64,
    pub p50_us: u64,
    pub p99_us: u64,
}

impl Load {
    pub fn rate(&self) -> f64 {
        self.requests as f64 / self.seconds
    }

    fn from_last_line(output: &str) -> Option<Self> {
        serde_json::from_str(output.lines().last()?).ok()
    }

    /// Takes the bytes received and the microseconds taken, for each request.
    pub fn from_exchanges(exchanges: Vec<(u64, u64)>, length: Duration) -> Option<Self> {
        let (sizes, latencies): (Vec<_>, Vec<_>) = exchanges.into_iter().unzip();
        let (requests, bytes, seconds) = (sizes.len() as u64, sizes.iter().sum(), length.as_secs_f64());
        Self { requests, bytes, seconds, ..Self::default() }.with_latencies(latencies)
    }

    fn with_latencies(self, mut micros: Vec<u64>) -> Option<Self> {
        micros.sort_unstable();
        let percentile = |percent: usize| micros.get(micros.len() * percent / 100).copied();
        Some(Self { p50_us: percentile(50)?, p99_us: percentile(99)?, ..self })
    }
}

pub fn run(rig: &Rig, scenario: &Scenario, request: &Request, seconds: u64) -> Result<Load> {
    if let Some(rate) = scenario.rate {
        return paced::run(rig, request, rate, seconds);
    }
    let run = match scenario.transport {
        // wrk has no client certificates.
        transport if scenario.takes_turns() || transport == Transport::ClientCertificate => {
            return turns::run(rig, request, scenario.concurrency(), seconds);
        }
        Transport::Http2 => h2load::run,
        Transport::Handshakes => handshakes::run,
        _ => wrk::run,
    };
    match run(rig, request, scenario.concurrency(), seconds)? {
        (Some(load), _) if load.failures == 0 && load.requests > 0 => Ok(load),
        (_, output) => Err(format!("the load did not run cleanly:\n{output}").into()),
    }
}

fn command(rig: &Rig, tool: &str, request: &Request) -> Command {
    let mut command = pinned(rig.machine.load_core, tool);
    for (name, value) in &request.headers {
        command.args(["-H", &format!("{name}: {value}")]);
    }
    command
}

fn finish(rig: &Rig, command: &mut Command, seconds: u64) -> Result<String> {
    Process::spawn(command, rig.path("load.log"))?.finish(Duration::from_secs(seconds + GRACE_SECONDS))
}
