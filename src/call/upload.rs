//! A request body on its way in, which can be streamed on, collected, or searched for its id after a failure.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::{Body as _, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::time::Sleep;

use super::{BoxError, Failure, Unread};
use crate::protocol::splice::Splice;
use crate::protocol::{Json, Pieces, Rope, scanner};

/// How much of a streamed body is kept, to find its id or to send it again.
const HELD: usize = 256 * 1024;
/// The same for a body that is known to be longer. Its id is before its arguments, or out of reach after them.
const HELD_OF_LONG: usize = 4 * 1024;
/// How long a client may leave a body unfinished without sending more.
const STALL: Duration = Duration::from_secs(30);
/// Bytes a second that a body must average after that much time.
const SLOWEST: usize = 4096;
/// How long a refusal waits for the id.
const ID_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Upload(Arc<Mutex<State>>);

struct State {
    source: Unread,
    length: Option<u64>,
    limit: usize,
    received: usize,
    /// The start of the body: all that was received, up to `Self::most_held`.
    held: Pieces,
    stall: Option<(Pin<Box<Sleep>>, Instant)>,
    /// How long the client has been waited for so far.
    waited: Duration,
    fault: Option<Failure>,
    /// Only the newest reader may read, so that an abandoned attempt cannot take chunks from a retry.
    reader: u32,
}

impl State {
    fn can_replay(&self) -> bool {
        self.received == self.held.len()
    }

    fn most_held(&self) -> usize {
        let is_long = self.length.is_some_and(|length| length > HELD as u64);
        self.held.len().max(if is_long { HELD_OF_LONG } else { HELD })
    }

    fn poll_chunk(&mut self, context: &mut Context) -> Poll<Result<Option<Bytes>, Failure>> {
        if let Some(fault) = &self.fault {
            return Poll::Ready(Err(fault.clone()));
        }
        let chunk = ready!(self.poll_source(context)).inspect_err(|fault| self.fault = Some(fault.clone()))?;
        if let Some(chunk) = &chunk {
            match self.most_held() - self.held.len() {
                room if chunk.len() <= room => self.held.push(chunk.clone()),
                // Copied, so that it does not keep a large buffer alive.
                room => self.held.push(Bytes::copy_from_slice(&chunk[..room])),
            }
        }
        Poll::Ready(Ok(chunk))
    }

    fn poll_source(&mut self, context: &mut Context) -> Poll<Result<Option<Bytes>, Failure>> {
        while let Some(source) = &mut self.source.body {
            let Poll::Ready(frame) = Pin::new(&mut *source).poll_frame(context) else {
                let allowance =
                    (STALL + Duration::from_secs((self.received / SLOWEST) as u64)).saturating_sub(self.waited);
                let stall = self
                    .stall
                    .get_or_insert_with(|| (Box::pin(tokio::time::sleep(allowance.min(STALL))), Instant::now()));
                ready!(stall.0.as_mut().poll(context));
                return Poll::Ready(Err(Failure::http(408, "The request body stalled or came too slowly")));
            };
            self.waited += self.stall.take().map(|(_, since)| since.elapsed()).unwrap_or_default();
            if frame.is_none() || source.is_end_stream() {
                self.source.body = None;
            }
            let frame = frame.transpose().map_err(|_| Failure::http(400, "The request body was cut short"))?;
            if let Some(Ok(chunk)) = frame.map(Frame::into_data) {
                self.received += chunk.len();
                return Poll::Ready(if self.received > self.limit {
                    Err(Failure::too_large(self.limit))
                } else {
                    Ok(Some(chunk))
                });
            }
        }
        Poll::Ready(Ok(None))
    }
}

impl Upload {
    pub fn new(source: Unread, limit: usize) -> Result<Self, Failure> {
        let length = source.body.as_ref().and_then(|body| body.size_hint().exact());
        if length.is_some_and(|length| length > limit as u64) {
            return Err(Failure::too_large(limit));
        }
        Ok(Self::of(source, length, limit, Bytes::new()))
    }

    pub fn whole(body: Bytes) -> Self {
        Self::of(Unread::default(), Some(body.len() as u64), body.len(), body)
    }

