//! How long one client waits for a tool search.

use std::time::Instant;

use serde_json::{Value, json};

use super::crowd;
use crate::client::Client;
use crate::load::Load;
use crate::plan::Plan;
use crate::report::table;
use crate::request::Request;
use crate::rig::Rig;
use crate::scenario::{SPLICE, Scenario};
use crate::verify::ensure;
use crate::{Result, varied};

pub const NAME: &str = "search";
const UPSTREAMS: usize = 200;

pub fn run(rig: &Rig, Plan { seconds, .. }: Plan) -> Result<String> {
    let gateway = crowd::start(rig, &Scenario { name: NAME, ..SPLICE }, UPSTREAMS, "[views.all]\nsearch = true\n")?;
    let row = gateway.explaining(|gateway| {
        let (client, url) = (rig.lasting_client()?, SPLICE.url(gateway.port) + "/all");
        let first = search(&client, &url, 0)?.1 as f64 / 1e3;
        let (cpu_before, start) = (gateway.process.cpu_seconds()?, Instant::now());
        let in_time = (1..).take_while(|_| start.elapsed().as_secs() < seconds);
        let exchanges = in_time.map(|number| search(&client, &url, number)).collect::<Result<_>>()?;
        let load = Load::from_exchanges(exchanges, start.elapsed()).ok_or("no search was made")?;
        let cpu = (gateway.process.cpu_seconds()? - cpu_before) * 1e6 / load.requests as f64;
        let (tools, peak) = (UPSTREAMS * varied::TOOLS, gateway.process.peak_bytes()? / 1e6);
        Ok(format!(
            "{tools} | {first:.0} | {} | {} | {} | {cpu:.0} | {peak:.0}",
            load.requests, load.p50_us, load.p99_us
        ))
    })?;
    Ok(format!(
        "One client searches a view of generated tools for {seconds} s. Each query is after another tool, which must be\n\
         among the matches. The first search includes building the index.\n\n{}",
        table("Tools | First search ms | Searches | p50 µs | p99 µs | CPU µs a search | Peak MB", &[row])
    ))
}

/// Returns the bytes received and the microseconds taken.
fn search(client: &Client, url: &str, number: usize) -> Result<(u64, u64)> {
    let index = number % (UPSTREAMS - 1);
    let (service, (verb, noun)) = (varied::service(index), varied::topic(index, number % (varied::TOOLS - 1)));
    let query = format!("{verb} the {noun} in {service}");
    let params = json!({ "name": "search_tools", "arguments": { "query": query } });
    let (request, start) = (Request::stateless(url.into(), "tools/call", params), Instant::now());
    let reply = client.post(&request)?;
    let micros = start.elapsed().as_micros() as u64;

    let found: Value = serde_json::from_str(reply.result()?["content"][0]["text"].as_str().unwrap_or_default())?;
    let (name, mut tools) =
        (format!("{service}_{verb}_{noun}_{service}"), found["tools"].as_array().into_iter().flatten());
    ensure(tools.any(|tool| tool["name"] == name), format!("{query:?} did not find {name}"))?;
    Ok((reply.body.len() as u64, micros))
}
