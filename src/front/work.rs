//! Turns work in progress into a response: plain JSON if the answer comes first, else an event stream.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use hyper::body::Frame;
use tokio::time::{Instant, Sleep};

use super::endpoint::Visit;
use super::reply::{self, Answer, Served};
use crate::call::{Body, BoxError, Outgoing, Sink, SinkReader};
use crate::protocol::{Rope, sse};

/// A call that stays quiet this long after the upstream took it gets a stream, and so keep-alive comments.
const QUIET: Duration = Duration::from_secs(2);

impl Visit {
    /// A client that takes no stream gets no notifications. `may_be_long` lets a long result go out as it comes.
    pub fn sink(&self, may_be_long: bool) -> (Sink, SinkReader) {
        let (sink, reader) = Sink::channel();
        // On stdio a message has to be held whole, so that it blocks no other.
        sink.allow_bulk(may_be_long && self.accept.json && self.connection.peer.known_as.is_none());
        (if self.accept.events { sink } else { Sink::default() }, reader)
    }
}

/// What has been written so far.
#[derive(Clone, Copy, PartialEq)]
enum Written {
    Nothing,
    Events,
    /// The start of a long result, as the whole body or as an event.
    LongJson,
    LongEvent,
}

pub struct Work {
    future: Option<BoxFuture<'static, Answer>>,
    reader: SinkReader,
    /// In the session era a disconnect does not cancel.
    outlives_client: bool,
    written: Written,
    out: Rope,
}

impl Drop for Work {
    fn drop(&mut self) {
        // Once its result has begun, a call has run, and there is nothing left to see through.
        let is_running = matches!(self.written, Written::Nothing | Written::Events);
        if let Some(future) = self.future.take_if(|_| self.outlives_client && is_running)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(future);
        }
    }
}

impl Work {
    pub fn new(
        future: impl Future<Output = Answer> + Send + 'static,
        reader: SinkReader,
        outlives_client: bool,
    ) -> Self {
        Self { future: Some(Box::pin(future)), reader, outlives_client, written: Written::Nothing, out: Rope::new() }
    }

    /// Writes what is ready, but returns an answer that has nothing before it.
    fn poll(&mut self, context: &mut Context) -> Option<Answer> {
        let Poll::Ready(answer) = self.future.as_mut()?.as_mut().poll(context) else {
            while let Poll::Ready(outgoing) = self.reader.poll_next(context) {
                self.write(outgoing);
            }
            return None;
        };
        self.future = None;
        while let Some(outgoing) = self.reader.try_next() {
            self.write(outgoing);
        }
        match (self.written, answer.is_ending) {
            (Written::Nothing, _) => return Some(answer),
            (Written::Events, _) => answer.write_event(&mut self.out),
            (Written::LongJson, true) => answer.body.for_each(|chunk| self.out.push(chunk)),
            // Unclosed JSON fails this call alone. A body that broke off would end the Python SDK's whole client.
            (Written::LongJson, false) => {}
            (Written::LongEvent, true) => {
                self.out.append_line(answer.body);
                self.out.text("\n");
            }
            // The event that was begun is not valid JSON, so the client drops it.
            (Written::LongEvent, false) => {
                self.out.text("\n\n");
                answer.write_event(&mut self.out);
            }
        }
        None
    }

    fn write(&mut self, outgoing: Outgoing) {
        match (outgoing, self.written) {
            (Outgoing::Message(message), _) => {
                self.open_events();
                sse::write_event(message.encode(), &mut self.out);
            }
            (Outgoing::Bulk(bytes), Written::Nothing | Written::LongJson) => {
                self.written = Written::LongJson;
                self.out.push(bytes);
            }
            (Outgoing::Bulk(bytes), written) => {
                if written == Written::Events {
                    self.out.text(sse::EVENT_START);
                }
                self.written = Written::LongEvent;
                self.out.append_unbroken(bytes.into());
            }
        }
    }

    fn open_events(&mut self) {
        if self.written == Written::Nothing {
            self.written = Written::Events;
            self.out.copy(&sse::KEEP_ALIVE);
        }
    }

    pub async fn serve(mut self) -> Served {
        let mut quiet = None::<Pin<Box<Sleep>>>;
        let answer = poll_fn(|context| {
            let answer = self.poll(context);
            if answer.is_none() && self.written == Written::Nothing {
                if !self.reader.is_accepted() {
                    return Poll::Pending;
                }
                ready!(quiet.get_or_insert_with(|| Box::pin(tokio::time::sleep(QUIET))).as_mut().poll(context));
            }
            Poll::Ready(answer)
        });
        answer.await.map_or_else(|| self.stream(), Served::Answer)
    }

    /// Begins the response without waiting for anything to send.
    pub fn stream(mut self) -> Served {
        self.open_events();
        let respond =
            if matches!(self.written, Written::Events | Written::LongEvent) { reply::events } else { reply::json };
        let keep_alive = Box::pin(tokio::time::sleep(sse::KEEP_ALIVE_EVERY));
        Served::Response(respond(Body::stream(Running { work: self, keep_alive })))
    }
}

struct Running {
    work: Work,
    keep_alive: Pin<Box<Sleep>>,
}

impl hyper::body::Body for Running {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { work, keep_alive } = self.get_mut();
        if work.out.is_empty() {
            work.poll(context);
        }
        match work.written {
            _ if !work.out.is_empty() => {}
            _ if work.future.is_none() => {}
            Written::LongJson | Written::LongEvent => return Poll::Pending,
            Written::Nothing | Written::Events => {
                ready!(keep_alive.as_mut().poll(context));
                keep_alive.as_mut().reset(Instant::now() + sse::KEEP_ALIVE_EVERY);
                work.out.push(sse::KEEP_ALIVE);
            }
        }
        Poll::Ready(work.out.next().map(|chunk| Ok(Frame::data(chunk))))
    }
}
