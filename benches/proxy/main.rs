//! Measures Portico beside nginx: `cargo bench -- [filters] [--seconds N] [--rounds N]`.
//!
//! The proxy has one core to itself; the load and the upstream share another. Linux only.

mod bare;
mod client;
mod conversation;
mod credentials;
mod fleet;
mod gateway;
mod load;
mod machine;
mod metrics;
mod nginx;
mod piped;
mod plan;
mod process;
mod report;
mod request;
mod rig;
mod run;
mod scenario;
mod scenarios;
mod study;
mod tools;
mod upstream;
mod varied;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use plan::Plan;
use report::Round;
use rig::Rig;
use scenario::Scenario;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Keeps the upstream from faulting in fresh pages for each large body.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures Portico beside nginx. Set PORTICO_BIN to measure another build.
#[derive(Parser)]
#[command(bin_name = "cargo bench --", after_help = legend())]
struct Options {
    /// Runs the scenarios whose names contain any of these. Default: all.
    filters: Vec<String>,
    /// Takes filters as whole names.
    #[arg(long)]
    exact: bool,
    /// The length of each timed run.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// How many times each proxy runs each scenario.
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u64).range(1..=100))]
    rounds: u64,
    /// Passed by `cargo bench`, but not by `cargo test --all-targets`.
    #[arg(long, hide = true)]
    bench: bool,
    #[arg(long, hide = true)]
    http_upstream: Option<PathBuf>,
    #[arg(long, hide = true)]
    stdio_upstream: Option<usize>,
    #[arg(long, hide = true)]
    handshakes: Option<PathBuf>,
    #[arg(long, hide = true)]
    bare_proxy: Option<http::Uri>,
}

impl Options {
    fn selects(&self, name: &str) -> bool {
        let matches = |filter: &String| if self.exact { name == filter } else { name.contains(filter) };
        self.filters.is_empty() || self.filters.iter().any(matches)
    }
}

fn main() -> ExitCode {
    let outcome = match Options::parse() {
        Options { http_upstream: Some(folder), .. } => upstream::http::serve(&folder),
        Options { stdio_upstream: Some(service), .. } => upstream::stdio::serve(service),
        Options { handshakes: Some(job), .. } => load::handshakes::work(&job),
        Options { bare_proxy: Some(target), .. } => bare::serve(target),
        Options { bench: false, .. } => {
            eprintln!("skipped: run this with `cargo bench`, or pass --bench");
            Ok(())
        }
        options => bench(&options),
    };
    outcome.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn legend() -> String {
    let scenarios = scenarios::all().into_iter().map(|scenario| (scenario.name, scenario.about));
    report::legend(scenarios.chain(study::ALL.iter().map(|study| (study.name, study.about))))
}

fn bench(options: &Options) -> Result {
    let mut scenarios = scenarios::all();
    scenarios.retain(|scenario| options.selects(scenario.name));
    let studies: Vec<_> = study::ALL.iter().filter(|study| options.selects(study.name)).collect();
    if scenarios.is_empty() && studies.is_empty() {
        return Err(format!("no scenario matches. There are:\n{}", legend()).into());
    }
    let (rig, plan) = (Rig::start()?, Plan { rounds: options.rounds, seconds: options.seconds });
    let mut failed = Vec::new();
    let mut attempt = |name, outcome: Result<String>| {
        let note = |error: &_| {
            eprintln!("FAILED {name}: {error}");
            failed.push(name);
        };
        outcome.inspect_err(note).ok()
    };

    println!("{}.\nThe proxy has one core; the load and the upstream share another.", rig.machine.description);
    if !scenarios.is_empty() {
        let rows = scenarios.iter().filter_map(|scenario| attempt(scenario.name, compare(&rig, plan, scenario)));
        let rows = rows.collect::<Vec<_>>().join("\n");
        let legend = report::legend(scenarios.iter().map(|scenario| (scenario.name, scenario.about)));
        println!("{}\n{rows}\n\n{legend}", report::heading(plan.rounds, plan.seconds));
    }
    for study in studies {
        if let Some(text) = attempt(study.name, (study.run)(&rig, plan)) {
            println!("\n### `{}`: {}\n\n{text}", study.name, study.about);
        }
    }
    if failed.is_empty() { Ok(()) } else { Err(format!("these scenarios failed: {}", failed.join(", ")).into()) }
}

fn compare(rig: &Rig, plan: Plan, scenario: &Scenario) -> Result<String> {
    let nginx = || run::nginx(rig, scenario, plan.seconds);
    let portico = || run::portico(rig, scenario, plan.seconds);
    let rounds = plan.in_turns([&nginx, &portico])?.into_iter().map(|[nginx, portico]| Round { nginx, portico });
    Ok(report::row(scenario, &rounds.collect::<Vec<_>>()))
}
