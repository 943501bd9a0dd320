//! HTTP to identity providers and trace receivers.

use std::time::Duration;

use super::tls::client_config;
use crate::config::{File, UpstreamTls};

/// It follows no redirect, which could carry a secret elsewhere.
pub struct ProviderClient(pub reqwest::Client);

const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
/// Key sets and token replies are a few kilobytes.
const MAX_PROVIDER_REPLY: usize = 1 << 20;

impl ProviderClient {
    /// Trusts `ca`, or else the system's roots.
    pub fn trusting(ca: &Option<File>) -> Result<Self, String> {
        let tls = client_config(&UpstreamTls { ca: ca.clone(), cert: None, key: None })?;
        // Only for https, since a proxy would read the secrets in a plain request.
        let proxy = PROXY_VARIABLES.iter().find_map(|name| reqwest::Proxy::https(std::env::var(name).ok()?).ok());
        let builder = (proxy.into_iter())
            .fold(reqwest::Client::builder().no_proxy(), |builder, proxy| {
                builder.proxy(proxy.no_proxy(reqwest::NoProxy::from_env()))
            })
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("portico/", env!("CARGO_PKG_VERSION")))
            .timeout(Duration::from_secs(10));
        builder.build().map(Self).map_err(|error| error.to_string())
    }

    /// The reply's status, and its body as JSON or else null.
    pub async fn json(request: reqwest::RequestBuilder) -> Result<(http::StatusCode, serde_json::Value), String> {
        let describe = |error: reqwest::Error| super::root_cause(&error.without_url());
        let mut response = request.header(http::header::ACCEPT, "application/json").send().await.map_err(describe)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(describe)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_PROVIDER_REPLY {
                return Err(format!("the reply is larger than {MAX_PROVIDER_REPLY} bytes"));
            }
        }
        Ok((response.status(), serde_json::from_slice(&body).unwrap_or_default()))
    }
}
