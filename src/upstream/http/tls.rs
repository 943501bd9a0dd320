//! TLS towards upstreams and identity providers.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustls::{ClientConfig, RootCertStore};

use crate::config::{File, UpstreamTls};

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

pub fn client_config(settings: &UpstreamTls) -> Result<ClientConfig, String> {
    let roots = settings.ca.as_ref().map_or_else(|| Ok(SYSTEM_ROOTS.clone()), |ca| ca.roots().map(Arc::new))?;
    let builder = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?.with_root_certificates(roots);
    let mut config = match (&settings.cert, &settings.key) {
        (Some(cert), Some(key)) => builder
            .with_client_auth_cert(cert.certificates()?, key.private_key()?)
            .map_err(|error| format!("{} and {}: {error}", cert.path.display(), key.path.display()))?,
        _ => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

/// Talks to identity providers and trace receivers. It follows no redirect, which could carry a secret elsewhere.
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
