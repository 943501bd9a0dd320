//! Measurements that each have a method and a table of their own.

mod catalog;
mod cores;
mod crowd;
mod floor;
mod huge;
mod latency;
mod operator;
mod scale;
mod search;
mod start;
mod streams;

use std::time::Instant;

use crate::Result;
use crate::plan::Plan;
use crate::rig::Rig;

pub struct Study {
    pub name: &'static str,
    pub about: &'static str,
    /// Returns Markdown.
    pub run: fn(&Rig, Plan) -> Result<String>,
}

pub const ALL: [Study; 10] = [
    Study { name: floor::NAME, about: "a proxy of hyper alone, between nginx and Portico", run: floor::run },
    Study { name: latency::NAME, about: "the latency that a proxy adds", run: latency::run },
    Study { name: cores::NAME, about: "two cores against one", run: cores::run },
    Study { name: start::NAME, about: "start-up and reloads with 20 and 1,000 upstreams", run: start::run },
    Study { name: scale::NAME, about: "small requests with 20 and 1,000 upstreams", run: scale::run },
    Study { name: catalog::NAME, about: "idling, listing and a change with 20 and 1,000 upstreams", run: catalog::run },
    Study { name: streams::NAME, about: "10,000 notification streams", run: streams::run },
    Study { name: huge::NAME, about: "a result of 100 MB", run: huge::run },
    Study { name: search::NAME, about: "`search_tools` over 10,000 tools", run: search::run },
    Study { name: operator::NAME, about: "the admin address and the commands", run: operator::run },
];

fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}
