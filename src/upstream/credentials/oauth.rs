//! Tokens from an OAuth provider: client credentials, and token exchange (RFC 8693).

use std::time::{Duration, SystemTime};

use url::form_urlencoded::byte_serialize;

use crate::call::Caller;
use crate::config::{self, AuthKind, UpstreamAuth};
use crate::upstream::ProviderClient;

/// Assumed when the provider does not say.
const DEFAULT_LIFETIME: u64 = 300;
const MAX_LIFETIME: u64 = 24 * 3600;
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";

impl ProviderClient {
    pub async fn token(&self, auth: &UpstreamAuth, caller: &Caller) -> Result<(String, Duration), String> {
        let is_exchange = auth.kind == AuthKind::TokenExchange;
        let mut form = vec![("grant_type", "client_credentials")];
        if is_exchange {
            form = vec![
                ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
                ("subject_token", caller.token.as_deref().ok_or("the caller has no OAuth token to exchange")?),
                ("subject_token_type", ACCESS_TOKEN),
                ("requested_token_type", ACCESS_TOKEN),
            ];
        }
        let scope = Some(auth.scopes.join(" ")).filter(|scope| !scope.is_empty());
        let wanted = [("scope", &scope), ("resource", &auth.resource), ("audience", &auth.audience)];
        form.extend(wanted.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))));

        let mut request = self.0.post(auth.token_url.as_ref().ok_or("there is no token_url")?.0.clone());
        let (id, secret) = (auth.client_id.as_deref().unwrap_or_default(), auth.client_secret.as_ref());
        match secret.map(config::Secret::expose) {
            Some(secret) if !auth.secret_in_body => {
                let [id, secret] = [id, secret].map(|part| byte_serialize(part.as_bytes()).collect::<String>());
                request = request.basic_auth(id, Some(secret));
            }
            secret => {
                form.extend([("client_id", id)].into_iter().chain(secret.map(|secret| ("client_secret", secret))))
            }
        }

        let (status, reply) = Self::json(request.form(&form)).await?;
        let Some(token) = reply["access_token"].as_str().filter(|_| status.is_success()) else {
            // Only the error's code is shown: a description can quote what was sent.
            let is_code =
                |code: &&str| code.len() < 40 && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
            return Err(format!(
                "the provider answered HTTP {status} {}",
                reply["error"].as_str().filter(is_code).unwrap_or("")
            ));
        };
        let expires_in = &reply["expires_in"];
        let seconds = expires_in.as_u64().or_else(|| expires_in.as_str()?.parse().ok()).unwrap_or(DEFAULT_LIFETIME);
        let callers_own =
            caller.expires.filter(|_| is_exchange).and_then(|at| at.duration_since(SystemTime::now()).ok());
        Ok((token.into(), Duration::from_secs(seconds.min(MAX_LIFETIME)).min(callers_own.unwrap_or(Duration::MAX))))
    }
}
