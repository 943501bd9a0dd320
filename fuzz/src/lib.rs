//! Portico's parsers, included by path, with stand-ins for the little that they need from the rest of the crate.

pub mod input;
pub mod oracle;

use std::fmt::Debug;
use std::sync::LazyLock;

// The main crate formats and lints the included files.
#[rustfmt::skip]
#[allow(clippy::all)]
#[path = "../../src/protocol/mod.rs"]
pub mod protocol;
#[rustfmt::skip]
#[allow(clippy::all)]
#[path = "../../src/catalog/merged.rs"]
pub mod merged;
#[rustfmt::skip]
#[allow(clippy::all)]
#[path = "../../src/catalog/cursor.rs"]
pub mod cursor;
#[rustfmt::skip]
#[allow(clippy::all)]
#[path = "../../src/call/random.rs"]
mod random;
#[rustfmt::skip]
#[allow(clippy::all)]
#[path = "../../src/fleet/seal.rs"]
mod seal;
#[rustfmt::skip]
#[allow(clippy::all)]
#[path = "../../src/front/session/token.rs"]
pub mod token;

mod shims;
pub use shims::*;

static SKIPPED: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_SKIP").unwrap_or_default());

/// Panics when Portico and the oracle differ, unless `FUZZ_SKIP` names the check.
#[track_caller]
pub fn agree<T: PartialEq + Debug>(check: &str, portico: T, oracle: T, input: impl Debug) {
    if portico != oracle && !SKIPPED.split(',').any(|skipped| skipped == check) {
        panic!("check `{check}` failed\n  input: {input:?}\nportico: {portico:?}\n oracle: {oracle:?}");
    }
}
