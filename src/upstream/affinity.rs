//! Calls that belong in one place: on the endpoint, and the gateway replica, that holds their session or process.

use std::sync::Arc;
use std::time::Duration;

use super::Upstream;
use super::credentials::Credential;
use super::detect::Profile;
use super::endpoint::Endpoint;
use super::session::{self, Key, Owner, Ticket};
use crate::call::{Call, Failure, Kind, Reply};
use crate::fleet::ReplicaId;
use crate::protocol::{Json, Method, Object, meta};

/// How often a subscription to a child process checks that calls still go to that child.
const OWNERSHIP_CHECK: Duration = Duration::from_secs(2);

impl Upstream {
    pub(super) fn key(&self, call: &Call, endpoint: &Endpoint, credential: &Credential) -> Key {
        Key::of(call, self.context.settings.isolation, &endpoint.name, credential)
    }

    /// Serves the retry of a parked call, wherever that is.
    pub(super) async fn resume(&self, ticket: &Ticket, call: &Call, credential: &Arc<Credential>) -> Reply {
        let services = &self.context.services;
        if ticket.replica != services.fleet.replica {
            let reply = services.remote.call(ticket.replica, &self.context, call, credential).await;
            return reply.unwrap_or_else(|| Err(Failure::invalid("The gateway replica that held this call is gone")));
        }
        if session::awaits_withdrawal(call) {
            return self.parking.until_withdrawal(ticket).await.map(|()| Object::new());
        }
        let conversation = self.parking.take(ticket)?;
        conversation.session.peer.use_credential(credential);
        session::resume(conversation, call, &self.parking).await
    }

    /// Cancels the call that `result` parked, if it parked one.
    pub async fn abandon(&self, mut call: Call, result: &Object) {
        call.request.params.put("requestState", result.get("requestState").cloned());
        call.request.params.set("inputResponses", Object::new().with(meta::CLIENT_ERROR, Json::NULL));
        if self.parking.ticket(&call).is_some() {
            let _ = self.call(&call, None).await;
        }
    }

    /// `None` means that a concurrent call has just opened the session on another endpoint.
    pub(super) async fn on_session(
        &self,
        call: &Call,
        (endpoint, profile): (&Endpoint, &Profile),
        credential: &Arc<Credential>,
        may_forward: bool,
    ) -> Option<Reply> {
        // A stateless child serves every client, but may still keep things in memory, so the fleet uses one.
        let is_one_child = profile.version.is_stateless();
        let key =
            if is_one_child { Key::gateway(&endpoint.name, credential) } else { self.key(call, endpoint, credential) };
        let is_new = key.owner != Owner::Gateway && !self.sessions.has(&key);
        if may_forward
            && (is_new || is_one_child)
            && let Some(reply) = Box::pin(self.on_owner(&key, call, credential)).await
        {
            return Some(reply);
        }
        if is_new && let Err(failure) = self.sessions.place(&key, &self.endpoints()).transpose()? {
            return Some(Err(failure));
        }
        let here = self.converse(&key, profile, call, credential);
        if !(is_one_child && call.request.method == Method::Listen && self.context.services.fleet.is_shared()) {
            return Some(here.await);
        }
        tokio::select! {
            reply = here => Some(reply),
            () = Box::pin(self.until_disowned(&key)) => Some(Err(self.broken("has moved to another gateway replica"))),
        }
    }

    async fn converse(&self, key: &Key, profile: &Profile, call: &Call, credential: &Arc<Credential>) -> Reply {
        let mut is_first = true;
        loop {
            let session = self.sessions.get(key, (&profile.route, profile.version), credential).await?;
            let peer = session.peer.clone();
            let failure = match session::converse(session, call, &self.parking).await {
                Err(failure) if std::mem::take(&mut is_first) => failure,
                reply => return reply,
            };
            let was_closed = failure.kind == Kind::Unreachable && peer.closed.is_cancelled();
            if !was_closed && !Box::pin(peer.was_forgotten(&failure)).await {
                return Err(failure);
            }
            peer.closed.cancel();
        }
    }

    /// Hands the call to the replica that holds its session. `None` means that this one now does.
    async fn on_owner(&self, key: &Key, call: &Call, credential: &Credential) -> Option<Reply> {
        let (services, mut gone) = (&self.context.services, None);
        services.fleet.settle().await;
        for _ in 0..3 {
            let owner = self.other_owner(key, gone).await?;
            if let Some(reply) = services.remote.call(owner, &self.context, call, credential).await {
                return Some(reply);
            }
            gone = Some(owner);
        }
        None
    }

    /// Claims a session, and returns the replica that has it instead, if one does.
    async fn other_owner(&self, key: &Key, gone: Option<ReplicaId>) -> Option<ReplicaId> {
        let fleet = &self.context.services.fleet;
        Some(fleet.claim(&key.claim(self.name()), gone, self.claim_lifetime()).await)
            .filter(|&owner| owner != fleet.replica)
    }

    async fn until_disowned(&self, key: &Key) {
        loop {
            tokio::time::sleep(OWNERSHIP_CHECK).await;
            if self.other_owner(key, None).await.is_some() {
                return;
            }
        }
    }

    pub(super) fn claim_lifetime(&self) -> Duration {
        self.context.settings.timeouts.idle.0 + Duration::from_secs(60)
    }

    /// Renews the claims on this replica's sessions, and gives up those that another has.
    ///
    /// While the store is away each replica opens its own. Those from before claim first, since they hold the state.
    pub(super) async fn reclaim(&self) {
        for was_claimed in [true, false] {
            for key in self.sessions.claimable(was_claimed) {
                if self.other_owner(&key, None).await.is_some() {
                    self.sessions.remove(&key);
                }
            }
            self.context.services.fleet.settle().await;
        }
    }
}
