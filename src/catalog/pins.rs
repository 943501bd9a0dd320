//! The lock file of reviewed tool definitions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fleet::state;
use crate::protocol::{Json, Object};

const FORMAT: u32 = 1;
/// The file adds three levels to a definition, and serde_json reads 127.
const MAX_DEPTH: usize = 124;
/// How much of one difference, and how many, a report shows. The lock file's own diff has them whole.
const SHOWN: (usize, usize) = (400, 20);

#[derive(Serialize, Deserialize)]
pub struct Pins {
    version: u32,
    pub upstreams: BTreeMap<String, Pinned>,
}

/// One upstream's tools, by their own names.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pinned(pub BTreeMap<String, Value>);

impl Default for Pins {
    fn default() -> Self {
        Self { version: FORMAT, upstreams: BTreeMap::new() }
    }
}

impl Pins {
    pub fn load(path: &Path) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let file = path.display();
        let text = std::fs::read_to_string(path)
            .map_err(|error| format!("cannot read {file}: {error}; `portico pin` writes it"))?;
        let (text, invalid) = (text.trim_start_matches('\u{feff}'), |error| format!("{file}: {error}"));
        match serde_json::from_str::<Header>(text).map_err(invalid)?.version {
            FORMAT => serde_json::from_str(text).map_err(invalid),
            other => Err(format!("{file} has format version {other}, which needs a newer release")),
        }
    }

    pub fn save(&self, path: &Path) -> Result<(), String> {
        let text = serde_json::to_string_pretty(self).map_err(|error| error.to_string())?;
        state::replace(path, &(text + "\n"), state::PUBLIC)
    }
}

impl Pinned {
    /// The form in which a definition is pinned: sorted keys, no null members.
    pub fn canonical(definition: &Json) -> Option<Value> {
        let mut value: Value = definition.decode().filter(|value| depth(value) <= MAX_DEPTH)?;
        value.as_object_mut()?.retain(|_, member| !member.is_null());
        value.sort_all_objects();
        Some(value)
    }

    pub fn check(&self, name: &str, definition: &Object) -> Result<(), String> {
        let current = Self::canonical(&definition.clone().into()).ok_or("it is nested too deeply to be pinned")?;
        let pinned = self.0.get(name).ok_or("it is new: review it and run `portico pin`")?;
        if current == *pinned {
            Ok(())
        } else {
            Err(format!("it has changed since it was pinned:\n{}", diff(pinned, &current)))
        }
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// One `-` and one `+` line for each value that differs.
pub fn diff(before: &Value, after: &Value) -> String {
    let mut lines = Vec::new();
    differ("", Some(before), Some(after), &mut lines);
    let hidden = lines.split_off(lines.len().min(SHOWN.1)).len();
    lines.extend((hidden > 0).then(|| format!("and {hidden} more")));
    lines.join("\n")
}

fn differ(path: &str, before: Option<&Value>, after: Option<&Value>, lines: &mut Vec<String>) {
    if let (Some(Value::Object(before)), Some(Value::Object(after))) = (before, after) {
        for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            differ(&format!("{path}/{}", key.escape_debug()), before.get(key), after.get(key), lines);
        }
    } else if before != after {
        let [old, new] = [before, after].map(|value| value.map(Value::to_string).unwrap_or_default());
        // A long text is shown from just before where it starts to differ.
        let shared = old.bytes().zip(new.bytes()).take_while(|(one, other)| one == other).count();
        let start = old.floor_char_boundary(shared.saturating_sub(SHOWN.0 / 4));
        for (sign, text) in [('-', old), ('+', new)].into_iter().filter(|(_, text)| !text.is_empty()) {
            let end = text.floor_char_boundary(start + SHOWN.0);
            let [open, close] = [start > 0, end < text.len()].map(|is_cut| if is_cut { "…" } else { "" });
            lines.push(format!("{sign} {path}: {open}{}{close}", &text[start..end]));
        }
    }
}
