//! The one HTTP body type that Portico sends, in either direction.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};

use crate::protocol::Rope;

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub enum Body {
    Whole(Bytes),
    Rope(Box<Rope>),
    Stream(Pin<Box<dyn hyper::body::Body<Data = Bytes, Error = BoxError> + Send>>),
}

impl Body {
    pub fn stream(body: impl hyper::body::Body<Data = Bytes, Error = BoxError> + Send + 'static) -> Self {
        Self::Stream(Box::pin(body))
    }
}

impl Default for Body {
    fn default() -> Self {
        Self::Whole(Bytes::new())
    }
}

impl From<Rope> for Body {
    fn from(rope: Rope) -> Self {
        if rope.is_one_piece() { Self::Whole(rope.into_bytes()) } else { Self::Rope(Box::new(rope)) }
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Self::Whole(text.into())
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self.get_mut() {
            Self::Whole(bytes) => Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes))))),
            Self::Rope(rope) => Poll::Ready(rope.next().map(|chunk| Ok(Frame::data(chunk)))),
            Self::Stream(body) => body.as_mut().poll_frame(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Rope(rope) => rope.is_empty(),
            Self::Stream(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Rope(rope) => SizeHint::with_exact(rope.len() as u64),
            Self::Stream(body) => body.size_hint(),
        }
    }
}
