//! HTTP to one endpoint of an upstream.

mod connection;
mod download;
mod passed;
mod pool;
pub mod provider;
mod reader;
pub mod tls;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::header::{self, HeaderMap};
use http::{StatusCode, Uri};
use rustls::pki_types::ServerName;
use url::{Position, Url};

pub use download::Download;
use pool::Pool;
pub use reader::{Item, Reader};

use super::Context;
use crate::call::{Body, Failure, Kind};
use crate::protocol::{Message, Response, code};

/// An error's body is read up to this size.
const MAX_ERROR: usize = 1 << 20;

pub struct Http {
    context: Arc<Context>,
    pool: Arc<Pool>,
    url: Url,
    /// The path as configured, and with its trailing slash added or removed.
    spellings: [Uri; 2],
    uses_other_spelling: AtomicBool,
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

fn path_and_query(url: &Url) -> Result<Uri, String> {
    url[Position::BeforePath..Position::AfterQuery].parse().map_err(|_| "its URL has an invalid path".into())
}

/// The `host:port` that a URL names.
pub fn address_of(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

impl Http {
    /// Connects to `address`, and takes everything else from `url`.
    pub fn new(context: &Arc<Context>, url: &Url, address: String) -> Result<Self, String> {
        let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let tls = context.tls.clone().map(|connector| ServerName::try_from(name).map(|name| (connector, name)));
        let mut other = url.clone();
        other.set_path(&url.path().strip_suffix('/').map_or(format!("{}/", url.path()), Into::into));
        Ok(Self {
            context: context.clone(),
            pool: Pool::new(address, tls.transpose().map_err(|error| error.to_string())?, context.settings.timeouts),
            url: url.clone(),
            spellings: [path_and_query(url)?, path_and_query(&other)?],
            uses_other_spelling: AtomicBool::new(false),
        })
    }

    pub fn prune(&self) {
        self.pool.prune();
    }

    /// Resolves a reference that the server gave, unless it leaves the server's origin.
    pub fn resolve(&self, reference: &[u8]) -> Option<Uri> {
        let url = self.url.join(str::from_utf8(reference).ok()?.trim()).ok()?;
        // The scheme is not compared: a server behind a TLS proxy does not know it, and only the path is used.
        (url.host() == self.url.host() && url.port() == self.url.port()).then(|| path_and_query(&url).ok())?
    }

    /// Sends to `path`, or else to the endpoint itself, and returns a 2xx response.
    ///
    /// `parts` is asked again after a redirect to the other slash spelling, and may decline.
    pub async fn send(
        &self,
        method: http::Method,
        path: Option<&Uri>,
        parts: impl Fn() -> Option<(HeaderMap, Body)>,
    ) -> Result<http::Response<Download>, Failure> {
        let mut may_follow = path.is_none();
        loop {
            let spelling = self.uses_other_spelling.load(Relaxed);
            let (headers, body) =
                parts().ok_or_else(|| self.context.fail(Kind::Refused(307), "has moved; try again"))?;
            let mut request = http::Request::new(body);
            *request.method_mut() = method.clone();
            *request.uri_mut() = path.unwrap_or(&self.spellings[usize::from(spelling)]).clone();
            *request.headers_mut() = headers;
            let response = self.pool.send(request).await.map_err(|(kind, cause)| self.context.fail(kind, cause))?;
            if response.status().is_success() {
                return Ok(response);
            }
            let target =
                response.headers().get(header::LOCATION).and_then(|location| self.resolve(location.as_bytes()));
            let respells = target.is_some_and(|target| target.path() == self.spellings[usize::from(!spelling)].path());
            if !(std::mem::take(&mut may_follow) && respells && matches!(response.status().as_u16(), 307 | 308)) {
                return Err(Box::pin(self.refusal(response)).await);
            }
            response.into_body().finish();
            self.uses_other_spelling.store(!spelling, Relaxed);
        }
    }

    async fn refusal(&self, response: http::Response<Download>) -> Failure {
        let status = response.status();
        let refused = Kind::Refused(status.as_u16());
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return self.context.fail(refused, format_args!("refused the gateway's credentials (HTTP {status})"));
        }
        let mut reader = Reader::new(response, MAX_ERROR);
        let error = match reader.next().await {
            Ok(Some(Item::Message(Message::Response(Response { outcome: Err(error), .. })))) => Some(error),
            _ => None,
        };
        reader.finish();
        match (status.as_u16(), error) {
            (400, Some(error)) => Failure::malformed(error),
            (404, Some(error)) if error.code == code::METHOD_NOT_FOUND => {
                Failure { kind: refused, error: error.into() }
            }
            (500.., Some(error)) => Failure { kind: Kind::Broken, error: error.into() },
            (500.., None) => self.context.fail(Kind::Broken, format_args!("answered HTTP {status}")),
            (_, Some(error)) => self.context.fail(refused, format_args!("answered HTTP {status}: {}", error.message)),
            (_, None) => self.context.fail(refused, format_args!("answered HTTP {status}")),
        }
    }
}
