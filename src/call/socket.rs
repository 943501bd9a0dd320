//! A TCP socket that sends a small message in one plain call.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Up to this size, copying a message's pieces together is cheaper than the kernel's path for vectored writes.
const JOINED: usize = 1536;

/// The most that HTTP/1.1 reads at once. A connection keeps this much after a large body.
/// Twice as much saves about a tenth of the CPU on one.
pub const MAX_BUFFER: usize = 128 * 1024;

/// Is told how reads and writes went.
pub trait Observer: Unpin {
    fn read(&self) {}
    fn wrote(&self, _is_blocked: bool) {}
}

impl Observer for () {}

pub struct Socket<O> {
    pub tcp: TcpStream,
    pub observer: O,
}

impl<O: Observer> AsyncRead for Socket<O> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_read(context, buffer).map_ok(|()| self.observer.read())
    }
}

impl<O: Observer> AsyncWrite for Socket<O> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let tcp = Pin::new(&mut self.tcp);
        let written = match slices {
            [only] => tcp.poll_write(context, only),
            _ if slices.iter().map(|slice| slice.len()).sum::<usize>() > JOINED => {
                tcp.poll_write_vectored(context, slices)
            }
            _ => {
                let (mut joined, mut length) = ([0; JOINED], 0);
                for slice in slices {
                    joined[length..][..slice.len()].copy_from_slice(slice);
                    length += slice.len();
                }
                tcp.poll_write(context, &joined[..length])
            }
        };
        self.observer.wrote(written.is_pending());
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(context)
    }
}
