//! A response on its way out. It counts as a request in flight until the client has taken it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body as _, Frame, SizeHint};

use super::backlog::Backlog;
use crate::call::{Body, BoxError};
use crate::observe::Slot;

/// A body or a frame of this size is no more than what its stream takes anyway.
const SMALL: usize = 4 * 1024;
/// HTTP/2 takes a frame of any size at once, so progress shows only if they are small.
const HTTP2_FRAME: usize = 16 * 1024;

/// Shared by a body and by those of its frames that have yet to be written.
pub struct Delivery {
    _slot: Option<Arc<Slot>>,
    /// The body has nothing to send at the moment.
    is_quiet: AtomicBool,
    backlog: Backlog,
}

impl Delivery {
    pub fn is_worth_following(body: &Body) -> bool {
        matches!(body, Body::Stream(_)) || body.size_hint().lower() > SMALL as u64
    }

    pub fn begin(body: Body, slot: Option<Arc<Slot>>, is_http2: bool) -> (Body, Arc<Self>) {
        let delivery = Arc::new(Self { _slot: slot, is_quiet: false.into(), backlog: Backlog::default() });
        let longest = if is_http2 { HTTP2_FRAME } else { usize::MAX };
        (Body::stream(Followed { body, rest: Bytes::new(), longest, delivery: delivery.clone() }), delivery)
    }

    pub fn is_overdue_at_tick(self: Arc<Self>) -> bool {
        // One reference is this, one is the body's, and any other is a frame's.
        self.backlog.note(!self.is_quiet.load(Relaxed) || Arc::strong_count(&self) > 2);
        self.backlog.is_overdue_at_tick()
    }
}

struct Followed {
    body: Body,
    /// Of the latest frame.
    rest: Bytes,
    longest: usize,
    delivery: Arc<Delivery>,
}

/// hyper holds a frame until it has been written.
struct Unwritten(Bytes, Arc<Delivery>);

impl AsRef<[u8]> for Unwritten {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Unwritten {
    fn drop(&mut self) {
        self.1.backlog.note(false);
    }
}

impl hyper::body::Body for Followed {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        // Being asked for more means that the client has made room.
        self.delivery.backlog.note(false);
        if self.rest.is_empty() {
            let polled = Pin::new(&mut self.body).poll_frame(context);
            self.delivery.is_quiet.store(polled.is_pending(), Relaxed);
            match ready!(polled).transpose()?.map(Frame::into_data) {
                Some(Ok(chunk)) => self.rest = chunk,
                _ => return Poll::Ready(None),
            }
        }
        let length = self.rest.len().min(self.longest);
        let chunk = self.rest.split_to(length);
        let chunk = if length > SMALL { Bytes::from_owner(Unwritten(chunk, self.delivery.clone())) } else { chunk };
        Poll::Ready(Some(Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let length = self.body.size_hint().exact().map(|length| length + self.rest.len() as u64);
        length.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}
