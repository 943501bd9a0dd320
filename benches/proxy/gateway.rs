//! Portico, set up for a scenario.

use std::time::Instant;
use std::{env, fs};

use serde_json::json;

use crate::Result;
use crate::credentials::{AUDIENCE, GROUPS, ISSUER};
use crate::process::{Process, free_ports, pinned};
use crate::rig::Rig;
use crate::scenario::{Scenario, Upstreams};
use crate::tools::{NOUNS, SERVICES, VERBS};

pub const AUDIT_FILE: &str = "audit.jsonl";
/// Each of the caller's groups opens one service, less its `delete` tools.
pub const ALLOWED_TOOLS: usize = GROUPS * (VERBS.len() - 1) * NOUNS.len();
pub const CONFIG_FILE: &str = "gateway.toml";
const RULES: usize = 100;

pub struct Gateway {
    pub process: Process,
    pub port: u16,
    pub metrics_url: String,
    pub started: Instant,
}

impl Gateway {
    /// Adds the end of the log to a failure of `work`.
    pub fn explaining<T>(mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        work(&mut self).map_err(|error| self.process.explain(error.to_string()).into())
    }
}

pub fn start(rig: &Rig, scenario: &Scenario) -> Result<Gateway> {
    let mut settings = String::new();
    for (index, service) in SERVICES.iter().enumerate() {
        settings += &format!("[upstreams.{service}]\n{}\n", upstream(rig, scenario, index)?);
    }
    if scenario.guarded {
        settings += &guards();
        fs::write(rig.path(AUDIT_FILE), "")?;
    }
    if scenario.traced {
        settings += &format!("[traces]\nendpoint = \"{}\"\n", rig.upstream_url("v1/traces"));
    }
    start_with(rig, scenario, &settings)
}

/// Takes only the transport and the cores from the scenario. Returns as soon as `/readyz` says so.
pub fn start_with(rig: &Rig, scenario: &Scenario, settings: &str) -> Result<Gateway> {
    let [port, admin_port] = free_ports()?;
    let tls = if scenario.is_tls() { r#"{ cert = "cert.pem", key = "key.pem" }"# } else { "false" };
    let config = format!(
        r#"
state_dir = "state"
listen = {{ address = "127.0.0.1:{port}", tls = {tls} }}
admin = {{ address = "127.0.0.1:{admin_port}" }}
{settings}"#
    );

    let binary = env::var_os("PORTICO_BIN").unwrap_or(env!("CARGO_BIN_EXE_portico").into());
    let (own, other) = (rig.machine.proxy_core, rig.machine.load_core);
    let mut command = pinned(if scenario.two_cores { format!("{own},{other}") } else { own.to_string() }, binary);
    command.args(["serve", "--config"]).arg(rig.write(CONFIG_FILE, &config)?);
    let started = Instant::now();
    let mut process = Process::spawn(&mut command, rig.path("portico.log"))?;
    // The id is for attaching a profiler.
    eprintln!("{}: portico, pid {}", scenario.name, process.id());
    let admin = format!("http://127.0.0.1:{admin_port}");
    process.wait_until_ready(|_| rig.client.get(&format!("{admin}/readyz")).is_ok_and(|reply| reply.status == 200))?;
    Ok(Gateway { process, port, metrics_url: format!("{admin}/metrics"), started })
}

/// The settings of an upstream at one of the paths that the rig's server has.
pub fn section(rig: &Rig, name: &str, path: &str) -> String {
    format!("[upstreams.{name}]\nurl = \"{}\"\n", rig.upstream_url(path))
}

fn upstream(rig: &Rig, scenario: &Scenario, index: usize) -> Result<String> {
    let url = |era| format!(r#"url = "{}""#, rig.upstream_url(&scenario.path(era, index)));
    Ok(match scenario.upstreams {
        Upstreams::Unprefixed => url("stateless") + "\nprefix = \"\"",
        Upstreams::Prefixed => url("stateless"),
        Upstreams::CheckBodies => url("stateless") + "\ncheck_bodies = true",
        Upstreams::Session => url("session"),
        Upstreams::Stdio => {
            // A child would otherwise inherit the proxy's core.
            let (core, program) = (rig.machine.load_core.to_string(), env::current_exe()?.display().to_string());
            format!("command = {}", json!(["taskset", "-c", core, program, "--stdio-upstream", index.to_string()]))
        }
    })
}

fn guards() -> String {
    let rules = SERVICES.iter().cycle().take(RULES).enumerate().map(|(group, service)| {
        format!("[[policy]]\nwho = [\"group:g{group}\"]\nallow = [\"{service}_*\"]\ndeny = [\"{service}_delete_*\"]\n")
    });
    let rules: String = rules.collect();
    format!(
        r#"
[[auth.issuers]]
issuer = "{ISSUER}"
audience = ["{AUDIENCE}"]
jwks_file = "jwks.json"
[[limits]]
rate = "10000000/s"
[audit]
file = "{AUDIT_FILE}"
{rules}"#
    )
}
