//! One upstream's share of one list. Immutable once built.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytestring::ByteString;
use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::item::{self, Item};
use super::naming::Naming;
use super::pins::Pinned;
use crate::protocol::json::MAX_MEMBERS;
use crate::protocol::{Json, ListKind, Object, template};

#[derive(Default)]
pub struct Part {
    /// Unique to this part, so that what is derived from it can be cached.
    pub serial: u64,
    pub items: HashMap<ByteString, Arc<Item>>,
    /// The same items in order, so that merging parts is mostly joining them.
    pub sorted: Vec<Arc<Item>>,
    /// Their names, which can be kept without keeping the rest.
    pub names: Arc<[ByteString]>,
    pub by_own_name: HashMap<ByteString, Arc<Item>>,
    pub withheld: Vec<Withheld>,
    /// The definitions as the upstream sent them.
    pub raw: Vec<Json>,
    /// The resources that its tools name as their user interface.
    pub app_uris: HashSet<ByteString>,
    pub schemes: HashSet<String>,
    /// The [`template::stem`] of each URI and template that it leads to, each once.
    pub stems: Arc<[ByteString]>,
}

#[derive(Clone, Serialize)]
pub struct Withheld {
    /// What it would have been called.
    pub name: String,
    pub own_name: String,
    pub cause: Cause,
    pub detail: String,
}

impl Withheld {
    pub fn log(&self, upstream: &str, kind: ListKind) {
        tracing::warn!(upstream, kind = kind.noun(), name = self.own_name, cause = self.detail, "withheld");
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The configuration asks for it, so it is no fault.
    Excluded,
    Invalid,
    NotPinned,
    Clash,
}

/// What a part is built by.
pub struct Rules<'a> {
    pub upstream: &'a str,
    pub naming: &'a Naming,
    pub pins: Option<&'a Pinned>,
    pub is_session_era: bool,
}

impl Part {
    pub fn build(kind: ListKind, raw: Vec<Json>, rules: &Rules) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let mut part = Self { serial: SERIAL.fetch_add(1, Relaxed), ..Self::default() };
        let naming = rules.naming;
        let read = |text: &Json| {
            // Null members fail whole lists in some SDKs, and mean the same as absent ones.
            let mut definition = text.object().unwrap_or_default();
            definition.retain(|_, value| !value.is_null());
            let own = definition.string(kind.key()).unwrap_or_default();
            let name = if kind.is_named() { naming.exposed(&own) } else { own.to_string() };
            (name, own, definition)
        };
        let mut all: Vec<_> = raw.iter().map(read).collect();
        // Of two that want one name, an alias wins, then a name that is spelled as it is.
        all.sort_by_cached_key(|(name, own, _)| (!naming.is_renamed(own), !naming.is_verbatim(name, own), own.clone()));
        let mut seen = HashSet::default();
        for (name, own, definition) in all {
            let is_repeat = !seen.insert(own.clone());
            let added = if is_repeat && !own.is_empty() {
                Err((Cause::Invalid, "the upstream lists it more than once; one copy is offered".into()))
            } else {
                part.add(kind, (&name, &own), definition, rules)
            };
            if let Err((cause, detail)) = added {
                let [name, own_name] = [&*name, &*own].map(|text| text[..text.floor_char_boundary(512)].to_owned());
                part.withheld.push(Withheld { name, own_name, cause, detail });
            }
        }
        let mut sorted: Vec<_> = part.items.values().cloned().collect();
        sorted.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        let uris = part.items.keys().filter(|_| !kind.is_named()).chain(&part.app_uris);
        let stems: HashSet<_> = uris.map(|uri| template::stem(uri)).collect();
        let stems = stems.into_iter().map(Into::into).collect();
        Self { raw, names: sorted.iter().map(|item| item.name.clone()).collect(), sorted, stems, ..part }
    }

    fn add(
        &mut self,
        kind: ListKind,
        (name, own): (&str, &str),
        definition: Object,
        rules: &Rules,
    ) -> Result<(), (Cause, String)> {
        if definition.is_empty() {
            return Err((Cause::Invalid, format!("it is empty, or not an object with at most {MAX_MEMBERS} members")));
        }
        if !item::is_valid_name(kind, own) {
            return Err((
                Cause::Invalid,
                format!("its `{}` is missing, too long or holds control characters", kind.key()),
            ));
        }
        if let Some(setting) = rules.naming.left_out_by(own).filter(|_| kind.is_named()) {
            return Err((Cause::Excluded, format!("`{setting}` leaves it out")));
        }
        let mirrors =
            item::check(kind, &definition, rules.is_session_era).map_err(|detail| (Cause::Invalid, detail))?;
        if let Some(pins) = rules.pins.filter(|_| kind == ListKind::Tools) {
            pins.check(own, &definition).map_err(|detail| (Cause::NotPinned, detail))?;
        }
        let mut name = name.to_owned();
        if self.items.contains_key(&*name) && !rules.naming.is_verbatim(&name, own) {
            name = rules.naming.hashed(&name, own);
        }
        if self.items.contains_key(&*name) {
            return Err((
                Cause::Clash,
                format!("another of this upstream's is called `{name}`: use `rename` or `exclude`"),
            ));
        }
        self.app_uris.extend(item::app_uri(&definition));
        self.schemes.extend(template::scheme(own).filter(|_| !kind.is_named()));
        let definition = Json::from(definition.with(kind.key(), &*name)).detached();
        let item = Arc::new(Item::new(rules.upstream, &name, own, definition, mirrors));
        self.by_own_name.insert(item.own_name.clone(), item.clone());
        self.items.insert(item.name.clone(), item);
        Ok(())
    }

    /// The items that are in only one of the two parts, or differ between them.
    pub fn differences(&self, other: &Self) -> Vec<Arc<Item>> {
        let only_in = |one: &Self, other: &Self| {
            let differs =
                |item: &&Arc<Item>| other.items.get(&item.name).is_none_or(|twin| twin.definition != item.definition);
            one.items.values().filter(differs).cloned().collect::<Vec<_>>()
        };
        [only_in(self, other), only_in(other, self)].concat()
    }

    pub fn faults(&self) -> impl Iterator<Item = &Withheld> {
        self.withheld.iter().filter(|withheld| withheld.cause != Cause::Excluded)
    }
}
