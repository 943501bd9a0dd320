//! One run: a fresh proxy, warmed up, timed and checked.

use crate::gateway::{self, Gateway};
use crate::load::{self, Load};
use crate::process::{Process, pinned};
use crate::request::Request;
use crate::rig::Rig;
use crate::scenario::{Era, Scenario};
use crate::tools::TARGET;
use crate::verify::{self, Counted, Sample};
use crate::{Result, nginx};

const WARM_UP_SECONDS: u64 = 1;

pub struct Figures {
    pub load: Load,
    /// For each request.
    pub cpu_us: f64,
    pub peak_bytes: f64,
    pub busy_threads: usize,
}

pub fn nginx(rig: &Rig, scenario: &Scenario, seconds: u64) -> Result<Figures> {
    let scenario = &scenario.baseline();
    plain_proxy(rig, scenario, nginx::start(rig, scenario)?, seconds)
}

pub fn bare(rig: &Rig, scenario: &Scenario, seconds: u64) -> Result<Figures> {
    let (scenario, mut command) = (&scenario.baseline(), pinned(rig.machine.proxy_core, std::env::current_exe()?));
    command.arg("--bare-proxy").arg(rig.upstream_url(&scenario.path("stateless", TARGET)));
    let mut process = Process::spawn(&mut command, rig.path("bare.log"))?;
    let port = process.printed_port()?;
    plain_proxy(rig, scenario, (process, port), seconds)
}

fn plain_proxy(rig: &Rig, scenario: &Scenario, (process, port): (Process, u16), seconds: u64) -> Result<Figures> {
    eprintln!("{}: a plain proxy, pid {}", scenario.name, process.id());
    let request = Request::timed(scenario, port);
    let figures = warm_up(rig, scenario, &request).and_then(|()| time(rig, scenario, &process, &request, seconds));
    figures.map_err(|error| process.explain(error.to_string()).into())
}

pub fn portico(rig: &Rig, scenario: &Scenario, seconds: u64) -> Result<Figures> {
    gateway::start(rig, scenario)?.explaining(|gateway| drive(rig, scenario, gateway, seconds))
}

/// The load goes straight to the upstream, whose CPU and memory the figures then give.
pub fn unproxied(rig: &Rig, scenario: &Scenario, seconds: u64) -> Result<Figures> {
    let scenario = &scenario.baseline();
    let url = rig.upstream_url(&scenario.path("stateless", TARGET));
    let request = Request { url, ..Request::timed(scenario, rig.upstream_port) };
    warm_up(rig, scenario, &request)?;
    time(rig, scenario, &rig.upstream, &request, seconds)
}

pub fn drive(rig: &Rig, scenario: &Scenario, gateway: &Gateway, seconds: u64) -> Result<Figures> {
    let mut request = Request::timed(scenario, gateway.port);
    if scenario.guarded {
        verify::needs_token(rig, &request)?;
        request = request.with("Authorization", &format!("Bearer {}", rig.token));
    }
    if scenario.client == Era::Session {
        let session = rig.client.initialize(&request.url)?;
        request = request.with("Mcp-Session-Id", &session);
    }
    warm_up(rig, scenario, &request)?;
    let (before, spans) = (Counted::scrape(rig, gateway)?, verify::spans(rig)?);
    let figures = time(rig, scenario, &gateway.process, &request, seconds)?;
    let after = Counted::scrape(rig, gateway)?;
    verify::lane(scenario, &figures.load, &before, &after)?;
    if scenario.guarded {
        verify::audited(rig, &after)?;
    }
    if scenario.traced {
        verify::traced(rig, &figures.load, spans)?;
    }
    Ok(figures)
}

fn warm_up(rig: &Rig, scenario: &Scenario, request: &Request) -> Result {
    // A wrong reply says more about a fault than a load tool's error count does.
    Sample::take(rig, scenario, request)?;
    load::run(rig, scenario, request, WARM_UP_SECONDS).map(drop)
}

fn time(rig: &Rig, scenario: &Scenario, proxy: &Process, request: &Request, seconds: u64) -> Result<Figures> {
    let before = Sample::take(rig, scenario, request)?;
    let start = proxy.cpu_seconds()?;
    let load = load::run(rig, scenario, request, seconds)?;
    let cpu_us = (proxy.cpu_seconds()? - start) * 1e6 / load.requests as f64;
    let peak_bytes = proxy.peak_bytes()?;
    verify::served(scenario, &load, &before, &Sample::take(rig, scenario, request)?)?;
    Ok(Figures { load, cpu_us, peak_bytes, busy_threads: proxy.busy_threads()? })
}
