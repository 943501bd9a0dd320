//! The two ports, taken before anything starts: a connection to an upstream could otherwise be given one of them.

use std::io;
use std::net::SocketAddr;

use tokio::net::{TcpListener, TcpSocket};

use crate::config::Config;

const BACKLOG: u32 = 4096;

pub struct Ports {
    pub(super) main: Port,
    pub(super) admin: Port,
}

pub(super) struct Port {
    setting: &'static str,
    address: SocketAddr,
    socket: TcpSocket,
}

impl Ports {
    pub fn take(config: &Config) -> Result<Self, String> {
        Ok(Self {
            main: Port::take("listen.address", config.listen.address.0)?,
            admin: Port::take("admin.address", config.admin.address.0)?,
        })
    }
}

fn refusal(setting: &str, address: SocketAddr) -> impl FnOnce(io::Error) -> String {
    move |error| format!("{setting}: cannot listen on {address}: {error}")
}

impl Port {
    fn take(setting: &'static str, address: SocketAddr) -> Result<Self, String> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            Ok(Self { setting, address: socket.local_addr()?, socket })
        };
        bind().map_err(refusal(setting, address))
    }

    pub fn listen(self) -> Result<(TcpListener, SocketAddr), String> {
        Ok((self.socket.listen(BACKLOG).map_err(refusal(self.setting, self.address))?, self.address))
    }
}
