//! The upstream adapter: makes a session-era server, or any server on stdio, look stateless over HTTP.

mod converse;
mod listen;
mod parking;
mod table;

use std::collections::HashMap;
use std::sync::Arc;

use bytestring::ByteString;

pub use converse::{awaits_withdrawal, converse, refuse_client_errors, resume};
pub use parking::{Parking, Ticket};
pub use table::{Key, Owner, Sessions};

use super::Context;
use super::credentials::Credential;
use super::peer::{Peer, Route};
use crate::call::{Failure, Kind};
use crate::config::Roots;
use crate::protocol::{Json, Level, Method, Object, Request, Version, capabilities, code, meta};

/// An open session. A stateless server on stdio has one too, with no handshake.
pub struct Session {
    pub peer: Arc<Peer>,
    pub version: Version,
    /// The result of `initialize`.
    pub greeting: Object,
    level: tokio::sync::Mutex<Option<Level>>,
    /// How many listeners follow each resource.
    subscriptions: tokio::sync::Mutex<HashMap<ByteString, usize>>,
}

impl Session {
    async fn open(
        context: &Arc<Context>,
        (route, offered): (&Route, Version),
        credential: &Arc<Credential>,
        key: &Key,
    ) -> Result<Self, Failure> {
        let closed = context.services.exit.child_token();
        let close_on_failure = closed.clone().drop_guard();
        let owner = if let Owner::Session(id) = key.owner { Some(id) } else { None };
        let peer =
            Peer::connect(context, route, credential, (declared(context, &key.capabilities), owner), closed).await?;
        let (version, greeting) = match offered {
            Version::STATELESS => (offered, Object::new()),
            _ => Self::initialize(&peer, offered).await?,
        };
        close_on_failure.disarm();
        Ok(Self { peer, version, greeting, level: Default::default(), subscriptions: Default::default() })
    }

    async fn initialize(peer: &Arc<Peer>, offered: Version) -> Result<(Version, Object), Failure> {
        let params = Object::new()
            .with("protocolVersion", offered.as_str())
            .with("capabilities", peer.capabilities.clone())
            .with("clientInfo", meta::PORTICO);
        let greeting = peer.ask(Request::new(Method::Initialize, params)).await?;
        let version = greeting.decode::<Version>("protocolVersion").filter(|version| !version.is_stateless());
        let version =
            version.ok_or_else(|| peer.context.broken("chose a protocol version that the gateway does not speak"))?;
        peer.confirm(version).await?;
        if peer.capabilities.at(&["roots"]).is_some() {
            // Some servers ask for roots as they start, and take them in place of the folders that the operator
            // allowed. Two round trips let that question come, and be refused, before any call could carry it.
            for _ in 0..2 {
                ping(peer).await?;
            }
        }
        Ok((version, greeting.detached()))
    }

    /// Makes the server log at `wanted` or finer. Each request then filters for itself.
    async fn lower_level(&self, wanted: Level) -> Result<(), Failure> {
        let mut level = self.level.lock().await;
        let can_log = || self.greeting.get("capabilities").is_some_and(|all| capabilities::offers(all, &["logging"]));
        if level.is_none_or(|current| wanted < current) && can_log() {
            let request = Request::new(Method::SetLevel, Object::new().with("level", Json::of(&wanted)));
            tolerating_refusal(self.peer.ask(request).await)?;
        }
        *level = Some(level.map_or(wanted, |current| current.min(wanted)));
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.peer.closed.cancel();
    }
}

/// Any answer shows that the server is alive, even an error.
pub async fn ping(peer: &Arc<Peer>) -> Result<(), Failure> {
    tolerating_refusal(peer.ask(Request::new(Method::Ping, Object::new())).await)
}

fn tolerating_refusal(reply: Result<Object, Failure>) -> Result<(), Failure> {
    reply.map(drop).or_else(|failure| {
        if failure.kind == Kind::Upstream || failure.code() == code::METHOD_NOT_FOUND { Ok(()) } else { Err(failure) }
    })
}

/// The client's capabilities, less what cannot cross the gateway.
fn declared(context: &Context, client: &Json) -> Json {
    let mut capabilities = client.detached().object().unwrap_or_default();
    capabilities.remove("tasks");
    let has_roots = capabilities.remove("roots").is_some() && context.settings.roots != Roots::Never;
    capabilities.put("roots", has_roots.then_some(Json::EMPTY_OBJECT));
    capabilities.into()
}
