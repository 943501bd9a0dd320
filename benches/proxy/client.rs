//! Requests that are sent one at a time, and whose replies are read.

use std::time::Duration;

use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::Result;
use crate::request::{ID, Request, SESSION_VERSION};

const REPLY_WITHIN: Duration = Duration::from_secs(30);
const STREAM_LIFETIME: Duration = Duration::from_secs(180);

pub struct Client {
    runtime: Runtime,
    http: reqwest::Client,
}

pub struct Reply {
    pub status: u16,
    headers: HeaderMap,
    pub body: String,
}

/// An event stream that is held open.
pub struct Events(reqwest::Response);

impl Client {
    /// Trusts the certificate of `identity`, and shows it when asked. Keeps up to `idle_connections` for later requests.
    pub fn trusting(identity: &str, idle_connections: usize) -> Result<Self> {
        // This fails only if a provider is installed already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let http = reqwest::Client::builder()
            .tls_certs_only([reqwest::Certificate::from_pem(identity.as_bytes())?])
            .identity(reqwest::Identity::from_pem(identity.as_bytes())?)
            .no_proxy()
            .http1_only()
            .pool_max_idle_per_host(idle_connections)
            .timeout(REPLY_WITHIN)
            .build()?;
        Ok(Self { runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?, http })
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    pub fn get(&self, url: &str) -> Result<Reply> {
        self.send(self.http.get(url))
    }

    pub fn post(&self, request: &Request) -> Result<Reply> {
        self.send(self.build(Method::POST, request))
    }

    /// Does a session-era client's handshake and returns the session id.
    pub fn initialize(&self, url: &str) -> Result<String> {
        let [initialize, initialized] = handshake();
        let reply = self.post(&Request::new(url.into(), initialize))?;
        reply.result()?;
        let session = reply.headers.get("mcp-session-id").ok_or("`initialize` gave no session id")?.to_str()?;

        let request = Request::new(url.into(), initialized);
        match self.post(&request.with("MCP-Protocol-Version", SESSION_VERSION).with("Mcp-Session-Id", session))?.status
        {
            202 => Ok(session.into()),
            status => Err(format!("`notifications/initialized` got status {status}").into()),
        }
    }

    /// Returns once the headers have come.
    pub fn open(&self, method: Method, request: &Request) -> Result<Events> {
        let request = self.build(method, request).timeout(STREAM_LIFETIME);
        let response = self.runtime.block_on(async { request.send().await?.error_for_status() });
        Ok(Events(response.map_err(with_cause)?))
    }

    /// Reads on until `text` has come.
    pub fn hear(&self, events: &mut Events, text: &str) -> Result {
        self.runtime.block_on(async {
            let mut heard = Vec::new();
            while memchr::memmem::find(&heard, text.as_bytes()).is_none() {
                let chunk = tokio::time::timeout(REPLY_WITHIN, events.0.chunk()).await;
                let chunk = chunk.map_err(|_| format!("no {text} within {REPLY_WITHIN:?}"))?.map_err(with_cause)?;
                heard.extend(chunk.ok_or_else(|| format!("a stream ended before {text}"))?);
            }
            Ok(())
        })
    }

    pub fn build(&self, method: Method, request: &Request) -> reqwest::RequestBuilder {
        let builder = self.http.request(method, &request.url).body(request.body.clone());
        request.headers.iter().fold(builder, |builder, (name, value)| builder.header(*name, value))
    }

    fn send(&self, request: reqwest::RequestBuilder) -> Result<Reply> {
        let reply = self.runtime.block_on(async {
            let response = request.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(Reply { status, headers, body: response.text().await? })
        });
        Ok(reply.map_err(with_cause)?)
    }
}

/// Only the debug form includes the cause.
fn with_cause(error: reqwest::Error) -> String {
    format!("{error:?}")
}

impl Reply {
    pub fn result(&self) -> Result<Value> {
        result_in(self.status, &self.body)
    }
}

/// The JSON-RPC result, from a JSON body or the last event of a stream.
pub fn result_in(status: u16, body: &str) -> Result<Value> {
    let json = body.lines().rev().find_map(|line| line.strip_prefix("data:")).unwrap_or(body);
    match serde_json::from_str::<Value>(json) {
        Ok(mut message) if status == 200 && message["id"] == ID && message["result"].is_object() => {
            Ok(message["result"].take())
        }
        _ => Err(format!("expected a result with id {ID}, got status {status}: {body:.500}").into()),
    }
}

/// The two messages that open a session.
pub fn handshake() -> [String; 2] {
    let (client, capabilities) = (json!({ "name": "bench", "version": "1.0.0" }), json!({ "elicitation": {} }));
    let params = json!({ "protocolVersion": SESSION_VERSION, "capabilities": capabilities, "clientInfo": client });
    let initialize = json!({ "jsonrpc": "2.0", "id": ID, "method": "initialize", "params": params });
    [initialize, json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })].map(|message| message.to_string())
}
