//! What a large catalog costs at rest, to list, and to change.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::crowd::{self, CHANGING, FEW, MANY};
use super::millis_since;
use crate::client::Client;
use crate::plan::Plan;
use crate::process::Process;
use crate::report::{median, table};
use crate::request::{LIST_CHANGED, Request};
use crate::rig::Rig;
use crate::scenario::{SPLICE, Scenario, Upstreams};
use crate::verify::ensure;
use crate::{Result, varied};

pub const NAME: &str = "scale-catalog";
/// Longer than `catalog.min_ttl`, so that every list has expired afterwards.
const IDLE: Duration = Duration::from_secs(11);
const CHANGES: usize = 10;
const COLUMNS: &str = "Upstreams | Idle CPU % | Whole list ms, expired | Whole list ms, fresh | Change heard ms \
                       | Change listed ms | CPU ms a change | Lists refetched a change | Peak MB";

pub fn run(rig: &Rig, _: Plan) -> Result<String> {
    let prefixed = &Scenario { name: NAME, ..SPLICE };
    let unprefixed = &Scenario { upstreams: Upstreams::Unprefixed, ..*prefixed };
    Ok(format!(
        "One run each. After {IDLE:?} of idling, all pages of `tools/list` are read twice; the client's parsing is left out.\n\
         Then one upstream renames a tool, {CHANGES} times: a client hears of it, and reads the first page, which shows it.\n\
         The CPU for a change includes that page. If the changes outlast `catalog.min_ttl`, expired lists are refetched too.\n\n{}",
        table(COLUMNS, &[row(rig, prefixed, FEW)?, row(rig, prefixed, MANY)?, row(rig, unprefixed, MANY)?])
    ))
}

fn row(rig: &Rig, scenario: &Scenario, upstreams: usize) -> Result<String> {
    crowd::start(rig, scenario, upstreams, "")?.explaining(|gateway| {
        let (client, url, process) = (&rig.lasting_client()?, &SPLICE.url(gateway.port), &gateway.process);
        let before = process.cpu_seconds()?;
        thread::sleep(IDLE);
        let idle = (process.cpu_seconds()? - before) / IDLE.as_secs_f64() * 100.0;
        let (expired, fresh) = (whole_list(client, url, upstreams)?, whole_list(client, url, upstreams)?);
        let changes = changes(rig, scenario, client, url, process)?;
        Ok(format!(
            "{} | {idle:.1} | {expired:.0} | {fresh:.0} | {changes} | {:.0}",
            crowd::describe(scenario, upstreams),
            process.peak_bytes()? / 1e6
        ))
    })
}

/// Returns the milliseconds that the pages took to come.
fn whole_list(client: &Client, url: &str, upstreams: usize) -> Result<f64> {
    let (mut params, mut names, mut millis) = (json!({}), HashSet::new(), 0.0);
    let expected = upstreams * varied::TOOLS;
    loop {
        let (request, start) = (Request::stateless(url.into(), "tools/list", params), Instant::now());
        let reply = client.post(&request)?;
        millis += millis_since(start);
        let (page, known) = (reply.result()?, names.len());
        names.extend(tool_names(&page).map(String::from));
        ensure(names.len() > known, "a page had no new tool".into())?;
        let Some(cursor) = page["nextCursor"].as_str() else { break };
        params = json!({ "cursor": cursor });
    }
    ensure(names.len() == expected, format!("{} tools are listed, not {expected}", names.len())).map(|()| millis)
}

/// Returns the four cells about changes.
fn changes(rig: &Rig, scenario: &Scenario, client: &Client, url: &str, process: &Process) -> Result<String> {
    let mut events = crowd::listen(client, url)?;
    let first_page = Request::stateless(url.into(), "tools/list", json!({}));
    let (mut times, mut lists_before, cpu_before) = (Vec::new(), None, process.cpu_seconds()?);
    for _ in 0..CHANGES {
        let start = Instant::now();
        let change = crowd::change(rig)?;
        client.hear(&mut events, LIST_CHANGED)?;
        let heard = millis_since(start);
        let reply = client.post(&first_page)?;
        times.push((heard, millis_since(start)));
        let name = scenario.prefix(&varied::service(CHANGING)) + &varied::marker(CHANGING, change.revision);
        ensure(
            tool_names(&reply.result()?).any(|listed| listed == name),
            format!("{name} was announced, but not listed"),
        )?;
        lists_before.get_or_insert(change.lists_served);
    }
    let cpu = (process.cpu_seconds()? - cpu_before) * 1e3 / CHANGES as f64;
    let lists = (crowd::change(rig)?.lists_served - lists_before.unwrap_or_default()) as f64 / CHANGES as f64;
    Ok(format!("{:.0} | {:.0} | {cpu:.0} | {lists:.1}", median(&times, |time| time.0), median(&times, |time| time.1)))
}

fn tool_names(page: &Value) -> impl Iterator<Item = &str> {
    page["tools"].as_array().into_iter().flatten().filter_map(|tool| tool["name"].as_str())
}
