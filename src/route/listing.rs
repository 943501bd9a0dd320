//! Answers the four list methods.

use std::sync::Arc;

use super::Scope;
use crate::call::{Call, Failure, Origin, Reply};
use crate::catalog::{Cursor, Gathered, Merged, Part, Run, Source, Verdicts};
use crate::observe::{Era, Record};
use crate::protocol::{Json, ListKind, Object, meta};

/// Callers who agree on all of this see the same list.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    kind: ListKind,
    view: Arc<str>,
    rules: Arc<[usize]>,
    /// Set when some upstream's list depends on the caller.
    caller: Option<Arc<str>>,
}

impl Scope {
    /// Everything of one kind that the caller sees.
    pub async fn merged(&self, kind: ListKind, origin: &Origin) -> (Arc<Merged>, Gathered<'_>) {
        let catalog = &self.router.catalog;
        if !kind.is_named() {
            self.learn_reach(origin).await;
        }
        let is_wanted =
            |source: &_| if kind.is_named() { self.view.has_upstream(source) } else { self.reaches(source, origin) };
        let gathered = catalog.gather(kind, origin, is_wanted).await;
        let mut parts = gathered.parts.clone();
        // A name that clashes is withheld everywhere, also in a view that has only one of the rivals.
        let rivals = catalog
            .sources
            .iter()
            .filter(|source| kind.is_named() && source.prefix().is_empty() && !self.view.has_upstream(source));
        parts.extend(rivals.filter_map(|source| Some((source, source.part(kind, origin)?))));

        let serials: Vec<_> = parts.iter().map(|(_, part)| part.serial).collect();
        let caller = parts.iter().any(|(source, _)| source.is_per_caller()).then(|| origin.caller.id.clone());
        let key = Key { kind, view: self.view.name.clone(), rules: self.identity.grant.rules.clone(), caller };
        let merged = match self.router.merged.get(&key) {
            Some(merged) if merged.serials == serials => merged,
            before => {
                let alike = &self.router.merged_alike;
                let content = key.caller.as_ref().map(|_| (Key { caller: None, ..key.clone() }, serials.clone()));
                let merged = content.as_ref().and_then(|content| alike.get(content));
                let mut merged = merged.unwrap_or_else(|| Arc::new(self.merge(kind, parts, serials, before)));
                if let Some(content) = content {
                    merged = alike.get_or_insert(content, || merged);
                }
                self.router.merged.insert(key, merged.clone());
                // Otherwise room is made only after dozens more lists have come.
                self.router.merged.run_pending_tasks();
                merged
            }
        };
        (merged, gathered)
    }

    fn merge(
        &self,
        kind: ListKind,
        parts: Vec<(&Arc<Source>, Arc<Part>)>,
        serials: Vec<u64>,
        before: Option<Arc<Merged>>,
    ) -> Merged {
        let (catalog, keeps_names) = (&self.router.catalog, kind.is_named() && self.view.unrenamed().is_some());
        let (mixed, apart): (Vec<_>, Vec<_>) =
            parts.into_iter().partition(|(source, _)| keeps_names || catalog.may_clash(kind, source));
        // Under their own names, items are not where their verdicts would look for them.
        let before = before.filter(|_| !keeps_names);
        let (mut known, mut settled) =
            before.as_ref().map(|old| (old.whole_runs(), old.settled.clone())).unwrap_or_default();
        let run = |(source, part): (&Arc<Source>, Arc<Part>)| {
            let shown = part.sorted.iter().filter(|item| self.shows(kind, source, item));
            known.remove(&part.serial).unwrap_or_else(|| Run::new(Some(part.serial), shown.cloned().collect()))
        };
        let Verdicts { judged, offered, clashes } = catalog.settle_clashes(kind, &mixed, &mut settled);
        for (source, clash) in clashes.iter().take(20) {
            clash.log(&source.name, kind);
        }
        let shown = offered.into_iter().filter(|(source, item)| self.shows(kind, source, item));
        let loose = shown.map(|(source, item)| if keeps_names { Arc::new(item.unrenamed(&source.name)) } else { item });
        let (mut whole, mut loose) = (apart.into_iter().map(run).collect(), loose.collect());
        before.inspect(|before| before.carry_over(&judged, &mut whole, &mut loose));
        let mut merged = Merged::new(kind, serials, whole, loose);
        merged.settled = settled;
        merged
    }

    /// Which upstreams a restricted caller reaches depends on their tools and prompts.
    pub(super) async fn learn_reach(&self, origin: &Origin) {
        for kind in [ListKind::Tools, ListKind::Prompts] {
            let is_unheard = |source: &_| self.view.has_upstream(source) && source.part(kind, origin).is_none();
            self.router.catalog.gather(kind, origin, is_unheard).await;
        }
    }

    pub(super) async fn list(&self, kind: ListKind, call: &Call, record: &mut Record) -> Reply {
        let cursor = call.request.params.get("cursor").map(|text| Cursor::decode(text, kind)).transpose()?;
        record.wait();
        let (merged, gathered) = self.merged(kind, &call.origin).await;
        record.resume();
        let merged = self.with_builtins(merged);
        if merged.is_empty()
            && record.era == Era::Stateless
            && self.capabilities(&call.origin).get(kind.capability()).is_none()
        {
            return Err(Failure::unknown_method(kind.method().label()));
        }
        let may_be_public = gathered.is_public && self.router.access.is_open();
        let is_public = match &cursor {
            Some(cursor) if cursor.is_public && !may_be_public => {
                return Err(Failure::invalid("The list has changed: read it again from the start"));
            }
            Some(cursor) => cursor.is_public,
            None => may_be_public && gathered.is_whole,
        };
        let (after, size) = (cursor.as_ref().map(|cursor| &*cursor.after), self.router.config.catalog.page_size.get());
        let (items, last) = merged.page(after, size, record.era == Era::Session);
        let mut result = with_hints(meta::complete().with(kind.member(), items), &gathered, is_public);
        result.put("nextCursor", last.map(|last| Json::of(&Cursor { after: last.into(), is_public }.encode(kind))));
        result.put("_meta", (record.era == Era::Stateless).then_some(meta::FROM_PORTICO));
        Ok(result)
    }
}

pub fn with_hints(result: Object, gathered: &Gathered, is_public: bool) -> Object {
    let ttl = if gathered.is_whole { gathered.ttl.as_millis() } else { 0 };
    result.with("ttlMs", Json::of(&ttl)).with("cacheScope", if is_public { meta::PUBLIC } else { meta::PRIVATE })
}
