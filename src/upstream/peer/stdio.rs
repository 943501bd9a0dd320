//! A child process as a peer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, BufReader};
use tokio::sync::mpsc;

use super::process::Process;
use super::{Peer, Wire};
use crate::call::{Failure, Kind, PIPE_BUFFER, read_line, write_lines};
use crate::protocol::envelope::Payload;
use crate::protocol::verdict::Watch;
use crate::protocol::{Message, Response, Rope, scanner};
use crate::upstream::Context;

/// How long the output of a child that has exited is still read.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub type Input = mpsc::Sender<Rope>;

pub fn connect(context: &Arc<Context>, make: impl FnOnce(Wire) -> Arc<Peer>) -> Result<Arc<Peer>, Failure> {
    let cannot_start = |error| {
        let program = context.settings.command.first().map_or("", |program| program.expose());
        context.fail(
            Kind::Unreachable,
            format_args!("cannot start `{program}` in {}: {error}", context.settings.cwd.display()),
        )
    };
    let process = Process::spawn(&context.settings).map_err(cannot_start)?;
    let (input, lines) = mpsc::channel(64);
    let peer = make(Wire::Stdio(input));
    context.processes.fetch_add(1, Relaxed);
    context.services.cleanup.spawn(run(peer.clone(), process, lines));
    Ok(peer)
}

async fn run(peer: Arc<Peer>, mut process: Process, lines: mpsc::Receiver<Rope>) {
    let (context, child) = (&peer.context, &mut process.child);
    let mut fault = None;
    if let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
        tokio::spawn(super::stderr::log(context.clone(), stderr));
        let ending = async {
            tokio::select! {
                _ = write_lines(stdin, lines) => {}
                _ = child.wait() => {}
            }
            tokio::time::sleep(LAST_WORDS).await;
        };
        tokio::select! {
            cause = read(&peer, stdout) => fault = cause,
            () = ending => {}
            () = peer.closed.cancelled() => {}
        }
    }
    let was_wanted = peer.closed.is_cancelled();
    peer.closed.cancel();
    let status = process.stop().await.map_or_else(|error| error.to_string(), |status| status.to_string());
    context.processes.fetch_sub(1, Relaxed);
    let cause = fault.unwrap_or(format!("exited ({status}); its stderr is in the gateway's log"));
    if !was_wanted {
        tracing::warn!(upstream = &*context.name, cause, "a child process ended");
    }
    peer.end(cause);
}

async fn read(peer: &Arc<Peer>, stdout: impl AsyncRead + Unpin) -> Option<String> {
    let (limit, mut stdout) = (peer.context.message_limit(), BufReader::with_capacity(PIPE_BUFFER, stdout));
    while let Some(line) = read_line(&mut stdout, limit).await {
        if line.is_cut {
            return Some(format!("sent a message larger than {limit} bytes (`caps.response_bytes`)"));
        }
        let line = Bytes::from(line.bytes);
        if let Some(Ok(Payload::Batch(members))) = line.starts_with(b"[").then(|| Payload::parse(line.clone())) {
            for message in members.into_iter().flatten() {
                peer.receive(message, None).await;
            }
        } else if let Some(message) = salvage(&peer.context, line) {
            peer.receive(message, None).await;
        }
    }
    None
}

/// Banners and stray prints are common, also on the same line as a message. An unreadable answer fails its request.
fn salvage(context: &Context, line: Bytes) -> Option<Message> {
    let line = line.slice(memchr::memmem::find(&line, b"{\"").or_else(|| memchr::memchr(b'{', &line))?..);
    let malformed = match Message::parse(line.clone()) {
        Ok(message) => return Some(message),
        Err(malformed) => malformed,
    };
    let mut watch = Watch::default();
    watch.feed(&line);
    let id = scanner::find_id(&line)
        .filter(|_| watch.verdict().is_some() && memchr::memmem::find(&line, b"jsonrpc").is_some());
    let failure = context.broken(format_args!("sent an invalid message: {}", malformed.error.message));
    id.map(|id| Message::Response(Response { id: Some(id), outcome: Err(*failure.error) }))
}
