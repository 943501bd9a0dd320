//! `portico pin`

use std::collections::BTreeSet;

use super::Error;
use super::output::{count, say};
use super::seat::{hear_all, with_gateway};
use crate::call::Origin;
use crate::catalog::{Pinned, Pins, Source, diff};
use crate::config::Config;
use crate::protocol::ListKind;

#[derive(clap::Args)]
pub struct Options {
    /// Pin only these upstreams, and leave the others as they are
    upstreams: Vec<String>,
    /// Show what has changed and exit with 1 if anything has, but write nothing
    #[arg(long)]
    check: bool,
}

pub async fn run(mut config: Config, options: Options) -> Result<(), Error> {
    if let Some(unknown) =
        options.upstreams.iter().find(|name| !config.upstreams.keys().any(|known| **known == ***name))
    {
        return Err(Error::Usage(format!("there is no upstream `{unknown}`")));
    }
    let (path, is_enforced) = (config.catalog.pin_file.clone(), std::mem::take(&mut config.catalog.pins));
    let mut pins = if path.exists() { Pins::load(&path).map_err(Error::Usage)? } else { Pins::default() };
    config
        .upstreams
        .retain(|name, _| options.upstreams.is_empty() || options.upstreams.iter().any(|chosen| **chosen == **name));
    let (mut changes, mut failures) = (0, Vec::new());
    with_gateway(config.for_one_command(), false, async |gateway| {
        let router = gateway.front.router();
        hear_all(&router, &Origin::gateway()).await;
        for source in &router.catalog.sources {
            match current(source) {
                Ok(now) => {
                    changes += report(
                        &source.name,
                        &pins.upstreams.insert(source.name.to_string(), now.clone()).unwrap_or_default(),
                        &now,
                    )
                }
                Err(cause) => failures.push(cause),
            }
        }
        Ok(())
    })
    .await?;

    if !options.check {
        pins.save(&path).map_err(Error::Failed)?;
        say!("{changes} changed; wrote {}", path.display());
        if !is_enforced {
            say!("Set `pins = true` under [catalog] to withhold tools that differ from it.");
        }
    }
    match (failures.is_empty(), options.check && changes > 0) {
        (false, _) => Err(Error::Failed(format!("these keep their earlier pins:\n{}", failures.join("\n")))),
        (_, true) => {
            Err(Error::Failed(format!("{} changed since {} was written", count(changes, "tool"), path.display())))
        }
        _ => Ok(()),
    }
}

fn current(source: &Source) -> Result<Pinned, String> {
    let origin = Origin::gateway();
    if let Some(failure) = source.absence(ListKind::Tools, &origin) {
        return Err(failure.to_string());
    }
    let part = source.part(ListKind::Tools, &origin).unwrap_or_default();
    let mut pinned = Pinned::default();
    for definition in part.raw.iter().filter_map(Pinned::canonical) {
        if let Some(name) = definition["name"].as_str().filter(|name| part.by_own_name.contains_key(*name)) {
            pinned.0.entry(name.into()).or_insert_with(|| definition.clone());
        }
    }
    for tool in part.sorted.iter().filter(|tool| !pinned.0.contains_key(&*tool.own_name)) {
        say!("skipped  {}: {} is nested too deeply to be pinned", source.name, tool.own_name.escape_debug());
    }
    Ok(pinned)
}

/// Prints the differences, and returns how many tools have any.
fn report(upstream: &str, before: &Pinned, after: &Pinned) -> usize {
    let names: BTreeSet<_> = before.0.keys().chain(after.0.keys()).collect();
    let describe = |name: &String| match (before.0.get(name), after.0.get(name)) {
        (None, _) => Some(format!("new      {upstream}: {}", name.escape_debug())),
        (_, None) => Some(format!("gone     {upstream}: {}", name.escape_debug())),
        (Some(old), Some(new)) => {
            (old != new).then(|| format!("changed  {upstream}: {}\n{}", name.escape_debug(), diff(old, new)))
        }
    };
    names.into_iter().filter_map(describe).inspect(|line| say!("{line}")).count()
}
