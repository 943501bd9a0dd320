//! A thousand made-up services whose tools differ in name, wording, length and parameters.
//!
//! No two tools have one name. Without prefixes, the services' tools are mingled in the merged list.

use serde_json::{Map, Value, json};

pub const SERVICES: usize = 1000;
/// For each service. The last one's name holds the revision of the list.
pub const TOOLS: usize = 50;

const SYLLABLES: [&str; 10] = ["ba", "do", "fi", "ke", "lu", "mo", "ni", "ra", "tu", "zo"];
/// The counts of verbs and nouns share no factor, so a service never has a pair twice.
const VERBS: [&str; 23] = [
    "approve", "archive", "assign", "cancel", "clone", "compare", "create", "delete", "download", "export", "get",
    "import", "list", "lock", "merge", "move", "publish", "rename", "restore", "schedule", "share", "update",
    "validate",
];
const NOUNS: [&str; 48] = [
    "account",
    "alert",
    "article",
    "backup",
    "booking",
    "branch",
    "bucket",
    "budget",
    "campaign",
    "certificate",
    "channel",
    "cluster",
    "comment",
    "contact",
    "contract",
    "coupon",
    "dashboard",
    "dataset",
    "device",
    "domain",
    "expense",
    "folder",
    "image",
    "incident",
    "invoice",
    "label",
    "lead",
    "meeting",
    "member",
    "milestone",
    "order",
    "package",
    "payment",
    "pipeline",
    "playlist",
    "product",
    "receipt",
    "refund",
    "release",
    "secret",
    "shipment",
    "snapshot",
    "survey",
    "template",
    "ticket",
    "vendor",
    "volume",
    "webhook",
];
const PHRASES: [&str; 8] = [
    "Needs the id of the",
    "Also returns the owner of each",
    "Fails if there is no such",
    "Results are sorted by",
    "Can be narrowed to one",
    "Notifies everyone who follows the",
    "Leaves a note in the history of the",
    "Large replies are paged by",
];

/// Names sort as their indexes do.
pub fn service(index: usize) -> String {
    format!("{}x", word(index, 3))
}

/// The verb and noun of any tool but the last.
pub fn topic(service: usize, tool: usize) -> (&'static str, &'static str) {
    let at = mix(service) + tool;
    (VERBS[at % VERBS.len()], NOUNS[at % NOUNS.len()])
}

/// Without prefixes, the first service's comes first of all tools.
pub fn marker(index: usize, revision: u64) -> String {
    format!("access_{}_{revision}", service(index))
}

pub fn definitions(service: usize, revision: u64) -> Vec<Value> {
    let marker = json!({ "name": marker(service, revision), "description": "Marks this list.", "inputSchema": { "type": "object" } });
    (0..TOOLS - 1).map(|tool| definition(service, tool)).chain([marker]).collect()
}

fn definition(index: usize, tool: usize) -> Value {
    let (verb, noun) = topic(index, tool);
    let draw = |salt: usize, below: usize| mix((index * TOOLS + tool) * 64 + salt) % below;
    // Jargon gives the vocabulary a long tail: low numbers are drawn far more often than high ones.
    let jargon = |salt| word(draw(salt, 1 + draw(salt + 1, 10_000)), 4);
    let sentence = |salt| {
        format!("{} {} {}.", PHRASES[draw(salt, PHRASES.len())], jargon(salt + 1), NOUNS[draw(salt + 3, NOUNS.len())])
    };
    let details: Vec<_> = (0..=draw(0, 6)).map(|at| sentence(2 + 4 * at)).collect();
    let parameter = |at: usize| {
        let (name, kind) =
            (NOUNS[draw(26 + 6 * at, NOUNS.len())], ["string", "integer", "boolean"][draw(27 + 6 * at, 3)]);
        (format!("{name}_id"), json!({ "type": kind, "description": sentence(28 + 6 * at) }))
    };
    json!({
        "name": format!("{verb}_{noun}_{}", service(index)),
        "description": format!("Use this to {verb} a {noun} in {}. {}", service(index), details.join(" ")),
        "inputSchema": { "type": "object", "properties": (0..=draw(1, 6)).map(parameter).collect::<Map<_, _>>() },
    })
}

fn word(number: usize, syllables: u32) -> String {
    (0..syllables).rev().map(|place| SYLLABLES[number / 10_usize.pow(place) % 10]).collect()
}

/// Scatters numbers, the same way in every run.
fn mix(number: usize) -> usize {
    let step = |value: u64| (value ^ (value >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (step(step(number as u64 + 1)) >> 33) as usize
}
