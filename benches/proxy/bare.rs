//! The least that a proxy on Portico's libraries can do: hyper's server and hyper-util's client, with nothing between.

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;

use crate::Result;

/// Prints the port, then relays every request to `target` until it is killed.
#[tokio::main(flavor = "current_thread")]
pub async fn serve(target: http::Uri) -> Result {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?.port());
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let client = Client::builder(TokioExecutor::new()).build(connector);
    loop {
        let ((stream, _), client, target) = (listener.accept().await?, client.clone(), target.clone());
        stream.set_nodelay(true)?;
        let relay = move |mut request: http::Request<Incoming>| {
            *request.uri_mut() = target.clone();
            client.request(request)
        };
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(relay)));
    }
}
