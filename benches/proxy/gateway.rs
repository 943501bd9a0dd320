//! Portico, set up for a scenario.

use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use serde_json::json;

use crate::Result;
use crate::credentials::{AUDIENCE, GROUPS, ISSUER};
use crate::process::{Process, free_ports, pinned};
use crate::rig::Rig;
use crate::scenario::{Access, Scenario, Transport, Upstreams, Work};
use crate::tools::{NOUNS, SERVICES, VERBS};

pub const AUDIT_FILE: &str = "audit.jsonl";
/// Each of the caller's groups opens one service, less its `delete` tools.
pub const ALLOWED_TOOLS: usize = GROUPS * (VERBS.len() - 1) * NOUNS.len();
pub const API_KEY: &str = "made-up-for-the-benchmark";
/// Of the configuration and the log of the replica that takes the load.
pub const NAME: &str = "portico";
const RULES: usize = 100;

pub struct Gateway {
    pub process: Process,
    pub port: u16,
    pub admin: String,
    pub started: Instant,
}

impl Gateway {
    /// Adds the end of the log to a failure of `work`.
    pub fn explaining<T>(mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        work(&mut self).map_err(|error| self.process.explain(error.to_string()).into())
    }
}

pub fn settings(rig: &Rig, scenario: &Scenario) -> Result<String> {
    let mut settings = String::new();
    for (index, service) in SERVICES.iter().enumerate() {
        settings += &format!("[upstreams.{service}]\n{}\n", upstream(rig, scenario, index)?);
    }
    match scenario.access {
        Access::Open => {}
        Access::Key => settings += &format!("[[auth.keys]]\nname = \"agent\"\nkey = \"{API_KEY}\"\n"),
        Access::Guarded => settings += &guards(rig)?,
    }
    if scenario.transport == Transport::ClientCertificate {
        settings += "[auth.client_certs]\nca = \"cert.pem\"\n";
    }
    if scenario.work == Work::Wrapped {
        settings += "[views.search]\nsearch = true\n";
    }
    if scenario.traced {
        settings += &format!("[traces]\nendpoint = \"{}\"\n", rig.upstream_url("v1/traces"));
    }
    Ok(settings)
}

pub fn config_file(name: &str) -> String {
    format!("{name}.toml")
}

/// Any subcommand, on the scenario's cores and with these settings.
pub fn command(rig: &Rig, scenario: &Scenario, subcommand: &str, settings: &str) -> Result<Command> {
    command_as(rig, scenario, (NAME, subcommand), settings)
}

fn command_as(rig: &Rig, scenario: &Scenario, (name, subcommand): (&str, &str), settings: &str) -> Result<Command> {
    let binary = env::var_os("PORTICO_BIN").unwrap_or(env!("CARGO_BIN_EXE_portico").into());
    let (own, other) = (rig.machine.proxy_core, rig.machine.load_core);
    let mut command = pinned(if scenario.two_cores { format!("{own},{other}") } else { own.to_string() }, binary);
    let config = rig.write(&config_file(name), &format!("state_dir = \"state\"\n{settings}"))?;
    command.args([subcommand, "--config"]).arg(config);
    Ok(command)
}

/// Takes only the transport and the cores from the scenario. Returns as soon as `/readyz` says so.
pub fn start(rig: &Rig, scenario: &Scenario, settings: &str) -> Result<Gateway> {
    start_as(rig, scenario, NAME, settings)
}

pub fn start_as(rig: &Rig, scenario: &Scenario, name: &str, settings: &str) -> Result<Gateway> {
    let [port, admin_port] = free_ports()?;
    let tls = if scenario.is_tls() { r#"{ cert = "cert.pem", key = "key.pem" }"# } else { "false" };
    let config = format!(
        r#"
listen = {{ address = "127.0.0.1:{port}", tls = {tls} }}
admin = {{ address = "127.0.0.1:{admin_port}" }}
{settings}"#
    );
    let (mut command, started) = (command_as(rig, scenario, (name, "serve"), &config)?, Instant::now());
    let mut process = Process::spawn(&mut command, rig.path(&format!("{name}.log")))?;
    // The id is for attaching a profiler.
    eprintln!("{}: {name}, pid {}", scenario.name, process.id());
    let admin = format!("http://127.0.0.1:{admin_port}");
    process.wait_until_ready(|_| rig.client.get(&format!("{admin}/readyz")).is_ok_and(|reply| reply.status == 200))?;
    Ok(Gateway { process, port, admin, started })
}

pub fn upstream(rig: &Rig, scenario: &Scenario, index: usize) -> Result<String> {
    let url = |era| format!(r#"url = "{}""#, rig.upstream_url(&scenario.path(era, index)));
    Ok(match scenario.upstreams {
        Upstreams::Unprefixed => url("stateless") + "\nprefix = \"\"",
        Upstreams::Prefixed => url("stateless"),
        Upstreams::CheckBodies => url("stateless") + "\ncheck_bodies = true",
        Upstreams::CallerJwt => url("stateless") + "\nauth = { type = \"caller_jwt\" }",
        Upstreams::Tls => {
            let (port, path) = (rig.upstream_tls_port, scenario.path("stateless", index));
            format!("url = \"https://127.0.0.1:{port}/{path}\"\ntls = {{ ca = \"cert.pem\" }}")
        }
        Upstreams::Session => url("session"),
        Upstreams::LegacySse => url("legacy"),
        Upstreams::Stdio => {
            // A child would otherwise inherit the proxy's core.
            let (core, program) = (rig.machine.load_core.to_string(), env::current_exe()?.display().to_string());
            format!("command = {}", json!(["taskset", "-c", core, program, "--stdio-upstream", index.to_string()]))
        }
    })
}

fn guards(rig: &Rig) -> Result<String> {
    fs::write(rig.path(AUDIT_FILE), "")?;
    let rules = SERVICES.iter().cycle().take(RULES).enumerate().map(|(group, service)| {
        format!("[[policy]]\nwho = [\"group:g{group}\"]\nallow = [\"{service}_*\"]\ndeny = [\"{service}_delete_*\"]\n")
    });
    let rules: String = rules.collect();
    Ok(format!(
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
    ))
}
