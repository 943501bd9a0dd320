//! Read-only facts about upstreams and the catalog, for the status page, the command line and the status tools.

use std::sync::Arc;

use serde::Serialize;

use super::Router;
use crate::call::Origin;
use crate::catalog::{Cause, Source, Verdicts, Withheld};
use crate::observe::{Era, Lane};
use crate::protocol::{Json, ListKind};

#[derive(Serialize)]
pub struct UpstreamReport {
    pub name: Arc<str>,
    pub state: &'static str,
    /// The URL's origin or the program's name: paths, queries and arguments can hold secrets.
    pub target: String,
    pub prefix: String,
    pub era: Option<&'static str>,
    pub version: Option<&'static str>,
    pub transport: Option<&'static str>,
    pub lane: &'static str,
    pub checked_because: Option<&'static str>,
    pub per_caller: bool,
    pub tools: usize,
    pub prompts: usize,
    pub resources: usize,
    pub withheld: usize,
    pub sessions: usize,
    pub last_error: Option<String>,
    pub endpoints: Vec<EndpointReport>,
}

#[derive(Serialize)]
pub struct EndpointReport {
    address: Arc<str>,
    up: bool,
}

/// An item of the catalog, offered or not.
#[derive(Serialize)]
pub struct Entry {
    pub name: String,
    pub own_name: String,
    pub upstream: Arc<str>,
    pub definition: Option<Json>,
    pub withheld: Option<Reason>,
}

#[derive(Serialize)]
pub struct Reason {
    pub cause: Cause,
    pub detail: String,
}

impl Entry {
    fn withheld(source: &Source, Withheld { name, own_name, cause, detail }: Withheld) -> Self {
        Self {
            name,
            own_name,
            upstream: source.name.clone(),
            definition: None,
            withheld: Some(Reason { cause, detail }),
        }
    }

    pub fn description(&self) -> String {
        self.definition.as_ref().and_then(|definition| definition.at(&["description"])?.decode()).unwrap_or_default()
    }
}

impl Router {
    pub fn upstream_reports(&self, origin: &Origin) -> Vec<UpstreamReport> {
        let clashes = self.catalog.clashes(origin);
        let report = |source: &Arc<Source>| {
            let (upstream, settings, profile) =
                (&source.upstream, source.upstream.settings(), source.upstream.profile());
            let (endpoints, parts) =
                (upstream.endpoints(), ListKind::ALL.map(|kind| source.part(kind, origin).unwrap_or_default()));
            let own_clashes: Vec<_> =
                clashes.iter().filter(|(_, other, _)| other.name == source.name).map(|(kind, ..)| *kind).collect();
            let count = |kind: ListKind| {
                parts[kind as usize]
                    .items
                    .len()
                    .saturating_sub(own_clashes.iter().filter(|other| **other == kind).count())
            };
            let lane = if source.prefix().is_empty() { Lane::Direct } else { Lane::Splice };
            let program = || settings.command.first().map(|program| program.expose().into()).unwrap_or_default();
            UpstreamReport {
                name: source.name.clone(),
                state: if upstream.is_up() {
                    "up"
                } else if upstream.is_down() {
                    "down"
                } else {
                    "starting"
                },
                target: settings.url.as_ref().map_or_else(program, |url| format!("{url:?}")),
                prefix: source.prefix().into(),
                era: profile
                    .as_ref()
                    .map(|profile| if profile.version.is_stateless() { Era::Stateless } else { Era::Session }.label()),
                version: profile.as_ref().map(|profile| profile.version.as_str()),
                transport: profile.as_ref().map(|profile| profile.transport()),
                lane: if upstream.is_verified() { lane } else { Lane::Checked }.label(),
                checked_because: profile.and_then(|profile| profile.unverified),
                per_caller: source.is_per_caller(),
                tools: count(ListKind::Tools),
                prompts: count(ListKind::Prompts),
                resources: count(ListKind::Resources) + count(ListKind::Templates),
                withheld: own_clashes.len() + parts.iter().map(|part| part.faults().count()).sum::<usize>(),
                sessions: upstream.open_sessions(),
                last_error: (endpoints.iter().find_map(|endpoint| endpoint.outage()).map(|outage| outage.to_string()))
                    .or_else(|| source.list_failure(origin).map(|failure| failure.to_string())),
                endpoints: endpoints
                    .iter()
                    .map(|endpoint| EndpointReport { address: endpoint.name.clone(), up: endpoint.is_up() })
                    .collect(),
            }
        };
        self.catalog.sources.iter().map(report).collect()
    }

    /// Everything of one kind as last fetched, sorted by name.
    pub fn entries(&self, kind: ListKind, origin: &Origin) -> Vec<Entry> {
        let parts: Vec<_> =
            self.catalog.sources.iter().filter_map(|source| Some((source, source.part(kind, origin)?))).collect();
        let Verdicts { offered, clashes, .. } = self.catalog.settle_clashes(kind, &parts, &mut Default::default());
        let offered = offered.into_iter().map(|(source, item)| Entry {
            name: item.name.to_string(),
            own_name: item.own_name.to_string(),
            upstream: source.name.clone(),
            definition: Some(item.definition.clone()),
            withheld: None,
        });
        let withheld =
            parts.iter().flat_map(|(source, part)| part.withheld.iter().map(move |one| (&***source, one.clone())));
        let mut all: Vec<_> =
            offered.chain(withheld.chain(clashes).map(|(source, one)| Entry::withheld(source, one))).collect();
        all.sort_by(|one, other| (&one.name, &one.upstream).cmp(&(&other.name, &other.upstream)));
        all
    }
}
