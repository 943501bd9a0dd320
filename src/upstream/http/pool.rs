//! Kept-alive HTTP/1.1 connections to one address.
//!
//! A connection is made before a request is handed over, so a failure says for certain whether
//! anything was written. One request to a connection means that a long stream delays no other call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::connection::Connection;
use super::{Download, root_cause};
use crate::call::{Body, BoxError, Kind, Socket};
use crate::config::Timeouts;

/// Lets the kernel notice a peer that vanished in the middle of a quiet stream.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

pub struct Pool {
    pub address: String,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    timeouts: Timeouts,
    /// Oldest first.
    idle: Mutex<Vec<(Connection, Instant)>>,
}

/// A connection that goes back to its pool once its response has been read.
pub struct Borrowed {
    pool: Arc<Pool>,
    pub connection: Connection,
}

impl Borrowed {
    pub fn give_back(mut self) {
        if self.connection.is_ready() {
            self.pool.idle.lock().push((self.connection, Instant::now()));
        }
    }
}

impl Pool {
    pub fn new(address: String, tls: Option<(TlsConnector, ServerName<'static>)>, timeouts: Timeouts) -> Arc<Self> {
        Arc::new(Self { address, tls, timeouts, idle: Mutex::default() })
    }

    pub async fn send(
        self: &Arc<Self>,
        mut request: http::Request<Body>,
    ) -> Result<http::Response<Download>, (Kind, String)> {
        loop {
            let (mut connection, is_reused) = match self.take() {
                Some(connection) => (connection, true),
                None => (Box::pin(self.connect()).await.map_err(|cause| (Kind::Unreachable, cause))?, false),
            };
            let mut error = match connection.send(request).await {
                Ok(response) => return Ok(Download::wrap(response, Borrowed { pool: self.clone(), connection })),
                Err(error) => error,
            };
            match error.take_message() {
                Some(unsent) if is_reused => request = unsent,
                Some(_) => return Err((Kind::Unreachable, "is unreachable: it closes new connections".into())),
                None => {
                    return Err((Kind::Broken, format!("failed before it answered: {}", root_cause(error.error()))));
                }
            }
        }
    }

    fn take(&self) -> Option<Connection> {
        let is_fresh = |(_, since): &mut (_, Instant)| since.elapsed() < self.timeouts.keep_alive.0;
        self.idle.lock().pop_if(is_fresh).map(|(connection, _)| connection)
    }

    pub fn prune(&self) {
        let is_spent = |(connection, since): &mut (Connection, Instant)| {
            since.elapsed() >= self.timeouts.keep_alive.0 || !connection.is_open()
        };
        let spent: Vec<_> = self.idle.lock().extract_if(.., is_spent).collect();
        spent.into_iter().for_each(|(connection, _)| connection.close());
    }

    async fn connect(&self) -> Result<Connection, String> {
        self.prune();
        let connect = async {
            let tcp = TcpStream::connect(&self.address).await?;
            tcp.set_nodelay(true)?;
            rustix::net::sockopt::set_socket_keepalive(&tcp, true)?;
            rustix::net::sockopt::set_tcp_keepidle(&tcp, TCP_KEEPALIVE)?;
            let tcp = Socket { tcp, observer: () };
            Ok::<_, BoxError>(match &self.tls {
                Some((connector, name)) => Connection::over(connector.connect(name.clone(), tcp).await?).await?,
                None => Connection::over(tcp).await?,
            })
        };
        match tokio::time::timeout(self.timeouts.connect.0, connect).await {
            Ok(connected) => connected.map_err(|error| format!("is unreachable: {}", root_cause(&*error))),
            Err(_) => {
                Err(format!("is unreachable: no connection within {:?} (`timeouts.connect`)", self.timeouts.connect.0))
            }
        }
    }
}
