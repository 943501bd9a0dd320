//! Finds out which era an endpoint speaks, and what it offers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::credentials::Credential;
use super::endpoint::Endpoint;
use super::peer::Route;
use super::session::{Key, ping};
use super::{Upstream, probe, stateless};
use crate::call::{Call, Failure, Kind, Origin, Reply, Sink};
use crate::protocol::{Json, Method, Object, Request, Version, capabilities, code};

/// Some session-era servers on stdio ignore `server/discover`. One that answers a later ping has ignored it.
const SILENCE: Duration = Duration::from_secs(1);

/// What is known of an endpoint.
pub struct Profile {
    pub version: Version,
    pub(super) route: Route,
    pub capabilities: Json,
    instructions: Option<String>,
    /// Whose credential it was learnt with, if a caller's.
    learnt_by: Option<Arc<str>>,
    /// Whether the server says that this is the same for everyone.
    pub is_public: bool,
    /// Why request bodies must be checked, unless they may be streamed.
    pub unverified: Option<&'static str>,
    pub offers_tasks: bool,
    /// What the server says of itself. When that changes, it may be other software.
    description: [Option<Json>; 2],
    pub(super) examined: Instant,
}

impl Profile {
    fn new(version: Version, route: Route, greeting: &Object, unverified: Option<&'static str>) -> Self {
        let capabilities = greeting.get("capabilities").map_or(Json::EMPTY_OBJECT, Json::detached);
        Self {
            version,
            route,
            offers_tasks: version.is_stateless() && capabilities::has_extension(&capabilities, capabilities::TASKS),
            capabilities,
            instructions: greeting.decode("instructions"),
            learnt_by: None,
            is_public: greeting.string("cacheScope").is_some_and(|scope| scope == "public"),
            unverified,
            description: description(greeting),
            examined: Instant::now(),
        }
    }

    pub(super) fn learnt_by(self, caller: Option<&Credential>) -> Self {
        Self { learnt_by: caller.map(|credential| credential.key.clone()), ..self }
    }

    /// Instructions that were given to one caller may be about that caller.
    pub fn instructions_for(&self, credential_key: &str) -> Option<&str> {
        self.instructions
            .as_deref()
            .filter(|_| self.is_public || self.learnt_by.as_deref().is_none_or(|key| key == credential_key))
    }

    pub fn transport(&self) -> &'static str {
        match self.route {
            Route::Streamable(_) => "http",
            Route::LegacySse(_) => "http+sse",
            Route::Stdio => "stdio",
        }
    }

    pub fn offers(&self, path: &[&str]) -> bool {
        capabilities::offers(&self.capabilities, path)
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.speaks_like(other) && self.description == other.description
    }

    pub(super) fn speaks_like(&self, other: &Self) -> bool {
        (self.version, self.transport()) == (other.version, other.transport())
    }
}

fn description(greeting: &Object) -> [Option<Json>; 2] {
    ["capabilities", "_meta"].map(|key| greeting.get(key).map(Json::detached))
}

/// Whether a request was turned away unread in a way that a server of another era would.
pub fn suggests_other_era(failure: &Failure) -> bool {
    match failure.kind {
        Kind::Refused(status) => matches!(status, 400 | 404..=406 | 415) && failure.code() != code::METHOD_NOT_FOUND,
        Kind::Malformed => !matches!(failure.code(), code::MISSING_CAPABILITY | code::PARSE),
        _ => false,
    }
}

fn discover_request() -> Request {
    Request::own(Method::Discover, Object::new(), capabilities::EVERYTHING)
}

