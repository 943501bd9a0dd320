//! Messages as lines, on a child's standard streams or the gateway's own.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;

use crate::protocol::Rope;

/// What a pipe holds. With less, a long line takes more system calls, each of which wakes the other side.
pub const PIPE_BUFFER: usize = 64 * 1024;

pub struct Line {
    pub bytes: Vec<u8>,
    /// More of it follows.
    pub is_cut: bool,
}

/// Writes each message as a line, until there are no more.
pub async fn write_lines(output: impl AsyncWrite + Unpin, mut messages: mpsc::Receiver<Rope>) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    while let Some(message) = messages.recv().await {
        let mut line = Rope::new();
        line.append_line(message);
        for chunk in line {
            output.write_all(&chunk).await?;
        }
        if messages.is_empty() {
            output.flush().await?;
        }
    }
    Ok(())
}

/// The next line, or as much of it as shows that it is longer than `limit`.
pub async fn read_line(input: &mut (impl AsyncBufRead + Unpin), limit: usize) -> Option<Line> {
    let (mut bytes, mut start) = (Vec::new(), input.take((limit as u64).saturating_add(1)));
    start.read_until(b'\n', &mut bytes).await.ok().filter(|&length| length > 0)?;
    Some(Line { is_cut: bytes.len() > limit && !bytes.ends_with(b"\n"), bytes })
}
