//! A gateway with any number of upstreams: the one that gets the timed calls, and varied ones.

use std::thread;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use crate::client::{Client, Events};
use crate::gateway::{self, Gateway};
use crate::metrics::Metrics;
use crate::request::{ACKNOWLEDGED, LISTEN, Request};
use crate::rig::Rig;
use crate::scenario::{Scenario, Upstreams};
use crate::tools::{SERVICES, TARGET};
use crate::verify::ensure;
use crate::{Result, varied};

pub const FEW: usize = 20;
pub const MANY: usize = 1000;
/// The varied service whose list changes. Its tools are on the first page.
pub const CHANGING: usize = 0;

const COMPLETE_WITHIN: Duration = Duration::from_secs(60);
/// A scrape of many upstreams takes CPU from the start-up that is being timed.
const SCRAPE_EVERY: Duration = Duration::from_millis(200);

#[derive(Deserialize)]
pub struct Change {
    pub revision: u64,
    /// By all varied services, before this change.
    pub lists_served: u64,
}

/// Returns once every upstream is listed and verified.
pub fn start(rig: &Rig, scenario: &Scenario, upstreams: usize, more_settings: &str) -> Result<Gateway> {
    let gateway = launch(rig, scenario, upstreams, more_settings)?;
    wait_until_complete(rig, &gateway, upstreams).map_err(|error| gateway.process.explain(error.to_string()))?;
    Ok(gateway)
}

/// Returns at `/readyz`.
pub fn launch(rig: &Rig, scenario: &Scenario, upstreams: usize, more_settings: &str) -> Result<Gateway> {
    // The upstream makes its lists at first use, which must not count as the gateway's time.
    change(rig)?;
    gateway::start(rig, scenario, &(settings(rig, scenario, upstreams) + more_settings))
}

pub fn settings(rig: &Rig, scenario: &Scenario, upstreams: usize) -> String {
    let others = (0..upstreams - 1).map(|index| varied_section(rig, scenario, index));
    others.chain([section(rig, scenario, SERVICES[TARGET], &format!("stateless/{TARGET}"))]).collect()
}

pub fn varied_section(rig: &Rig, scenario: &Scenario, index: usize) -> String {
    section(rig, scenario, &varied::service(index), &format!("varied/{index}"))
}

fn section(rig: &Rig, scenario: &Scenario, name: &str, path: &str) -> String {
    format!("[upstreams.{name}]\nurl = \"{}\"\nprefix = \"{}\"\n", rig.upstream_url(path), scenario.prefix(name))
}

pub fn describe(scenario: &Scenario, upstreams: usize) -> String {
    format!("{upstreams}{}", if scenario.upstreams == Upstreams::Unprefixed { ", unprefixed" } else { "" })
}

pub fn wait_until_complete(rig: &Rig, gateway: &Gateway, upstreams: usize) -> Result {
    loop {
        let metrics = Metrics::scrape(rig, gateway)?;
        let verified = metrics.sum("portico_upstream_verified", "");
        let tools = metrics.sum("portico_catalog_items", r#"kind="tool""#);
        if (verified, tools) == (upstreams, upstreams * varied::TOOLS) {
            return Ok(());
        }
        let cause = format!("{verified} of {upstreams} upstreams are verified, with {tools} tools");
        ensure(gateway.started.elapsed() < COMPLETE_WITHIN, cause)?;
        thread::sleep(SCRAPE_EVERY);
    }
}

/// Has one upstream rename a tool and announce it.
pub fn change(rig: &Rig) -> Result<Change> {
    let request = Request::new(rig.upstream_url(&format!("change/{CHANGING}")), String::new());
    Ok(serde_json::from_str(&rig.client.post(&request)?.body)?)
}

/// Opens a stateless client's stream of tool list changes.
pub fn listen(client: &Client, url: &str) -> Result<Events> {
    let request = Request::stateless(url.into(), LISTEN, json!({ "notifications": { "toolsListChanged": true } }));
    let mut events = client.open(http::Method::POST, &request)?;
    client.hear(&mut events, ACKNOWLEDGED).map(|()| events)
}
