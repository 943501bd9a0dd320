//! Who is calling, what they may use, and how often.

mod certificate;
mod issuer;
mod limits;
mod policy;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{SHA256, digest};
use http::{HeaderMap, header};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use rustls::pki_types::CertificateDer;
use rustls::server::danger::ClientCertVerifier;

pub use limits::{Limits, Permit, Target};
pub use policy::{Grant, Policy};

use crate::call::{Caller, Failure, Holdings, Kind};
use crate::config::{self, Config};
use crate::fleet::Fleet;
use crate::protocol::headers;
use issuer::Issuer;

/// The bytes of verified tokens and certificates that are remembered, and for how long unused.
const VERIFIED: (u64, Duration) = (64 << 20, Duration::from_secs(3600));

type Fingerprint = [u8; 32];

/// A caller, with what the configuration says of it worked out once.
pub struct Identity {
    pub caller: Arc<Caller>,
    pub grant: Arc<Grant>,
    /// The limits that apply to it.
    limits: Vec<usize>,
}

/// What a connection says about its client.
pub struct Peer {
    pub address: IpAddr,
    pub certificates: Vec<CertificateDer<'static>>,
    /// Set when the client is the process's own standard input, and needs no credentials.
    pub known_as: Option<Caller>,
}

#[derive(Clone)]
struct Verified {
    identity: Arc<Identity>,
    /// For a token: its issuer, and how often that had withdrawn keys.
    issuer: Option<(usize, u64)>,
}

impl Verified {
    /// Roughly, with what the cache and the allocator add.
    fn bytes(&self) -> u32 {
        let Identity { caller, grant, limits } = &*self.identity;
        let texts = caller.principals.iter().chain(&caller.token).map(|text| text.capacity() + 48);
        u32::try_from(768 + texts.sum::<usize>() + 16 * (grant.rules.len() + limits.len())).unwrap_or(u32::MAX)
    }
}

pub struct Access {
    pub settings: config::Auth,
    pub policy: Policy,
    pub limits: Limits,
    pub certificate_verifier: Option<Arc<dyn ClientCertVerifier>>,
    anonymous: Option<Arc<Identity>>,
    /// Found by their SHA-256, so the time that a look-up takes says nothing about any key.
    keys: HashMap<Fingerprint, Arc<Identity>>,
    issuers: Vec<Arc<Issuer>>,
    verified: Cache<Fingerprint, Verified, foldhash::fast::RandomState>,
}

fn fingerprint(bytes: &[u8]) -> Fingerprint {
    digest(&SHA256, bytes).as_ref().try_into().unwrap_or_default()
}

impl Access {
    /// Keeps from `before` the issuers' keys and the limits' counts, where their settings are the same.
    pub fn new(config: &Config, fleet: &Arc<Fleet>, before: Option<&Self>) -> Result<Self, String> {
        let auth = &config.auth;
        let issuer = |settings: &config::Issuer| match before
            .iter()
            .flat_map(|before| &before.issuers)
            .find(|known| known.settings == *settings)
        {
            Some(known) => Ok(known.clone()),
            None => Issuer::new(settings).map_err(|cause| format!("auth.issuers `{}`: {cause}", settings.issuer)),
        };
        let mut access = Self {
            settings: auth.clone(),
            policy: Policy::new(&config.policy)?,
            limits: Limits::new(&config.limits, fleet, before.map(|before| &before.limits))?,
            certificate_verifier: auth.client_certs.as_ref().map(certificate::verifier).transpose()?,
            anonymous: None,
            keys: HashMap::new(),
            issuers: auth.issuers.iter().map(issuer).collect::<Result<_, _>>()?,
            verified: Cache::builder()
                .max_capacity(VERIFIED.0)
                .weigher(|_, verified: &Verified| verified.bytes())
                .time_to_idle(VERIFIED.1)
                // The default policy would keep a much-used token that has expired rather than its successor.
                .eviction_policy(EvictionPolicy::lru())
                .build_with_hasher(Default::default()),
        };
        access.anonymous = (auth.anonymous || !auth.has_methods()).then(|| access.identify(Caller::anonymous()));
        for key in &auth.keys {
            let identity = access.identify(Caller::named("key:", &key.name, &key.groups));
            if access.keys.insert(key_fingerprint(key), identity).is_some() {
                return Err(format!("auth.keys `{}`: another entry has the same key", key.name));
            }
        }
        Ok(access)
    }

    /// Whether every caller sees the same, so that answers may be cached for all.
    pub fn is_open(&self) -> bool {
        !self.settings.has_methods() && self.policy.is_empty()
    }

    pub fn identify(&self, mut caller: Caller) -> Arc<Identity> {
        caller.holdings = Holdings::of(&caller.id);
        Arc::new(Identity {
            grant: self.policy.grant(&caller),
            limits: self.limits.applying_to(&caller),
            caller: Arc::new(caller),
        })
    }

