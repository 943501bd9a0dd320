//! Which upstream a resource URI belongs to. It never guesses, and never asks them all.

use std::sync::Arc;

use super::{Catalog, Source};
use crate::call::{Failure, Origin};
use crate::protocol::{ListKind, template};

type Test<'a> = &'a dyn Fn(&Source) -> bool;

impl Catalog {
    /// Chooses among the upstreams that the caller can see. `uri` may also be a listed template.
    pub fn owner(&self, uri: &str, origin: &Origin, is_visible: Test) -> Result<Option<&Arc<Source>>, Failure> {
        let lists = |source: &Source, kind, test: &dyn Fn(&super::Part) -> bool| {
            source.part(kind, origin).is_some_and(|part| test(&part))
        };
        let in_either = |source: &Source, test: &dyn Fn(&super::Part) -> bool| {
            lists(source, ListKind::Resources, test) || lists(source, ListKind::Templates, test)
        };
        let all_heard = || self.sources.iter().all(|source| in_either(source, &|_| true) || !is_visible(source));
        let by_claim = |source: &Source| source.claims.is_match(uri);
        let by_listing = |source: &Source| {
            in_either(source, &|part| part.items.contains_key(uri))
                || lists(source, ListKind::Tools, &|part| part.app_uris.contains(uri))
        };
        let by_template = |source: &Source| {
            lists(source, ListKind::Templates, &|part| part.items.keys().any(|pattern| template::matches(pattern, uri)))
        };
        if self.is_claimed(uri) {
            return choose(uri, self.claimants.iter().filter(|source| by_claim(source) && is_visible(source)));
        }
        let mut likely: Vec<_> = self.stems.iter().flat_map(|stems| stems.holders(template::stems(uri))).collect();
        likely.sort_by_key(|source| &source.name);
        likely.dedup_by(|one, other| Arc::ptr_eq(one, other));
        for test in [&by_listing as Test, &by_template] {
            let owner = choose(uri, likely.iter().copied().filter(|source| test(source) && is_visible(source)))?;
            if owner.is_some() {
                return Ok(owner);
            }
        }
        let scheme = template::scheme(uri);
        let by_scheme = |source: &Source| {
            self.sources.len() == 1
                || in_either(source, &|part| scheme.as_ref().is_some_and(|scheme| part.schemes.contains(scheme)))
        };
        if !all_heard() {
            return Ok(None);
        }
        choose(uri, self.sources.iter().filter(|source| by_scheme(source) && is_visible(source)))
    }

    pub fn is_claimed(&self, uri: &str) -> bool {
        self.claimants.iter().any(|source| source.claims.is_match(uri))
    }
}

/// What is discovered yields to what is configured.
fn choose<'a>(uri: &str, claimants: impl Iterator<Item = &'a Arc<Source>>) -> Result<Option<&'a Arc<Source>>, Failure> {
    let mut claimants: Vec<_> = claimants.collect();
    if claimants.iter().any(|source| !source.is_discovered()) {
        claimants.retain(|source| !source.is_discovered());
    }
    if claimants.len() > 1 { Err(contested(uri, &claimants)) } else { Ok(claimants.pop()) }
}

fn contested(uri: &str, claimants: &[&Arc<Source>]) -> Failure {
    let names: Vec<_> = claimants.iter().map(|source| format!("`{}`", source.name)).collect();
    Failure::invalid(format!(
        "The upstreams {} could each own {uri}: give it to one with its `resources` setting",
        names.join(" and ")
    ))
}
