//! JWT access tokens from one OAuth provider.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use arc_swap::ArcSwap;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation};
use serde_json::Value;

use crate::call::Caller;
use crate::config;
use crate::upstream::ProviderClient;

/// How soon a key that the provider has withdrawn stops being trusted.
const REFETCH_EVERY: Duration = Duration::from_secs(300);
/// Tokens with unknown key ids bring a fetch no more often than this.
const REFETCH_GAP: Duration = Duration::from_secs(1);
/// How far ahead the provider's clock may be. Expiry gets no such allowance.
const CLOCK_SKEW: u64 = 60;

pub enum Refusal {
    Token(&'static str),
    NoKeys,
}

struct Key {
    jwk: Value,
    decoding: DecodingKey,
}

pub struct Issuer {
    pub settings: config::Issuer,
    client: ProviderClient,
    keys: ArcSwap<Vec<Key>>,
    withdrawals: AtomicU64,
    /// Held while fetching; says when the last fetch began, and whether it worked.
    fetch: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

/// The issuer that a token claims, unverified.
pub fn named_in(token: &[u8]) -> Option<String> {
    let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?;
    Some(claims["iss"].as_str()?.into())
}

impl Issuer {
    pub fn new(settings: &config::Issuer) -> Result<Arc<Self>, String> {
        let from_file = settings.jwks_file.as_ref().map(|file| {
            let set = serde_json::from_slice(&file.content).map_err(|error| error.to_string());
            set.and_then(|set| signing_keys(&set)).map_err(|cause| format!("{}: {cause}", file.path.display()))
        });
        let issuer = Arc::new(Self {
            settings: settings.clone(),
            client: ProviderClient::trusting(&settings.ca)?,
            keys: ArcSwap::from_pointee(from_file.transpose()?.unwrap_or_default()),
            withdrawals: AtomicU64::new(0),
            fetch: Default::default(),
        });
        tokio::spawn(keep_current(Arc::downgrade(&issuer)));
        Ok(issuer)
    }

    /// Providers and their consoles disagree on the trailing slash.
    pub fn is_called(&self, name: &str) -> bool {
        self.settings.issuer.trim_end_matches('/') == name.trim_end_matches('/')
    }

    /// Changes whenever a key is withdrawn, so that tokens verified before are verified again.
    pub fn withdrawals(&self) -> u64 {
        self.withdrawals.load(Relaxed)
    }

