//! A result of 100 MB, made as it is sent.

use std::iter;

use bytes::Bytes;

use super::message::Message;
use super::server::{LARGE_JSON, SMALL_JSON};
use crate::tools::HUGE_TOOL;

/// The result's text is the large text, this many times over.
pub const REPEATS: usize = 100;

pub fn is_wanted(message: &Message) -> bool {
    message.calls(HUGE_TOOL)
}

/// Swaps the small text of a call's result for the huge one.
pub fn inflate(answer: &str) -> impl Iterator<Item = Bytes> + use<> {
    let (before, after) = answer.split_once(&*SMALL_JSON).unwrap_or_default();
    let unquoted = Bytes::from_static(&LARGE_JSON.as_bytes()[1..LARGE_JSON.len() - 1]);
    let (before, after) = (Bytes::from(format!("{before}\"")), Bytes::from(format!("\"{after}")));
    iter::once(before).chain(iter::repeat_n(unquoted, REPEATS)).chain([after])
}
