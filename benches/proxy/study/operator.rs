//! What an operator and Prometheus wait for: the admin address and the commands.

use std::time::{Duration, Instant};

use super::crowd::{self, FEW, MANY};
use super::millis_since;
use crate::plan::Plan;
use crate::process::Process;
use crate::report::{median, table};
use crate::rig::Rig;
use crate::scenario::{SPLICE, Scenario, Upstreams};
use crate::tools::{SERVICES, SMALL_TEXT, SMALL_TOOL, TARGET};
use crate::verify::ensure;
use crate::{Result, gateway, varied};

pub const NAME: &str = "operator";
const COLUMNS: &str =
    "Upstreams | `/metrics` | `/api/status` | `/api/catalog` | `check` | `check --connect` | `tools` | `call`";
const EXIT_WITHIN: Duration = Duration::from_secs(60);

pub fn run(rig: &Rig, Plan { rounds, .. }: Plan) -> Result<String> {
    let mut rows = Vec::new();
    for (count, upstreams) in [(FEW, Upstreams::Prefixed), (MANY, Upstreams::Prefixed), (MANY, Upstreams::Unprefixed)] {
        let scenario = &Scenario { name: NAME, upstreams, ..SPLICE };
        let cells = [pages(rig, scenario, count, rounds)?, commands(rig, scenario, count, rounds)?].concat();
        rows.push(format!("{} | {}", crowd::describe(scenario, count), cells.join(" | ")));
    }
    Ok(format!("Milliseconds, medians of {rounds}.\n\n{}", table(COLUMNS, &rows)))
}

/// How long `output` takes. It must hold `expected`.
fn cell(rounds: u64, expected: &str, output: impl Fn() -> Result<String>) -> Result<String> {
    let once = |_| {
        let (start, text) = (Instant::now(), output()?);
        let millis = millis_since(start);
        ensure(text.contains(expected), format!("{expected:?} is not in {text:.500}")).map(|()| millis)
    };
    Ok(format!("{:.0}", median(&(0..rounds).map(once).collect::<Result<Vec<_>>>()?, |millis| *millis)))
}

fn pages(rig: &Rig, scenario: &Scenario, count: usize, rounds: u64) -> Result<Vec<String>> {
    crowd::start(rig, scenario, count, "")?.explaining(|gateway| {
        let (last, total) = (varied::service(count - 2), format!(r#""total":{}"#, count * varied::TOOLS));
        let page =
            |(path, expected)| cell(rounds, expected, || Ok(rig.client.get(&format!("{}{path}", gateway.admin))?.body));
        [("/metrics", &*last), ("/api/status", &last), ("/api/catalog", &total)].into_iter().map(page).collect()
    })
}

fn commands(rig: &Rig, scenario: &Scenario, count: usize, rounds: u64) -> Result<Vec<String>> {
    let (settings, last) = (crowd::settings(rig, scenario, count), varied::service(count - 2));
    let tool = scenario.prefix(SERVICES[TARGET]) + SMALL_TOOL;
    let command = |(subcommand, arguments, expected): (_, &[&str], _)| {
        cell(rounds, expected, || {
            let mut command = gateway::command(rig, scenario, subcommand, &settings)?;
            Process::spawn(command.args(arguments), rig.path("command.log"))?.finish(EXIT_WITHIN)
        })
    };
    let commands: [(_, &[&str], &str); 4] = [
        ("check", &[], &count.to_string()),
        ("check", &["--connect"], &last),
        ("tools", &[], &last),
        ("call", &[&tool, "query=planning"], SMALL_TEXT),
    ];
    commands.into_iter().map(command).collect()
}