    fn of(source: Unread, length: Option<u64>, limit: usize, first: Bytes) -> Self {
        let (received, mut held) = (first.len(), Pieces::default());
        held.push(first);
        Self(Arc::new(Mutex::new(State {
            source,
            length,
            limit,
            received,
            held,
            stall: None,
            waited: Duration::ZERO,
            fault: None,
            reader: 0,
        })))
    }

    pub fn received(&self) -> usize {
        self.0.lock().received
    }

    /// What the client did wrong, if that is why sending the body on failed.
    pub fn fault(&self) -> Option<Failure> {
        self.0.lock().fault.clone()
    }

    /// Whether the body can still be read from its start.
    pub fn can_replay(&self) -> bool {
        self.0.lock().can_replay()
    }

    /// Reads the body from its start, if it still can be.
    pub fn stream(&self, splice: Option<Splice>) -> Option<UploadBody> {
        let mut state = Some(self.0.lock()).filter(|state| state.can_replay())?;
        state.reader += 1;
        let growth = splice.as_ref().map_or(0, Splice::growth) as u64;
        Some(UploadBody {
            upload: self.clone(),
            reader: state.reader,
            replay: state.held.clone().take(),
            length: state.length.map(|length| length + growth),
            splice,
            out: Rope::new(),
            ended: false,
        })
    }

    /// Reads the whole body, asking `reserve` for the memory of what lies beyond the part that is always held.
    pub async fn collect(&self, mut reserve: impl FnMut(usize) -> Result<(), Failure>) -> Result<Bytes, Failure> {
        let mut whole = {
            let mut state = self.0.lock();
            state.reader += 1;
            if !state.can_replay() {
                return Err(Failure::http(503, "The upstream changed while the body was being sent: try again"));
            }
            state.held.clone()
        };
        let mut reserved = HELD;
        while let Some(chunk) = self.next_chunk().await? {
            whole.push(chunk);
            while reserved < self.received() {
                reserve(HELD)?;
                reserved += HELD;
            }
        }
        Ok(whole.take())
    }

    async fn next_chunk(&self) -> Result<Option<Bytes>, Failure> {
        poll_fn(|context| self.0.lock().poll_chunk(context)).await
    }

    /// Finds the request's id for an error reply. SDKs write it last, so this may read on.
    pub async fn id(&self) -> Option<Json> {
        self.0.lock().reader += 1;
        let has_room = || {
            let state = self.0.lock();
            state.received < state.most_held()
        };
        let read_on = async { while has_room() && self.next_chunk().await.is_ok_and(|chunk| chunk.is_some()) {} };
        let _ = tokio::time::timeout(ID_WAIT, read_on).await;
        self.id_so_far()
    }

    pub fn id_so_far(&self) -> Option<Json> {
        scanner::find_id(&self.0.lock().held.clone().take())
    }
}

/// An [`Upload`] on its way to an upstream.
pub struct UploadBody {
    upload: Upload,
    reader: u32,
    replay: Bytes,
    length: Option<u64>,
    splice: Option<Splice>,
    out: Rope,
    ended: bool,
}

impl UploadBody {
    fn poll_fill(&mut self, context: &mut Context) -> Poll<Result<(), Failure>> {
        let mut state = self.upload.0.lock();
        if state.reader != self.reader {
            return Poll::Ready(Err(Failure::cancelled()));
        }
        let chunk = match std::mem::take(&mut self.replay) {
            replay if replay.is_empty() => ready!(state.poll_chunk(context))?.unwrap_or_default(),
            replay => replay,
        };
        self.ended = state.source.body.is_none();
        let Some(splice) = &mut self.splice else {
            self.out.push(chunk);
            return Poll::Ready(Ok(()));
        };
        // Failing before the last chunk goes out means that the upstream never sees a whole request.
        if splice.feed(chunk, &mut self.out).is_err() || (self.ended && !splice.is_done()) {
            let fault = Failure::mismatch("the mcp-name header does not match `params.name` in the body");
            return Poll::Ready(Err(state.fault.insert(fault).clone()));
        }
        Poll::Ready(Ok(()))
    }
}

impl hyper::body::Body for UploadBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        while self.out.is_empty() && !self.ended {
            ready!(self.poll_fill(context))?;
        }
        Poll::Ready(self.out.next().map(|chunk| Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.ended && self.out.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}
