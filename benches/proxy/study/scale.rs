//! Whether more upstreams make a request dearer.

use super::crowd::{self, FEW, MANY};
use crate::plan::Plan;
use crate::report::{median, ratio, table};
use crate::rig::Rig;
use crate::scenario::{SPLICE, Scenario, Upstreams, Work};
use crate::{Result, run};

pub const NAME: &str = "scale-calls";

pub fn run(rig: &Rig, plan @ Plan { rounds: count, seconds }: Plan) -> Result<String> {
    let row = |scenario: Scenario| {
        let portico = |upstreams| {
            let gateway = crowd::start(rig, &scenario, upstreams, "")?;
            gateway.explaining(|gateway| run::drive(rig, &scenario, (gateway, None), seconds))
        };
        let rounds = plan.in_turns([&|| portico(FEW), &|| portico(MANY)])?;
        let [few, many] = [0, 1].map(|at| median(&rounds, |round| round[at].cpu_us));
        let growth = ratio(&rounds, |round| round[1].cpu_us / round[0].cpu_us);
        Ok(format!("`{}` | {few:.1} | {many:.1} | {growth}", scenario.name))
    };
    let scenarios = [
        SPLICE,
        Scenario { name: "direct", upstreams: Upstreams::Unprefixed, ..SPLICE },
        Scenario { name: "resource", work: Work::Read, ..SPLICE },
    ];
    Ok(format!(
        "Medians of {count} × {seconds} s.\n\n{}",
        table(
            &format!("Scenario | CPU µs, {FEW} upstreams | CPU µs, {MANY} | {MANY} against {FEW}"),
            &scenarios.into_iter().map(row).collect::<Result<Vec<_>>>()?
        )
    ))
}
