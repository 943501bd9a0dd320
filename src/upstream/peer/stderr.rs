//! A child's stderr in the gateway's log, without the secrets that the child was given.

use std::cmp::Reverse;
use std::sync::Arc;

use memchr::memmem;
use tokio::io::{AsyncRead, BufReader};

use crate::call::{Line, read_line};
use crate::upstream::Context;

/// Longer lines are logged in pieces.
const PIECE: usize = 8 * 1024;
/// Values such as `1` or `debug` are no secrets, and masking them would garble the log.
const SHORTEST_SECRET: usize = 8;

pub async fn log(context: Arc<Context>, stderr: impl AsyncRead + Unpin) {
    // Line by line, since that is how a key in PEM would be printed. One that holds another is masked first.
    let lines = context.settings.env.values().flat_map(|value| value.expose().lines()).map(str::as_bytes);
    let mut secrets: Vec<_> = lines.filter(|line| line.len() >= SHORTEST_SECRET).collect();
    secrets.sort_by_key(|secret| Reverse(secret.len()));
    let write = |piece: Vec<u8>| {
        let masked = secrets.iter().fold(piece, mask);
        tracing::info!(upstream = &*context.name, line = String::from_utf8_lossy(&masked).trim_end(), "stderr");
    };
    let (mut stderr, mut held) = (BufReader::new(stderr), Vec::new());
    while let Some(Line { bytes, is_cut }) = read_line(&mut stderr, PIECE - 1).await {
        let mut piece = [held, bytes].concat();
        held = piece.split_off(if is_cut { safe_end(&piece, &secrets) } else { piece.len() });
        write(piece);
    }
    if !held.is_empty() {
        write(held);
    }
}

/// Where a piece can end without cutting a secret, nor what may be the start of one.
fn safe_end(piece: &[u8], secrets: &[&[u8]]) -> usize {
    let starts_secret = |at: &usize| secrets.iter().any(|secret| secret.starts_with(&piece[*at..]));
    let before_cut_one = |end: usize, secret: &&[u8]| {
        memmem::find_iter(piece, secret).find(|at| at + secret.len() > end).map_or(end, |at| at.min(end))
    };
    secrets.iter().fold((0..piece.len()).find(starts_secret).unwrap_or(piece.len()), before_cut_one)
}

fn mask(text: Vec<u8>, secret: &&[u8]) -> Vec<u8> {
    let (mut masked, mut from) = (Vec::new(), 0);
    for at in memmem::find_iter(&text, secret) {
        masked.extend([&text[from..at], b"<secret>"].concat());
        from = at + secret.len();
    }
    masked.extend(&text[from..]);
    masked
}
