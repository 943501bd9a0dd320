//! One client connection: TLS or not, and then HTTP/1.1 or HTTP/2.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::Front;
use super::listener::refused;
use super::watchdog::Activity;
use crate::access::Peer;
use crate::call::{Caller, MAX_BUFFER, Socket};
use crate::observe::Slot;

/// For the first bytes, and the TLS handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Room for a large JWT beside a session id.
const MAX_HEADER_BYTES: u32 = 64 * 1024;
const MAX_STREAMS: u32 = 1000;
/// With hyper's equal windows, one upload to a slow upstream would block every other on its connection.
const STREAM_WINDOW: u32 = 256 * 1024;
const CONNECTION_WINDOW: u32 = 64 * STREAM_WINDOW;
/// Requests cancelled as soon as they were sent. More at once are a flood, and end the connection.
const MAX_EARLY_RESETS: usize = 256;
const TLS_HANDSHAKE: u8 = 0x16;
/// How HTTP/2's preface starts, and no method that MCP uses does.
const HTTP2_PREFACE: [u8; 2] = *b"PR";
const NOT_TLS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\nThis port speaks TLS: use https://, or set listen.tls = false.\n";

pub struct Connection {
    pub peer: Peer,
    pub is_tls: bool,
    pub activity: Arc<Activity>,
}

impl Connection {
    /// For requests that come from within the process.
    pub fn local(caller: Caller) -> Arc<Self> {
        let peer = Peer { address: [127, 0, 0, 1].into(), certificates: Vec::new(), known_as: Some(caller) };
        Arc::new(Self { peer, is_tls: false, activity: Arc::default() })
    }
}

impl Front {
    pub(super) async fn connection(self: Arc<Self>, tcp: TcpStream, address: SocketAddr, _slot: Slot) {
        match Box::pin(tokio::time::timeout(HANDSHAKE_TIMEOUT, self.handshake(tcp, address))).await {
            Ok(Ok(serving)) => serving.await,
            // A TCP health check, not a client.
            Ok(Err(error)) if matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset) => {
            }
            Ok(Err(error)) => {
                tracing::debug!(%address, %error, "TLS handshake failed");
                refused("tls");
            }
            Err(_) => refused("stalled"),
        }
    }

    /// Returns the work of serving the connection.
    async fn handshake(self: Arc<Self>, tcp: TcpStream, address: SocketAddr) -> io::Result<BoxFuture<'static, ()>> {
        let (activity, mut start) = (Arc::<Activity>::default(), [0; 2]);
        tcp.set_nodelay(true)?;
        if tcp.peek(&mut start).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut io = Socket { tcp, observer: activity.clone() };
        let connection = |certificates, is_tls| {
            let peer = Peer { address: address.ip().to_canonical(), certificates, known_as: None };
            Arc::new(Connection { peer, is_tls, activity })
        };
        let acceptor = self.current.load().tls.as_ref().map(|tls| tls.acceptor.clone());
        let Some(acceptor) = acceptor else {
            return Ok(self.http(io, connection(Vec::new(), false), start == HTTP2_PREFACE));
        };
        if start[0] != TLS_HANDSHAKE {
            let _ = io.read(&mut vec![0; 8192]).await?;
            io.write_all(NOT_TLS).await?;
            return Err(io::Error::other("plain HTTP"));
        }
        let tls = acceptor.accept(io).await?;
        let agreed = tls.get_ref().1;
        let (certificates, is_http2) =
            (agreed.peer_certificates().unwrap_or_default().to_vec(), agreed.alpn_protocol() == Some(b"h2"));
        Ok(self.http(tls, connection(certificates, true), is_http2))
    }

    fn http(
        self: Arc<Self>,
        io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        connection: Arc<Connection>,
        is_http2: bool,
    ) -> BoxFuture<'static, ()> {
        let (wind_down, winding_down) = oneshot::channel();
        // In a task of its own, so that serving a request polls no timer.
        let watchdog = tokio::spawn(connection.activity.clone().watch(is_http2, self.closing.clone(), wind_down));
        let ends = (winding_down, AbortOnDropHandle::new(watchdog));
        let service = service_fn(move |request| {
            connection.activity.requested.store(true, Relaxed);
            // Boxed, so that an idle connection does not keep the room for a request in progress.
            Box::pin(self.clone().handle(connection.clone(), request)).map(Ok::<_, Infallible>)
        });
        if is_http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder
                .timer(TokioTimer::new())
                .max_header_list_size(MAX_HEADER_BYTES)
                .max_concurrent_streams(MAX_STREAMS)
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW)
                .max_pending_accept_reset_streams(MAX_EARLY_RESETS);
            return Box::pin(drive(
                Box::pin(builder.serve_connection(TokioIo::new(io), service)),
                http2::Connection::graceful_shutdown,
                ends,
            ));
        }
        // A half-close counts as hanging up, which is how a stateless client cancels.
        let mut builder = http1::Builder::new();
        builder.header_read_timeout(None).max_buf_size(MAX_BUFFER).max_header_size(MAX_HEADER_BYTES as usize);
        Box::pin(drive(
            Box::pin(builder.serve_connection(TokioIo::new(io), service)),
            http1::Connection::graceful_shutdown,
            ends,
        ))
    }
}

async fn drive<C: Future>(
    mut serving: Pin<Box<C>>,
    shut_down: fn(Pin<&mut C>),
    (winding_down, watchdog): (oneshot::Receiver<()>, AbortOnDropHandle<()>),
) {
    tokio::select! {
        biased;
        _ = &mut serving => return,
        asked = winding_down => if asked.is_err() { return },
    }
    shut_down(serving.as_mut());
    tokio::select! {
        _ = serving => {}
        _ = watchdog => {}
    }
}
