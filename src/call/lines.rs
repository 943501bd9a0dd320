//! Messages as lines, on a child's standard streams or the gateway's own.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;

use crate::protocol::Rope;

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

/// The next line, or its first `limit` bytes.
pub async fn read_line(input: &mut (impl AsyncBufRead + Unpin), limit: usize) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    input.take(limit as u64).read_until(b'\n', &mut line).await.ok().filter(|&length| length > 0).map(|_| line)
}