    pub async fn authenticate(&self, sent: &HeaderMap, peer: &Peer) -> Result<Arc<Identity>, Failure> {
        if let Some(caller) = self.behind_proxy(sent, peer)?.or_else(|| peer.known_as.clone()) {
            return Ok(self.identify(caller));
        }
        if !(self.keys.is_empty() && self.issuers.is_empty()) && sent.contains_key(header::AUTHORIZATION) {
            return self.by_bearer(sent).await;
        }
        if let (Some(verifier), [leaf, ..]) = (&self.certificate_verifier, &peer.certificates[..]) {
            let key = fingerprint(&[b"\0certificate", &leaf[..]].concat());
            let verify =
                || certificate::caller(&**verifier, &peer.certificates).map(|caller| self.remember(key, caller, None));
            return self.recall(&key).map_or_else(verify, Ok);
        }
        self.anonymous.clone().ok_or_else(|| Failure::unauthenticated(false, "This gateway needs credentials"))
    }

    fn behind_proxy(&self, sent: &HeaderMap, peer: &Peer) -> Result<Option<Caller>, Failure> {
        let is_trusted =
            |proxy: &&config::TrustedProxy| proxy.from.iter().any(|network| network.0.contains(&peer.address));
        let Some(proxy) =
            self.settings.proxy.as_ref().filter(is_trusted).filter(|proxy| sent.contains_key(&proxy.user_header.0))
        else {
            return Ok(None);
        };
        // A repeated header means that the proxy added to the client's own instead of replacing it.
        let text = |name: &config::Header| {
            let value = headers::only(sent, &name.0).and_then(|value| str::from_utf8(value.as_bytes()).ok());
            value.ok_or_else(|| {
                Failure::unauthenticated(true, format!("The {} header is repeated or not UTF-8", name.0))
            })
        };
        let groups = proxy.groups_header.as_ref().filter(|name| sent.contains_key(&name.0)).map(text).transpose()?;
        let groups = groups.unwrap_or_default().split(',').map(str::trim).filter(|group| !group.is_empty());
        Ok(Some(text(&proxy.user_header)?)
            .filter(|user| !user.is_empty())
            .map(|user| Caller::named("user:", user, groups)))
    }

    async fn by_bearer(&self, sent: &HeaderMap) -> Result<Arc<Identity>, Failure> {
        let token = (headers::only(sent, &header::AUTHORIZATION)
            .and_then(|value| value.as_bytes().split_at_checked(7)))
        .and_then(|(scheme, token)| scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii()))
        .ok_or_else(|| Failure::unauthenticated(false, "The Authorization header must be `Bearer <token>`"))?;
        let key = fingerprint(token);
        if let Some(identity) = self.keys.get(&key).cloned().or_else(|| self.recall(&key)) {
            return Ok(identity);
        }
        let rejected = |cause: &str| Failure::unauthenticated(true, format!("The token was refused: {cause}"));
        let named = issuer::named_in(token)
            .filter(|_| !self.issuers.is_empty())
            .ok_or_else(|| rejected("it is not a known key or a JWT"))?;
        let mut failure = rejected("its issuer is not trusted");
        for (index, issuer) in self.issuers.iter().enumerate().filter(|(_, issuer)| issuer.is_called(&named)) {
            match Box::pin(issuer.verify(token)).await {
                Ok(caller) => return Ok(self.remember(key, caller, Some((index, issuer.withdrawals())))),
                Err(issuer::Refusal::Token(cause)) => failure = rejected(cause),
                Err(issuer::Refusal::NoKeys) => {
                    let message = "The token cannot be checked: its issuer's keys are out of reach";
                    failure = Failure::new(Kind::Overloaded, 503, message);
                }
            }
        }
        Err(failure)
    }

    fn recall(&self, key: &Fingerprint) -> Option<Arc<Identity>> {
        let Verified { identity, issuer } = self.verified.get(key)?;
        let is_current = issuer.is_none_or(|(index, withdrawals)| self.issuers[index].withdrawals() == withdrawals);
        (is_current && identity.caller.expires.is_none_or(|expires| SystemTime::now() < expires)).then_some(identity)
    }

    fn remember(&self, key: Fingerprint, caller: Caller, issuer: Option<(usize, u64)>) -> Arc<Identity> {
        let identity = self.identify(caller);
        self.verified.insert(key, Verified { identity: identity.clone(), issuer });
        identity
    }
}

fn key_fingerprint(key: &config::Key) -> Fingerprint {
    match (&key.key, &key.sha256) {
        (Some(key), _) => fingerprint(key.expose().as_bytes()),
        (None, hex) => {
            let digits = |index: usize| hex.as_ref()?.expose().get(index * 2..index * 2 + 2);
            std::array::from_fn(|index| {
                digits(index).and_then(|digits| u8::from_str_radix(digits, 16).ok()).unwrap_or(0)
            })
        }
    }
}
