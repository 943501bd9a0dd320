//! Names and URIs that more than one upstream could have.

use std::sync::Arc;

use bytestring::ByteString;
use foldhash::{HashMap, HashSet};

use super::{Catalog, Cause, Found, Item, Part, Source, Withheld};
use crate::call::Origin;
use crate::protocol::ListKind;

/// What has been judged, so that after a change only the names that it touches are judged again.
#[derive(Clone, Default)]
pub struct Settled {
    /// The names in each part, by its serial.
    parts: HashMap<u64, Arc<[ByteString]>>,
    clashing: HashSet<ByteString>,
}

impl Settled {
    /// Roughly, and as if it shared no name with anything.
    pub fn bytes(&self) -> usize {
        128 * self.parts.values().map(|names| names.len()).sum::<usize>()
    }
}

pub struct Verdicts<'a> {
    /// The names that were judged anew: those of parts that have come or gone, and those that clashed before.
    pub judged: HashSet<ByteString>,
    /// The items of those names that are offered. Other items are offered as before.
    pub offered: Vec<Found<'a>>,
    /// All of them.
    pub clashes: Vec<(&'a Source, Withheld)>,
}

impl Catalog {
    /// If not, all of its names start with a prefix that no other item in the list has.
    pub fn may_clash(&self, kind: ListKind, source: &Source) -> bool {
        !kind.is_named() || source.prefix().is_empty() || (source.is_discovered() && !self.unprefixed.is_empty())
    }

    /// Everything that is withheld because of another upstream, going by the lists as last fetched.
    pub fn clashes(&self, origin: &Origin) -> Vec<(ListKind, &Source, Withheld)> {
        let of_kind = |kind: ListKind| {
            let sources = self.sources.iter().filter(|source| self.may_clash(kind, source));
            let parts: Vec<_> = sources.filter_map(|source| Some((source, source.part(kind, origin)?))).collect();
            let verdicts = self.settle_clashes(kind, &parts, &mut self.settled.lock()[kind as usize]);
            verdicts.clashes.into_iter().map(move |(source, clash)| (kind, source, clash))
        };
        ListKind::ALL.into_iter().flat_map(of_kind).collect()
    }

    /// Splits the items of `parts` into those that are offered and those that clash, and brings `settled` up to date.
    pub fn settle_clashes<'a>(
        &self,
        kind: ListKind,
        parts: &[(&'a Arc<Source>, Arc<Part>)],
        settled: &mut Settled,
    ) -> Verdicts<'a> {
        let (mut judged, may_clash) =
            (std::mem::take(&mut settled.clashing), |source: &Source| self.may_clash(kind, source));
        let now = parts.iter().map(|(_, part)| (part.serial, part.names.clone())).collect();
        let before = std::mem::replace(&mut settled.parts, now);
        for (one, other) in [(&before, &settled.parts), (&settled.parts, &before)] {
            let changed = one.iter().filter(|(serial, _)| !other.contains_key(serial));
            judged.extend(changed.flat_map(|(_, names)| names.iter().cloned()));
        }
        let found =
            parts.iter().flat_map(|(source, part)| named(part, &judged).into_iter().map(|item| (*source, item)));
        let found: Vec<_> = found.collect();
        let mut offers = HashMap::<&str, Vec<&Source>>::default();
        for (source, item) in found.iter().filter(|(source, _)| may_clash(source)) {
            offers.entry(&item.name).or_default().push(source);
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
        for &(source, item) in &found {
            let Some(detail) = may_clash(source).then(|| rival(source, &item.name)).flatten() else {
                offered.push((source, item.clone()));
                continue;
            };
            let (name, own_name) = (item.name.to_string(), item.own_name.to_string());
            clashes.push((&**source, Withheld { name, own_name, cause: Cause::Clash, detail }));
            settled.clashing.insert(item.name.clone());
        }
        Verdicts { judged, offered, clashes }
    }
}

/// The part's items that have one of `names`, found from whichever side is smaller.
fn named<'a>(part: &'a Part, names: &HashSet<ByteString>) -> Vec<&'a Arc<Item>> {
    if names.len() < part.items.len() {
        names.iter().filter_map(|name| part.items.get(name)).collect()
    } else {
        part.sorted.iter().filter(|item| names.contains(&item.name)).collect()
    }
}
