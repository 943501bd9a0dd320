//! An upstream's response body. Dropping it unfinished closes the connection, which cancels the call.

use std::future::poll_fn;
use std::io::Write;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use http::header::CONTENT_ENCODING;
use hyper::body::{Body, Frame, Incoming};

use super::pool::Borrowed;
use super::root_cause;

/// Deflate expands about 1000 times at most, so this bounds one step's output to about 1 MiB.
const GZIP_STEP: usize = 1024;

pub struct Download {
    body: Incoming,
    connection: Option<Borrowed>,
    /// Some servers compress unasked. Holds the decoder and the input that it has yet to take.
    gzip: Option<Box<(MultiGzDecoder<Vec<u8>>, Bytes)>>,
}

impl Download {
    pub(super) fn wrap(response: http::Response<Incoming>, connection: Borrowed) -> http::Response<Self> {
        let encoding = response.headers().get(CONTENT_ENCODING);
        let is_gzip = encoding.is_some_and(|encoding| encoding.as_bytes().eq_ignore_ascii_case(b"gzip"));
        let gzip = is_gzip.then(|| Box::new((MultiGzDecoder::new(Vec::new()), Bytes::new())));
        response.map(|body| Self { body, connection: Some(connection), gzip })
    }

    /// How many bytes are still to come, if that is known.
    pub fn remaining(&self) -> Option<u64> {
        self.body.size_hint().exact().filter(|_| self.gzip.is_none())
    }

    pub fn is_finished(&self) -> bool {
        self.connection.is_none() && self.gzip.as_ref().is_none_or(|gzip| gzip.1.is_empty())
    }

    pub fn poll_chunk(&mut self, context: &mut Context) -> Poll<Result<Option<Bytes>, String>> {
        loop {
            if let Some((decoder, input)) = self.gzip.as_deref_mut().filter(|gzip| !gzip.1.is_empty()) {
                let step = input.len().min(GZIP_STEP);
                let decoded = decoder.write_all(&input[..step]).and_then(|()| decoder.flush());
                decoded.map_err(|error| format!("sent invalid gzip: {error}"))?;
                input.advance(step);
                match std::mem::take(decoder.get_mut()) {
                    output if output.is_empty() => continue,
                    output => return Poll::Ready(Ok(Some(output.into()))),
                }
            }
            match (ready!(self.poll_raw(context))?, &mut self.gzip) {
                (Some(chunk), Some(gzip)) => gzip.1 = chunk,
                (chunk, _) => return Poll::Ready(Ok(chunk)),
            }
        }
    }

    fn poll_raw(&mut self, context: &mut Context) -> Poll<Result<Option<Bytes>, String>> {
        while let Some(Borrowed { connection, .. }) = &mut self.connection {
            let frame =
                ready!(connection.poll_for(context, |fed| Pin::new(&mut self.body).poll_frame(fed))).transpose();
            let frame = frame.map_err(|error| format!("broke off its reply: {}", root_cause(&error)))?;
            if let Some(connection) = self.connection.take_if(|_| frame.is_none() || self.body.is_end_stream()) {
                connection.give_back();
            }
            if let Some(Ok(chunk)) = frame.map(Frame::into_data) {
                return Poll::Ready(Ok(Some(chunk)));
            }
        }
        Poll::Ready(Ok(None))
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, String> {
        poll_fn(|context| self.poll_chunk(context)).await
    }

    /// Reads past what little may follow the answer, so that the connection can be used again.
    pub fn finish(mut self) {
        if let Poll::Ready(Ok(None) | Err(_)) = self.poll_raw(&mut Context::from_waker(Waker::noop())) {
            return;
        }
        tokio::spawn(tokio::time::timeout(Duration::from_secs(1), async move {
            // Eight chunks, and the end.
            for _ in 0..9 {
                if !poll_fn(|context| self.poll_raw(context)).await.is_ok_and(|chunk| chunk.is_some()) {
                    break;
                }
            }
        }));
    }
}
