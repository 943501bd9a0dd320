//! A reply on its way from an upstream to a client, in constant memory.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::time::{Instant, Sleep};

use super::events::Events;
use super::inspect::Editor;
use crate::access::Permit;
use crate::call::{Body, BoxError, Failure, Upload};
use crate::observe::{Outcome, Record};
use crate::protocol::verdict::{Verdict, Watch};
use crate::protocol::{Response, Rope, sse};
use crate::upstream::{Download, Lease, Upstream};

pub struct Transfer {
    pub editor: Option<Editor>,
    pub upstream: Arc<Upstream>,
    pub upload: Upload,
    pub deadline: Instant,
    pub _held: (Lease, Permit),
}

enum Framing {
    Json(Watch),
    Events(Events),
}

pub struct Rest {
    /// `None` once the reply is over.
    download: Option<Download>,
    transfer: Transfer,
    framing: Framing,
    out: Rope,
    length: Option<u64>,
    timer: Pin<Box<Sleep>>,
    record: Option<Record>,
}

impl Rest {
    /// `json` is what has been read of a JSON reply; without it the reply is an event stream.
    pub(super) fn new(download: Download, transfer: Transfer, json: Option<(Bytes, Watch)>) -> Self {
        let (framing, start, wake, length) = match json {
            Some((start, watch)) => {
                let length = download.remaining().map(|rest| rest + start.len() as u64);
                (Framing::Json(watch), start, transfer.deadline, length)
            }
            None => (
                Framing::Events(Events::default()),
                sse::KEEP_ALIVE,
                transfer.deadline.min(Instant::now() + sse::KEEP_ALIVE_EVERY),
                None,
            ),
        };
        let timer = Box::pin(tokio::time::sleep_until(wake));
        Self { download: Some(download), transfer, framing, out: start.into(), length, timer, record: None }
    }

    pub fn is_events(&self) -> bool {
        matches!(self.framing, Framing::Events(_))
    }

    pub fn into_body(mut self: Box<Self>, record: Record) -> Body {
        self.record = Some(record);
        Body::Stream(Box::into_pin(self))
    }

    fn end(&mut self, outcome: Outcome) -> Option<Download> {
        if let Some(record) = &mut self.record {
            (record.outcome, record.request_bytes) = (outcome, self.transfer.upload.received());
        }
        self.download.take()
    }

    fn poll_fill(&mut self, context: &mut Context) -> Poll<Result<(), Failure>> {
        let Some(download) = &mut self.download else { return Poll::Ready(Ok(())) };
        let upstream = &self.transfer.upstream;
        let polled = download.poll_chunk(context).map_err(|cause| upstream.broken(cause))?;
        if (polled.is_pending() || self.timer.is_elapsed()) && self.timer.as_mut().poll(context).is_ready() {
            let now = Instant::now();
            if now >= self.transfer.deadline {
                return Poll::Ready(Err(upstream.call_timed_out()));
            }
            self.timer.as_mut().reset(self.transfer.deadline.min(now + sse::KEEP_ALIVE_EVERY));
            if matches!(&self.framing, Framing::Events(events) if events.is_between()) {
                self.out.push(sse::KEEP_ALIVE);
            }
            if polled.is_pending() {
                return Poll::Ready(Ok(()));
            }
        }
        let (chunk, is_last) = (ready!(polled).unwrap_or_default(), download.is_finished());
        let verdict = match &mut self.framing {
            Framing::Json(watch) => {
                watch.feed(&chunk);
                self.out.push(chunk);
                (is_last && !watch.was_cut_short()).then(|| watch.verdict().unwrap_or(Verdict::Ok))
            }
            Framing::Events(events) => events.feed(chunk, self.transfer.editor.as_ref(), &mut self.out)?,
        };
        match verdict {
            Some(verdict) => self.end(verdict.into()).into_iter().for_each(Download::finish),
            None if is_last => {
                return Poll::Ready(Err(self.transfer.upstream.broken("ended its reply without an answer")));
            }
            None => {}
        }
        Poll::Ready(Ok(()))
    }

    /// Ends the stream with an error event where that is possible, and else by breaking it off.
    fn fail(&mut self, failure: Failure) -> Result<(), BoxError> {
        self.end((&failure).into());
        match (&self.framing, self.transfer.upload.id_so_far()) {
            (Framing::Events(events), id @ Some(_)) if events.is_between() => {
                sse::write_event(Response { id, outcome: Err(*failure.error) }.encode(), &mut self.out);
                Ok(())
            }
            _ => Err(failure.into()),
        }
    }
}

impl hyper::body::Body for Rest {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        while self.out.is_empty() && self.download.is_some() {
            ready!(self.poll_fill(context)).or_else(|failure| self.fail(failure))?;
        }
        let chunk = self.out.next();
        if let (Some(record), Some(chunk)) = (&mut self.record, &chunk) {
            record.response_bytes += chunk.len();
        }
        Poll::Ready(chunk.map(|chunk| Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.out.is_empty() && self.download.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}