    pub async fn verify(&self, token: &[u8]) -> Result<Caller, Refusal> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| Refusal::Token("its header is invalid or names an unsupported algorithm"))?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(Refusal::Token("it is not signed with a public-key algorithm"));
        }
        let claims = match self.decode(token, &header) {
            None if !self.refetch(Instant::now()).await => return Err(Refusal::NoKeys),
            None => self.decode(token, &header).unwrap_or(Err("no key of its issuer has signed it")),
            Some(claims) => claims,
        };
        claims.and_then(|claims| self.caller(&claims, token)).map_err(Refusal::Token)
    }

    /// `None` if the token may be signed with a key that has not been fetched yet.
    fn decode(&self, token: &[u8], header: &Header) -> Option<Result<Value, &'static str>> {
        let mut rules = Validation::new(header.alg);
        rules.set_audience(&self.settings.audience);
        rules.set_required_spec_claims(&["exp", "aud", "iss"]);
        (rules.validate_nbf, rules.leeway) = (true, CLOCK_SKEW);
        let algorithm = serde_json::to_value(header.alg).ok()?;
        let fits = |key: &&Key| {
            header.kid.as_deref().is_none_or(|kid| key.jwk["kid"].as_str().is_none_or(|own| own == kid))
                && key.jwk.get("alg").is_none_or(|own| *own == algorithm)
                && key.decoding.family() == header.alg.family()
        };
        self.keys.load().iter().filter(fits).find_map(|key| match jsonwebtoken::decode(token, &key.decoding, &rules) {
            Ok(decoded) => Some(Ok(decoded.claims)),
            Err(error) => Some(Err(match error.kind() {
                ErrorKind::InvalidSignature if header.kid.is_none() || key.jwk["kid"].is_null() => return None,
                ErrorKind::InvalidSignature => "its signature is wrong",
                ErrorKind::ExpiredSignature => "it has expired",
                ErrorKind::ImmatureSignature => "it is not valid yet",
                ErrorKind::InvalidAudience => "it is meant for another audience",
                ErrorKind::MissingRequiredClaim(_) => "it lacks `exp`, `aud` or `iss`",
                _ => "it is malformed",
            })),
        })
    }

    fn caller(&self, claims: &Value, token: &[u8]) -> Result<Caller, &'static str> {
        let (settings, prefix) = (&self.settings, &self.settings.prefix);
        let expires = claims["exp"]
            .as_f64()
            .and_then(|seconds| SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?));
        let expires = expires.filter(|&expires| SystemTime::now() < expires).ok_or("it has expired")?;
        // Some providers give a client's own token no subject.
        let naming = settings.subject_claim.as_deref().map_or(vec!["sub", "client_id", "azp"], |claim| vec![claim]);
        let subject = naming
            .iter()
            .find_map(|name| claim(claims, name).as_str().filter(|text| !text.is_empty()))
            .ok_or("it names no subject")?;
        let groups = strings(claim(claims, settings.groups_claim.as_deref().unwrap_or("groups")));
        let mut caller =
            Caller::named("sub:", &format!("{prefix}{subject}"), groups.map(|group| format!("{prefix}{group}")));
        let scopes = strings(&claims["scope"]).chain(strings(&claims["scp"])).flat_map(str::split_whitespace);
        caller
            .principals
            .extend(scopes.map(|scope| format!("scope:{scope}")).chain([format!("iss:{}", settings.issuer)]));
        caller.principals.sort();
        let id = format!("sub:{subject}@{}", settings.issuer.trim_end_matches('/')).into();
        Ok(Caller { id, token: Some(String::from_utf8_lossy(token).into()), expires: Some(expires), ..caller })
    }

    /// Makes sure of a fetch that began after `since`, shared by all who wait. Returns whether it worked.
    async fn refetch(&self, since: Instant) -> bool {
        if self.settings.jwks_file.is_some() {
            return true;
        }
        let mut last = self.fetch.lock().await;
        if let Some((began, worked)) = *last {
            if began > since || (!worked && began.elapsed() < REFETCH_GAP) {
                return worked;
            }
            tokio::time::sleep_until((began + REFETCH_GAP).into()).await;
        }
        let began = Instant::now();
        let fetched = self.fetch_keys().await.map(|keys| {
            let is_withdrawn = |old: &Key| keys.iter().all(|new| new.jwk != old.jwk);
            let any_withdrawn = self.keys.load().iter().any(is_withdrawn);
            self.keys.store(Arc::new(keys));
            self.withdrawals.fetch_add(any_withdrawn.into(), Relaxed);
        });
        if let Err(cause) = &fetched {
            tracing::warn!(issuer = self.settings.issuer, cause, "cannot fetch the issuer's keys");
        }
        last.insert((if fetched.is_ok() { began } else { Instant::now() }, fetched.is_ok())).1
    }

    async fn fetch_keys(&self) -> Result<Vec<Key>, String> {
        let url = match &self.settings.jwks_url {
            Some(url) => url.0.to_string(),
            None => self.discover().await?,
        };
        match ProviderClient::json(self.client.0.get(url)).await? {
            (status, set) if status.is_success() => signing_keys(&set),
            (status, _) => Err(format!("its key set answered HTTP {status}")),
        }
    }

    async fn discover(&self) -> Result<String, String> {
        let issuer = self.settings.issuer.trim_end_matches('/');
        let url = url::Url::parse(issuer).map_err(|error| error.to_string())?;
        let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
        for place in [
            format!("{issuer}/.well-known/openid-configuration"),
            format!("{origin}/.well-known/oauth-authorization-server{path}"),
        ] {
            let (_, metadata) = ProviderClient::json(self.client.0.get(place)).await?;
            match (metadata["issuer"].as_str(), metadata["jwks_uri"].as_str()) {
                (Some(named), _) if !self.is_called(named) => {
                    return Err(format!("its metadata names another issuer, {named}"));
                }
                (_, Some(keys)) if url.scheme() == "https" && !keys.starts_with("https:") => {
                    return Err("its keys are not served over https".into());
                }
                (Some(_), Some(keys)) => return Ok(keys.into()),
                _ => {}
            }
        }
        Err("it publishes no metadata: set `jwks_url`".into())
    }
}

async fn keep_current(issuer: Weak<Issuer>) {
    // An issuer that is only being checked is gone by then, and fetches nothing.
    tokio::time::sleep(Duration::from_millis(100)).await;
    while let Some(issuer) = issuer.upgrade() {
        issuer.refetch(Instant::now()).await;
        drop(issuer);
        tokio::time::sleep(REFETCH_EVERY).await;
    }
}

/// Skips keys for encryption, shared secrets and kinds that are not understood.
fn signing_keys(set: &Value) -> Result<Vec<Key>, String> {
    let signs = |jwk: &&Value| {
        jwk["kty"] != "oct"
            && jwk.get("use").is_none_or(|purpose| purpose == "sig")
            && jwk.get("key_ops").is_none_or(|operations| strings(operations).any(|operation| operation == "verify"))
    };
    let read = |jwk: &Value| {
        let decoding =
            serde_json::from_value(with_plain_modulus(jwk)).ok().and_then(|jwk| DecodingKey::from_jwk(&jwk).ok());
        if decoding.is_none() {
            tracing::warn!(kid = jwk["kid"].as_str(), "a signing key is invalid or of an unsupported kind");
        }
        Some(Key { decoding: decoding?, jwk: jwk.clone() })
    };
    let keys: Vec<_> = set["keys"].as_array().into_iter().flatten().filter(signs).filter_map(read).collect();
    if keys.is_empty() { Err("the key set holds no public signing key".into()) } else { Ok(keys) }
}

/// Some providers pad an RSA modulus, or keep the zero byte that marks it as positive.
fn with_plain_modulus(jwk: &Value) -> Value {
    let mut jwk = jwk.clone();
    if let Some(bytes) = jwk["n"].as_str().and_then(|text| URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()) {
        jwk["n"] = URL_SAFE_NO_PAD.encode(bytes.strip_prefix(&[0]).unwrap_or(&bytes)).into();
    }
    jwk
}

/// A claim of that very name, as Auth0's are with their dots, or else one nested by the dots.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |value, key| &value[key]))
}

fn strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}
