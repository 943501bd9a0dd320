//! Names and URIs that more than one upstream could have.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Catalog, Cause, Found, Part, Source, Withheld};
use crate::call::Origin;
use crate::protocol::ListKind;

impl Catalog {
    /// If not, all of its names start with a prefix that no other item in the list has.
    pub fn may_clash(&self, kind: ListKind, source: &Source) -> bool {
        !kind.is_named()
            || source.prefix().is_empty()
            || (source.is_discovered() && !self.unprefixed.sources.is_empty())
    }

    /// Everything that is withheld because of another upstream, going by the lists as last fetched.
    pub fn clashes(&self, origin: &Origin) -> Vec<(ListKind, &Source, Withheld)> {
        let of_kind = |kind: ListKind| {
            let sources = self.sources.iter().filter(|source| self.may_clash(kind, source));
            let parts: Vec<_> = sources.filter_map(|source| Some((source, source.part(kind, origin)?))).collect();
            self.settle_clashes(kind, &parts).1.into_iter().map(move |(source, clash)| (kind, source, clash))
        };
        ListKind::ALL.into_iter().flat_map(of_kind).collect()
    }

    /// Splits the items of `parts` into those that are offered and those that clash.
    pub fn settle_clashes<'a>(
        &self,
        kind: ListKind,
        parts: &[(&'a Arc<Source>, Arc<Part>)],
    ) -> (Vec<Found<'a>>, Vec<(&'a Source, Withheld)>) {
        let may_clash = |source: &Source| self.may_clash(kind, source);
        let mut offers = HashMap::<&str, Vec<&Source>>::new();
        for (source, part) in parts.iter().filter(|(source, _)| may_clash(source)) {
            part.items.keys().for_each(|name| offers.entry(name).or_default().push(source));
        }
        let rival = |source: &Source, name: &str| {
            // What is discovered takes nothing from what is configured.
            let is_other =
                |other: &&Source| other.name != source.name && (source.is_discovered() || !other.is_discovered());
            match self.by_prefix(name).filter(|other| kind.is_named() && !other.is_discovered()) {
                Some(other) => {
                    Some(format!("it starts with the prefix of `{}`: use `rename` or `exclude`", other.name))
                }
                None if !kind.is_named() && self.is_claimed(name) => {
                    let other = self
                        .claimants
                        .iter()
                        .map(|other| &**other)
                        .filter(is_other)
                        .find(|other| other.claims.is_match(name))?;
                    Some(format!("the `resources` setting of `{}` claims it", other.name))
                }
                None => {
                    let remedy = if kind.is_named() {
                        "use `rename`, `exclude` or a prefix"
                    } else {
                        "set `resources` on its owner"
                    };
                    Some(format!(
                        "`{}` offers it too: {remedy}",
                        offers.get(name)?.iter().copied().find(is_other)?.name
                    ))
                }
            }
        };
        let (mut offered, mut clashes) = (Vec::new(), Vec::new());
        for (source, part) in parts {
            for item in &part.sorted {
                match may_clash(source).then(|| rival(source, &item.name)).flatten() {
                    None => offered.push((*source, item.clone())),
                    Some(detail) => {
                        let (name, own_name) = (item.name.to_string(), item.own_name.to_string());
                        clashes.push((&***source, Withheld { name, own_name, cause: Cause::Clash, detail }));
                    }
                }
            }
        }
        (offered, clashes)
    }
}
