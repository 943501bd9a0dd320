//! How much of the gap to nginx belongs to the libraries.

use crate::plan::Plan;
use crate::report::{median, ratio, table};
use crate::rig::Rig;
use crate::scenario::{SPLICE, Scenario};
use crate::{Result, run};

pub const NAME: &str = "floor";

pub fn run(rig: &Rig, plan @ Plan { rounds: count, seconds }: Plan) -> Result<String> {
    let scenario = &Scenario { name: NAME, ..SPLICE };
    let (nginx, bare) = (|| run::nginx(rig, scenario, seconds), || run::bare(rig, scenario, seconds));
    let rounds = plan.in_turns([&nginx, &bare, &|| run::portico(rig, scenario, seconds)])?;
    let row = |(at, name): (usize, &str)| {
        let against_nginx = ratio(&rounds, |round| round[at].cpu_us / round[0].cpu_us);
        format!("{name} | {against_nginx} | {:.1}", median(&rounds, |round| round[at].cpu_us))
    };
    let rows: Vec<_> = ["nginx", "bare hyper", "Portico"].into_iter().enumerate().map(row).collect();
    Ok(format!(
        "`splice`, medians of {count} × {seconds} s.\n\n{}",
        table("Proxy | CPU against nginx | CPU µs a call", &rows)
    ))
}