impl Upstream {
    pub(super) async fn detect(&self, endpoint: &Endpoint, credential: &Arc<Credential>) -> Result<Profile, Failure> {
        let (context, fixed) = (&self.context, self.context.settings.protocol.0);
        if fixed.is_none_or(Version::is_stateless) {
            let refusal = match self.discover(endpoint, credential).await {
                Ok(result) if lists_stateless(&result) => {
                    return self.stateless_profile(endpoint, credential, &result).await;
                }
                Ok(_) => context.fail(Kind::Refused(400), "does not list 2026-07-28 among its versions"),
                Err(failure) => failure,
            };
            let may_be_older = match refusal.kind {
                _ if refusal.code() == code::UNSUPPORTED_VERSION && lists_only_newer(&refusal) => false,
                Kind::Upstream | Kind::Malformed => {
                    !matches!(refusal.code(), code::HEADER_MISMATCH | code::MISSING_CAPABILITY)
                }
                Kind::Refused(status) => !matches!(status, 401 | 403 | 429),
                // Some servers exit on any request before `initialize`.
                Kind::Broken => endpoint.http.is_none(),
                _ => false,
            };
            if fixed.is_some() || !may_be_older {
                return Err(refusal);
            }
        }
        let version = fixed.unwrap_or(Version::NEWEST_SESSION);
        let key = Key::gateway(&endpoint.name, credential);
        let open = async |route: Route| {
            let session = self.sessions.get(&key, (&route, version), credential).await?;
            Ok(Profile::new(session.version, route, &session.greeting, Some("speaks a session-era version")))
        };
        self.sessions.remove(&key);
        let Some(http) = &endpoint.http else { return open(Route::Stdio).await };
        match open(Route::Streamable(http.clone())).await {
            Err(refusal) if suggests_other_era(&refusal) => {
                open(Route::LegacySse(http.clone())).await.map_err(|_| refusal)
            }
            opened => opened,
        }
    }

    async fn discover(&self, endpoint: &Endpoint, credential: &Arc<Credential>) -> Reply {
        if let Some(http) = &endpoint.http {
            let call = Call::new(Origin::gateway(), discover_request(), Sink::default());
            return stateless::call(&self.context, http, credential, &call).await;
        }
        let key = Key::gateway(&endpoint.name, credential);
        self.sessions.remove(&key);
        let session = self.sessions.get(&key, (&Route::Stdio, Version::STATELESS), credential).await?;
        let ignored = async {
            tokio::time::sleep(SILENCE).await;
            ping(&session.peer).await?;
            tokio::time::sleep(SILENCE).await;
            Err(self.context.fail(Kind::Refused(400), "ignores server/discover"))
        };
        tokio::select! {
            reply = session.peer.ask(discover_request()) => reply,
            reply = ignored => reply,
        }
    }

    async fn stateless_profile(
        &self,
        endpoint: &Endpoint,
        credential: &Credential,
        result: &Object,
    ) -> Result<Profile, Failure> {
        let Some(http) = &endpoint.http else {
            return Ok(Profile::new(Version::STATELESS, Route::Stdio, result, Some("runs on stdio")));
        };
        let unverified = if self.context.settings.check_bodies {
            Some("has `check_bodies` set")
        } else {
            probe::weakness(http, credential).await?
        };
        Ok(Profile::new(Version::STATELESS, Route::Streamable(http.clone()), result, unverified))
    }

    /// A cheap check that the endpoint is still there and still the same. `thorough` also looks for an upgrade.
    pub(super) async fn is_unchanged(
        &self,
        endpoint: &Endpoint,
        (profile, thorough): (&Profile, bool),
        credential: &Arc<Credential>,
    ) -> Result<bool, Failure> {
        let is_http = endpoint.http.is_some();
        if profile.version.is_stateless() && is_http {
            return Ok(!thorough && description(&self.discover(endpoint, credential).await?) == profile.description);
        }
        let key = Key::gateway(&endpoint.name, credential);
        let session = self.sessions.get(&key, (&profile.route, profile.version), credential).await?;
        // A child that is busy is not down, and one that has exited was restarted just now.
        if is_http {
            ping(&session.peer).await?;
        }
        let may_upgrade = thorough && is_http && self.context.settings.protocol.0.is_none();
        let upgraded =
            may_upgrade && self.discover(endpoint, credential).await.is_ok_and(|result| lists_stateless(&result));
        Ok(!upgraded && (profile.version.is_stateless() || description(&session.greeting) == profile.description))
    }
}

fn lists_stateless(result: &Object) -> bool {
    result.items("supportedVersions").into_iter().flatten().any(|version| version.decode() == Some(Version::STATELESS))
}

fn lists_only_newer(refusal: &Failure) -> bool {
    let supported = refusal.error.data.as_ref().and_then(|data| data.at(&["supported"])?.decode::<Vec<String>>());
    supported.is_some_and(|all| all.iter().all(|version| **version > *Version::NEWEST_SESSION.as_str()))
}
