//! One HTTP/1.1 connection to an upstream, run by the task that is using it.
//!
//! hyper's own way is a task for each connection. That takes three more polls a call, and 2% to 6% more CPU.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::AcqRel, Ordering::Acquire};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::future::BoxFuture;
use futures_util::task::AtomicWaker;
use hyper::body::Incoming;
use hyper::client::conn::TrySendError;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::call::{Body, MAX_BUFFER};

const QUIET: u8 = 0;
const AWAITED: u8 = 1;
const WOKEN: u8 = 2;
/// A connection that always has work lets other tasks run after this many turns.
const TURNS: usize = 8;

/// Notes that the connection has work, and wakes a task only if one is waiting for that.
struct Alarm {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, AcqRel) == AWAITED {
            self.task.wake();
        }
    }
}

/// Dropping it closes the socket.
pub struct Connection {
    sender: SendRequest<Body>,
    /// `None` once the connection has ended.
    io: Option<BoxFuture<'static, hyper::Result<()>>>,
    alarm: Arc<Alarm>,
    waker: Waker,
}

impl Connection {
    pub async fn over(io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> hyper::Result<Self> {
        let (sender, io) = http1::Builder::new()
            .max_buf_size(MAX_BUFFER)
            .max_header_size(MAX_BUFFER)
            .handshake(TokioIo::new(io))
            .await?;
        let alarm = Arc::new(Alarm { state: WOKEN.into(), task: AtomicWaker::new() });
        Ok(Self { sender, io: Some(Box::pin(io)), waker: alarm.clone().into(), alarm })
    }

    pub async fn send(
        &mut self,
        request: http::Request<Body>,
    ) -> Result<http::Response<Incoming>, TrySendError<http::Request<Body>>> {
        // Unconstrained, because tokio would otherwise put off a wake-up to a waker that does nothing.
        let mut response = pin!(tokio::task::unconstrained(self.sender.try_send_request(request)));
        poll_fn(|context| {
            self.turn();
            self.poll_for(context, |fed| response.as_mut().poll(fed))
        })
        .await
    }

    /// Runs the connection until `output` is ready. Nothing else may feed `output`, since it gets no waker.
    pub fn poll_for<T>(&mut self, context: &mut Context, mut output: impl FnMut(&mut Context) -> Poll<T>) -> Poll<T> {
        for _ in 0..TURNS {
            if let ready @ Poll::Ready(_) = output(&mut Context::from_waker(Waker::noop())) {
                return ready;
            }
            if !self.turn() {
                self.alarm.task.register(context.waker());
                if self.alarm.state.compare_exchange(QUIET, AWAITED, AcqRel, Acquire) != Err(WOKEN) {
                    return Poll::Pending;
                }
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }

    /// Does the connection's work, and returns whether there was any.
    fn turn(&mut self) -> bool {
        if self.alarm.state.load(Acquire) != WOKEN {
            return false;
        }
        self.alarm.state.swap(QUIET, AcqRel);
        // An error goes to the request or the body that it concerns.
        self.io.take_if(|io| Pin::new(io).poll(&mut Context::from_waker(&self.waker)).is_ready());
        true
    }

    /// Whether it can take another request, once its last response has been read.
    pub fn is_ready(&mut self) -> bool {
        self.sender.is_ready() || (self.turn() && self.sender.is_ready())
    }

    /// Whether an idle connection is still open.
    pub fn is_open(&mut self) -> bool {
        self.turn();
        self.io.is_some()
    }

    /// Ends an idle connection with TLS's own farewell, as far as that needs no waiting.
    pub fn close(self) {
        drop(self.sender);
        if let Some(mut io) = self.io {
            let _ = io.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        }
    }
}
