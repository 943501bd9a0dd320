//! Whether a very large result passes through without being held.

use std::time::Instant;

use super::millis_since;
use crate::plan::Plan;
use crate::report::table;
use crate::rig::Rig;
use crate::scenario::{Era, SPLICE, Scenario, Upstreams};
use crate::tools::{HUGE_TOOL, LARGE_TEXT, SERVICES, SMALL_TOOL, TARGET};
use crate::upstream::huge::REPEATS;
use crate::verify::ensure;
use crate::{Result, gateway, run};

pub const NAME: &str = "huge-result";

pub fn run(rig: &Rig, _: Plan) -> Result<String> {
    let to = |upstreams, events| Scenario { name: NAME, upstreams, events, ..SPLICE };
    let upstreams = [
        ("stateless, JSON", to(Upstreams::Prefixed, false)),
        ("stateless, SSE", to(Upstreams::Prefixed, true)),
        ("session-era, resumable SSE", to(Upstreams::Session, true)),
        ("stdio", to(Upstreams::Stdio, false)),
    ];
    let mut rows = Vec::new();
    for (upstream, scenario) in upstreams {
        for (client, era) in [(Era::Stateless, "stateless"), (Era::Session, "session-era")] {
            rows.push(format!("{upstream}; {era} | {}", cells(rig, &Scenario { client, ..scenario })?));
        }
    }
    Ok(format!(
        "One call to a fresh gateway with one upstream. The whole text is compared on arrival.\n\n{}",
        table("Upstream; client | ms | CPU ms | Peak MB before | Peak MB after", &rows)
    ))
}

fn cells(rig: &Rig, scenario: &Scenario) -> Result<String> {
    let settings = format!("[upstreams.{}]\n{}", SERVICES[TARGET], gateway::upstream(rig, scenario, TARGET)?);
    gateway::start(rig, scenario, &settings)?.explaining(|gateway| {
        let (mut request, process) = (run::admitted(rig, scenario, gateway)?, &gateway.process);
        for text in request.headers.iter_mut().map(|header| &mut header.1).chain([&mut request.body]) {
            *text = text.replace(SMALL_TOOL, HUGE_TOOL);
        }
        let (before, cpu_before, start) = (process.peak_bytes()? / 1e6, process.cpu_seconds()?, Instant::now());
        let reply = rig.client.post(&request)?;
        let (millis, cpu) = (millis_since(start), (process.cpu_seconds()? - cpu_before) * 1e3);
        let is_whole = reply.result()?["content"][0]["text"] == LARGE_TEXT.repeat(REPEATS);
        ensure(is_whole, format!("not the upstream's result, in {} bytes: {:.500}", reply.body.len(), reply.body))?;
        Ok(format!("{millis:.0} | {cpu:.0} | {before:.0} | {:.0}", process.peak_bytes()? / 1e6))
    })
}
