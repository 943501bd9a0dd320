//! nginx as a plain keep-alive proxy.

use std::net::TcpStream;

use crate::process::{Process, free_ports, pinned};
use crate::rig::Rig;
use crate::scenario::{Scenario, Transport, Upstreams};
use crate::tools::TARGET;
use crate::{Result, machine};

/// The defaults would spill large bodies to disk and move them 4 KB at a time. 256k measured cheaper than 64k or 1m.
const LARGE_BODIES: &str = "
    client_max_body_size 0;
    client_body_buffer_size 256k;
    proxy_request_buffering off;
    proxy_buffering off;
    proxy_buffer_size 256k;
    proxy_buffers 4 256k;
";

/// Returns the process and its port.
pub fn start(rig: &Rig, scenario: &Scenario) -> Result<(Process, u16)> {
    let [port] = free_ports()?;
    let config = rig.write("nginx.conf", &config(rig, scenario, port))?;
    let mut command = pinned(rig.machine.proxy_core, machine::program("nginx")?);
    command.arg("-p").arg(rig.path("")).arg("-c").arg(config);
    let mut process = Process::spawn(&mut command, rig.path("nginx.log"))?;
    process.wait_until_ready(|_| TcpStream::connect(("127.0.0.1", port)).is_ok())?;
    Ok((process, port))
}

/// With no master, the one worker is the process that was started.
fn config(rig: &Rig, scenario: &Scenario, port: u16) -> String {
    let (scheme, upstream_port) = match scenario.upstreams {
        Upstreams::Tls => ("https", rig.upstream_tls_port),
        _ => ("http", rig.upstream_port),
    };
    let verify = if scenario.transport == Transport::ClientCertificate { "on" } else { "off" };
    let listen = match scenario.transport {
        Transport::Http2 => "ssl http2",
        _ if scenario.is_tls() => "ssl",
        _ => "",
    };
    let path = scenario.path("stateless", TARGET);
    let buffers = if scenario.has_large_messages() { LARGE_BODIES } else { "" };
    format!(
        r#"
daemon off;
master_process off;
pid nginx.pid;
error_log stderr warn;
events {{ worker_connections 2000; }}
http {{
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    keepalive_requests 1000000000;
    ssl_protocols TLSv1.3;
    ssl_certificate cert.pem;
    ssl_certificate_key key.pem;
    ssl_client_certificate cert.pem;
    ssl_verify_client {verify};
    proxy_ssl_protocols TLSv1.3;
    {buffers}
    upstream mcp {{
        server 127.0.0.1:{upstream_port};
        keepalive 256;
        keepalive_requests 1000000000;
    }}
    server {{
        listen 127.0.0.1:{port} {listen};
        location = /mcp {{
            proxy_pass {scheme}://mcp/{path};
            proxy_http_version 1.1;
            proxy_set_header Connection "";
        }}
    }}
}}
"#
    )
}
