//! The results as Markdown.

use crate::load::{CIPHER, GROUP};
use crate::run::Figures;
use crate::scenario::Scenario;

pub struct Round {
    pub nginx: Figures,
    pub portico: Figures,
}

pub fn heading(rounds: u64, seconds: u64) -> String {
    format!(
        "20 upstreams of 50 tools; calls go to one tool.\n\
         32 requests in flight; 8 where a message is large, and 256 for questions and tasks.\n\
         TLS 1.3, {CIPHER}, {GROUP}, ECDSA P-256.\n\
         Medians of {rounds} × {seconds} s, as Portico / nginx. The ratio is taken within each round; its range is in brackets.\n\n{}",
        table("Scenario | CPU against nginx | CPU µs a request | Requests a second | p50 ms | p99 ms | Peak MB", &[])
    )
}

/// Cells are separated by ` | `. All columns but the first hold figures.
pub fn table(columns: &str, rows: &[String]) -> String {
    let rows: String = rows.iter().map(|row| format!("\n| {row} |")).collect();
    format!("| {columns} |\n|---|{}{rows}", "--:|".repeat(columns.matches('|').count()))
}

pub fn row(scenario: &Scenario, rounds: &[Round]) -> String {
    let pair = |decimals: usize, figure: fn(&Figures) -> f64| {
        let portico = median(rounds, |round| figure(&round.portico));
        let nginx = median(rounds, |round| figure(&round.nginx));
        format!("{portico:.decimals$} / {nginx:.decimals$}")
    };
    let cells = [
        format!("`{}`", scenario.name),
        ratio(rounds, |round| round.portico.cpu_us / round.nginx.cpu_us),
        pair(1, |run| run.cpu_us),
        pair(0, |run| run.load.rate()),
        pair(2, |run| run.load.p50_us as f64 / 1e3),
        pair(2, |run| run.load.p99_us as f64 / 1e3),
        pair(0, |run| run.peak_bytes / 1e6),
    ];
    format!("| {} |", cells.join(" | "))
}

/// Takes names, each with what it stands for.
pub fn legend(entries: impl Iterator<Item = (&'static str, &'static str)>) -> String {
    entries.map(|(name, about)| format!("- `{name}`: {about}")).collect::<Vec<_>>().join("\n")
}

/// The median, with the range in brackets.
pub fn ratio<T>(rounds: &[T], figure: impl Fn(&T) -> f64) -> String {
    let ratios = sorted(rounds, &figure);
    format!("**{:.2} ×** ({:.2}–{:.2})", median(rounds, figure), ratios[0], ratios[ratios.len() - 1])
}

pub fn median<T>(rounds: &[T], figure: impl Fn(&T) -> f64) -> f64 {
    let sorted = sorted(rounds, figure);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

fn sorted<T>(rounds: &[T], figure: impl Fn(&T) -> f64) -> Vec<f64> {
    let mut values: Vec<_> = rounds.iter().map(figure).collect();
    values.sort_by(f64::total_cmp);
    values
}
