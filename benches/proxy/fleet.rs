//! Valkey and a second replica. They share the proxy's core, and their CPU counts with it.

use std::net::TcpStream;

use crate::gateway::{self, Gateway};
use crate::metrics::Metrics;
use crate::process::{Process, free_ports, pinned};
use crate::rig::Rig;
use crate::scenario::Scenario;
use crate::{Result, machine};

pub struct Others {
    pub replica: Gateway,
    pub valkey: Process,
    url: String,
}

/// Returns the replica that takes the load, and the rest.
pub fn start(rig: &Rig, scenario: &Scenario) -> Result<(Gateway, Others)> {
    let [port] = free_ports()?;
    let mut command = pinned(rig.machine.proxy_core, machine::program("valkey-server")?);
    command.args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]);
    let mut valkey = Process::spawn(&mut command, rig.path("valkey.log"))?;
    valkey.wait_until_ready(|_| TcpStream::connect(("127.0.0.1", port)).is_ok())?;

    let url = format!("redis://127.0.0.1:{port}");
    let fleet = format!("[fleet]\nurl = \"{url}\"\nsecrets = [\"made up for the benchmark\"]\n");
    let settings = gateway::settings(rig, scenario)? + &fleet;
    let join = |name| {
        let mut replica = gateway::start_as(rig, scenario, name, &settings)?;
        let admin = replica.admin.clone();
        let is_up = |_: &_| Metrics::at(rig, &admin).is_ok_and(|metrics| metrics.sum("portico_fleet_up", "") == 1);
        replica.process.wait_until_ready(is_up).map(|()| replica)
    };
    let replica = join("replica")?;
    Ok((join(gateway::NAME)?, Others { replica, valkey, url }))
}

impl Others {
    /// How many messages the replicas have sent each other.
    pub fn messages(&self) -> Result<u64> {
        let mut connection = redis::Client::open(&*self.url)?.get_connection()?;
        let stats: String = redis::cmd("INFO").arg("commandstats").query(&mut connection)?;
        let calls = stats.split_once("cmdstat_publish:calls=").and_then(|(_, rest)| rest.split(',').next());
        Ok(calls.unwrap_or("0").parse()?)
    }
}
