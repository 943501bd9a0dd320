//! How long start-up and reloads take.

use std::fs;
use std::time::Instant;

use super::crowd::{self, FEW, MANY};
use super::millis_since;
use crate::gateway::{self, Gateway};
use crate::metrics::Metrics;
use crate::plan::Plan;
use crate::process::Process;
use crate::report::{median, table};
use crate::rig::Rig;
use crate::scenario::{SPLICE, Scenario};
use crate::verify::ensure;
use crate::{Result, varied};

pub const NAME: &str = "scale-start";
const COLUMNS: &str = "Upstreams | Tools | `/readyz` ms | All listed and verified ms | CPU ms | Resident MB | Peak MB \
                       | Reload ms, no change | Reload ms, one more upstream";

pub fn run(rig: &Rig, plan: Plan) -> Result<String> {
    let rounds = plan.in_turns([&|| measure(rig, FEW), &|| measure(rig, MANY)])?;
    let row = |at: usize, upstreams: usize| {
        let cell = |column: usize| format!(" | {:.0}", median(&rounds, |round| round[at][column]));
        let cells: String = (0..rounds[0][at].len()).map(cell).collect();
        format!("{upstreams} | {}{cells}", upstreams * varied::TOOLS)
    };
    Ok(format!(
        "From the start of the process, or from SIGHUP. \"All listed and verified\" ends with the scrape that shows it.\n\
         Medians of {} runs.\n\n{}",
        plan.rounds,
        table(COLUMNS, &[row(0, FEW), row(1, MANY)])
    ))
}

/// Returns the figures in the order of the columns.
fn measure(rig: &Rig, upstreams: usize) -> Result<[f64; 7]> {
    crowd::launch(rig, &Scenario { name: NAME, ..SPLICE }, upstreams, "")?.explaining(|gateway| {
        let ready = millis_since(gateway.started);
        crowd::wait_until_complete(rig, gateway, upstreams)?;
        let (complete, process) = (millis_since(gateway.started), &gateway.process);
        let (cpu, resident, peak) = (process.cpu_seconds()?, process.resident_bytes()?, process.peak_bytes()?);

        let unchanged = reload(rig, gateway, 1)?;
        let file = gateway::config_file(gateway::NAME);
        rig.write(
            &file,
            &(fs::read_to_string(rig.path(&file))? + &crowd::varied_section(rig, &SPLICE, upstreams - 1)),
        )?;
        let grown = reload(rig, gateway, 2)?;
        crowd::wait_until_complete(rig, gateway, upstreams + 1)?;
        Ok([ready, complete, cpu * 1e3, resident / 1e6, peak / 1e6, unchanged, grown])
    })
}

/// Polls for the log line that is written as the counter moves, since scrapes would slow the reload down.
fn reload(rig: &Rig, gateway: &mut Gateway, number: usize) -> Result<f64> {
    let start = Instant::now();
    gateway.process.hang_up()?;
    gateway.process.wait_until_ready(|process: &Process| process.output().matches("reloaded").count() >= number)?;
    let millis = millis_since(start);
    let counted = Metrics::scrape(rig, gateway)?.sum("portico_reloads_total", r#"outcome="ok""#);
    ensure(counted == number, format!("{counted} reloads were counted, not {number}")).map(|()| millis)
}
