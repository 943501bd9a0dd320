//! One run: a fresh proxy, warmed up, timed and checked.

use crate::fleet::{self, Others};
use crate::gateway::{self, API_KEY, Gateway};
use crate::load::{self, Load};
use crate::process::{Process, pinned};
use crate::request::Request;
use crate::rig::Rig;
use crate::scenario::{Access, Era, Fleet, Scenario, Transport};
use crate::tools::TARGET;
use crate::verify::{self, Counted, Sample};
use crate::{Result, nginx, piped};

pub const WARM_UP_SECONDS: u64 = 1;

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
    let [port] = process.printed_ports()?;
    plain_proxy(rig, scenario, (process, port), seconds)
}

fn plain_proxy(rig: &Rig, scenario: &Scenario, (process, port): (Process, u16), seconds: u64) -> Result<Figures> {
    eprintln!("{}: a plain proxy, pid {}", scenario.name, process.id());
    let request = Request::unprefixed(scenario, port);
    let figures = warm_up(rig, scenario, &request).and_then(|()| time(rig, scenario, &[&process], &request, seconds));
    figures.map_err(|error| process.explain(error.to_string()).into())
}

pub fn portico(rig: &Rig, scenario: &Scenario, seconds: u64) -> Result<Figures> {
    if scenario.transport == Transport::Stdio {
        return piped::run(rig, scenario, seconds);
    }
    let (gateway, others) = match scenario.fleet {
        Fleet::None => (gateway::start(rig, scenario, &gateway::settings(rig, scenario)?)?, None),
        _ => fleet::start(rig, scenario).map(|(gateway, others)| (gateway, Some(others)))?,
    };
    gateway.explaining(|gateway| drive(rig, scenario, (gateway, others.as_ref()), seconds))
}

/// The load goes straight to the upstream, whose CPU and memory the figures then give.
pub fn unproxied(rig: &Rig, scenario: &Scenario, seconds: u64) -> Result<Figures> {
    let scenario = &scenario.baseline();
    let url = rig.upstream_url(&scenario.path("stateless", TARGET));
    let request = Request { url, ..Request::unprefixed(scenario, rig.upstream_port) };
    warm_up(rig, scenario, &request)?;
    time(rig, scenario, &[&rig.upstream], &request, seconds)
}

/// The timed request, with the credentials and the session that it needs.
pub fn admitted(rig: &Rig, scenario: &Scenario, gateway: &Gateway) -> Result<Request> {
    let mut request = Request::timed(scenario, gateway.port);
    if scenario.access != Access::Open {
        verify::needs_token(rig, &request)?;
        let token = if scenario.access == Access::Key { API_KEY } else { &rig.token };
        request = request.with("Authorization", &format!("Bearer {token}"));
    }
    if scenario.client == Era::Session {
        let session = rig.client.initialize(&request.url)?;
        request = request.with("Mcp-Session-Id", &session);
    }
    Ok(request)
}

pub fn drive(rig: &Rig, scenario: &Scenario, fleet: (&Gateway, Option<&Others>), seconds: u64) -> Result<Figures> {
    let (gateway, others) = fleet;
    let (request, mut processes) = (admitted(rig, scenario, gateway)?, vec![&gateway.process]);
    if let Some(Others { replica, valkey, .. }) = others {
        // The replica that a session first calls holds its upstream session from then on.
        Sample::take(rig, scenario, &Request { url: scenario.url(replica.port), ..request.clone() })?;
        processes.extend([&replica.process, valkey]);
    }
    warm_up(rig, scenario, &request)?;
    let messages = || others.map_or(Ok(0), Others::messages);
    let (before, spans, messages_before) = (Counted::scrape(rig, gateway)?, verify::spans(rig)?, messages()?);
    let figures = time(rig, scenario, &processes, &request, seconds)?;
    let after = Counted::scrape(rig, gateway)?;
    verify::lane(scenario, &figures.load, &before, &after)?;
    verify::shared(scenario, &figures.load, messages()? - messages_before)?;
    if scenario.access == Access::Guarded {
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

fn time(rig: &Rig, scenario: &Scenario, processes: &[&Process], request: &Request, seconds: u64) -> Result<Figures> {
    let before = Sample::take(rig, scenario, request)?;
    let figures = measure(processes, || load::run(rig, scenario, request, seconds))?;
    before.confirm(scenario, &figures.load, &Sample::take(rig, scenario, request)?).map(|()| figures)
}

/// CPU is that of all the processes, and the rest is the first one's.
pub fn measure(processes: &[&Process], load: impl FnOnce() -> Result<Load>) -> Result<Figures> {
    let cpu_seconds = || processes.iter().map(|process| process.cpu_seconds()).sum::<Result<f64>>();
    let (start, load) = (cpu_seconds()?, load()?);
    let cpu_us = (cpu_seconds()? - start) * 1e6 / load.requests as f64;
    Ok(Figures { load, cpu_us, peak_bytes: processes[0].peak_bytes()?, busy_threads: processes[0].busy_threads()? })
}
