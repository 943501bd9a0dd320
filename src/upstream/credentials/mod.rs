//! The headers that tell an upstream who is calling it.

mod caller_jwt;
mod oauth;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use moka::future::Cache;
use url::Position;

pub use caller_jwt::public_keys;

use super::{Context, ProviderClient};
use crate::call::{Failure, Kind, Origin};
use crate::config::{AuthKind, UpstreamAuth};
use crate::fleet::digest;
use crate::protocol::headers;

/// Tokens held for one upstream. Beyond it the least used are fetched again.
const MAX_TOKENS: u64 = 50_000;

pub struct Credential {
    pub headers: HeaderMap,
    /// Equal for callers that the upstream cannot tell apart, and so may share lists and streams. Empty for the gateway.
    pub key: Arc<str>,
    /// The headers of every stateless `tools/call`. Copying a map is cheaper than filling one.
    pub call_head: OnceLock<HeaderMap>,
}

impl Credential {
    pub fn new(headers: HeaderMap, key: Arc<str>) -> Arc<Self> {
        Arc::new(Self { headers, key, call_head: OnceLock::new() })
    }

    /// The headers of a POST: built from nothing, so that nothing of the client's goes on by accident.
    pub fn post_headers(&self) -> HeaderMap {
        let mut out = HeaderMap::with_capacity(self.headers.len() + 7);
        out.insert(header::CONTENT_TYPE, const { HeaderValue::from_static(headers::JSON) });
        out.insert(header::ACCEPT, const { HeaderValue::from_static(headers::ACCEPT_BOTH) });
        for (name, value) in &self.headers {
            out.insert(name.clone(), value.clone());
        }
        out
    }
}

#[derive(Clone)]
struct Token {
    bearer: HeaderValue,
    lifetime: Duration,
}

struct BeforeExpiry;

impl moka::Expiry<String, Token> for BeforeExpiry {
    fn expire_after_create(&self, _: &String, token: &Token, _: Instant) -> Option<Duration> {
        Some(token.lifetime - (token.lifetime / 5).min(Duration::from_secs(60)))
    }
}

pub struct Credentials {
    context: Arc<Context>,
    fixed: Arc<Credential>,
    tokens: Option<Cache<String, Token>>,
    provider: Option<ProviderClient>,
}

impl Credentials {
    pub fn new(context: &Arc<Context>) -> Result<Self, String> {
        let settings = &context.settings;
        let pairs = settings.headers.iter().map(|(name, value)| (name.as_str(), value.expose()));
        let host = settings.url.as_ref().map(|url| ("host", &url.0[Position::BeforeHost..Position::AfterPort]));
        let (auth, mut headers) = (settings.auth.as_ref(), headers::map_of(host));
        headers.extend(headers::map_of(pairs));
        Ok(Self {
            context: context.clone(),
            fixed: Credential::new(headers, "".into()),
            tokens: auth.map(|_| Cache::builder().max_capacity(MAX_TOKENS).expire_after(BeforeExpiry).build()),
            provider: auth
                .filter(|auth| auth.kind != AuthKind::CallerJwt)
                .map(|auth| ProviderClient::trusting(&auth.ca))
                .transpose()?,
        })
    }

    /// See [`Credential::key`].
    pub fn key(&self, origin: &Origin) -> Arc<str> {
        if !self.context.settings.knows_callers() || origin.caller.is_gateway() {
            return self.fixed.key.clone();
        }
        let principals = origin.caller.principals.join("\n");
        let mut parts = vec![origin.caller.id.as_bytes(), principals.as_bytes()];
        parts.extend(self.forwarded(origin).flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]));
        digest(&parts).into()
    }

    fn forwarded<'a>(&'a self, origin: &'a Origin) -> impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)> {
        self.context.settings.forward_headers.iter().filter_map(|name| Some((&name.0, origin.headers.get(&name.0)?)))
    }

    pub async fn get(&self, origin: &Origin) -> Result<Arc<Credential>, Failure> {
        let settings = &self.context.settings;
        if settings.auth.is_none() && settings.forward_headers.is_empty() {
            return Ok(self.fixed.clone());
        }
        let mut headers = self.fixed.headers.clone();
        headers.extend(self.forwarded(origin).map(|(name, value)| (name.clone(), value.clone())));
        if let (Some(auth), Some(tokens)) = (&settings.auth, &self.tokens)
            // The gateway has no token of its own to exchange, and checks health without one.
            && !(auth.kind == AuthKind::TokenExchange && origin.caller.is_gateway())
        {
            let token = Box::pin(tokens.try_get_with(self.token_key(auth, origin), self.fetch(auth, origin))).await;
            let no_token = |cause| self.context.fail(Kind::Refused(401), format_args!("has no token: {cause}"));
            headers.insert(header::AUTHORIZATION, token.map_err(no_token)?.bearer);
        }
        Ok(Credential::new(headers, self.key(origin)))
    }

    /// Forgets a token that the upstream refused. Returns whether another can be had.
    pub async fn reject(&self, origin: &Origin, refused: &Credential) -> bool {
        let (Some(auth), Some(tokens)) = (&self.context.settings.auth, &self.tokens) else { return false };
        let key = self.token_key(auth, origin);
        // Concurrent calls are all refused the same token, and only the first should replace it.
        if tokens.get(&key).await.is_some_and(|held| Some(&held.bearer) == refused.headers.get(header::AUTHORIZATION)) {
            tokens.invalidate(&key).await;
        }
        true
    }

    fn token_key(&self, auth: &UpstreamAuth, origin: &Origin) -> String {
        match auth.kind {
            AuthKind::ClientCredentials => String::new(),
            AuthKind::TokenExchange => digest(&[origin.caller.token.as_deref().unwrap_or_default().as_bytes()]),
            AuthKind::CallerJwt => self.key(origin).to_string(),
        }
    }

    async fn fetch(&self, auth: &UpstreamAuth, origin: &Origin) -> Result<Token, String> {
        let (text, lifetime) = match &self.provider {
            Some(provider) => provider.token(auth, &origin.caller).await?,
            None => caller_jwt::sign(&self.context, auth, &origin.caller)?,
        };
        let mut bearer =
            HeaderValue::try_from(format!("Bearer {text}")).map_err(|_| "the token is not valid in a header")?;
        bearer.set_sensitive(true);
        Ok(Token { bearer, lifetime })
    }
}
