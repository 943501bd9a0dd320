//! Calls that wait for a client to answer a session-era server's question.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Session;
use crate::call::{Call, Failure, SessionId, random_id};
use crate::fleet::{Purpose, ReplicaId, digest};
use crate::observe::{METRICS, Slot};
use crate::protocol::{Json, Request, Response};
use crate::upstream::Context;
use crate::upstream::peer::Exchange;

/// A call in progress on a session.
pub struct Conversation {
    pub exchange: Exchange,
    pub session: Arc<Session>,
    /// Questions that the client has yet to answer.
    pub questions: Vec<Request>,
    /// The answer, if it did not wait for them.
    pub early: Option<Response>,
}

struct Parked {
    conversation: Conversation,
    caller: Arc<str>,
    client: Option<SessionId>,
    expires: Instant,
    /// A gateway that is shutting down waits for it as for any other call.
    _in_flight: Slot,
}

/// The content of a sealed `requestState`.
#[derive(Serialize, Deserialize)]
pub struct Ticket {
    pub replica: ReplicaId,
    number: u64,
}

pub struct Parking {
    context: Arc<Context>,
    calls: Arc<Mutex<HashMap<u64, Parked>>>,
}

impl Parking {
    pub fn new(context: &Arc<Context>, before: Option<&Self>) -> Self {
        Self { context: context.clone(), calls: before.map(|before| before.calls.clone()).unwrap_or_default() }
    }

    pub fn count(&self) -> usize {
        self.calls.lock().len()
    }

    /// Returns the `requestState` that resumes the conversation.
    pub fn park(&self, mut conversation: Conversation, call: &Call) -> Result<String, Failure> {
        let (fleet, cap) = (&self.context.services.fleet, self.context.environment.parked_calls);
        let ticket = Ticket { replica: fleet.replica, number: random_id() as u64 };
        let state = fleet.sealer().seal(Purpose::Question, self.binding(call).as_bytes(), &ticket);
        let mut calls = self.calls.lock();
        let caller = &call.origin.caller;
        if !caller.has_room(|| calls.values().filter(|parked| parked.caller == caller.id).count(), calls.len(), cap) {
            return Err(Failure::at_cap("calls waiting for an answer", "caps.parked_calls", cap));
        }
        conversation.exchange.detach();
        let expires = Instant::now() + self.context.settings.timeouts.answer.0;
        let _in_flight = Slot::uncapped(&METRICS.in_flight);
        calls.insert(
            ticket.number,
            Parked { conversation, caller: caller.id.clone(), client: call.origin.session, expires, _in_flight },
        );
        Ok(state)
    }

    /// Opens the call's `requestState`, if the gateway made it for this very call.
    pub fn ticket(&self, call: &Call) -> Option<Ticket> {
        let state = call.request.params.string("requestState")?;
        self.context.services.fleet.sealer().open(Purpose::Question, self.binding(call).as_bytes(), &state)
    }

    /// Succeeds once for each ticket.
    pub fn take(&self, ticket: &Ticket) -> Result<Conversation, Failure> {
        let parked = self.calls.lock().remove(&ticket.number).filter(|parked| parked.expires > Instant::now());
        parked.map(|parked| parked.conversation).ok_or_else(stale_state)
    }

    /// Returns once the server has withdrawn one of the questions that the call waits on.
    pub async fn until_withdrawal(&self, ticket: &Ticket) -> Result<(), Failure> {
        let withdrawals =
            self.calls.lock().get(&ticket.number).map(|parked| parked.conversation.exchange.withdrawals());
        withdrawals.ok_or_else(stale_state)?.notified().await;
        Ok(())
    }

    pub fn reap(&self) {
        self.calls.lock().retain(|_, parked| parked.expires > Instant::now());
    }

    pub fn release(&self, client: SessionId) {
        self.calls.lock().retain(|_, parked| parked.client != Some(client));
    }

    fn binding(&self, call: &Call) -> String {
        let (origin, request) = (&call.origin, &call.request);
        let arguments = fingerprint(request.params.get("arguments").unwrap_or(&Json::EMPTY_OBJECT), 8);
        let (session, name) = (format!("{:?}", origin.session), request.name().unwrap_or_default());
        digest(
            &[&*self.context.name, &origin.caller.id, &session, request.method.as_str(), &name, &arguments]
                .map(str::as_bytes),
        )
    }
}

pub fn stale_state() -> Failure {
    Failure::invalid("The requestState is not valid for this request, was already used, or has expired")
}

/// The same for values that differ only in key order and white space, down to `depth`.
fn fingerprint(value: &Json, depth: u8) -> String {
    let parts: Vec<String> = match (depth, value.text().as_bytes().first()) {
        (1.., Some(b'{')) if let Some(object) = value.object() => {
            let mut members: Vec<_> = object.iter().map(|(key, value)| fingerprint(value, depth - 1) + key).collect();
            members.sort();
            members
        }
        (1.., Some(b'[')) if value.text().len() < 64 * 1024 => {
            value.array().iter().flatten().map(|item| fingerprint(item, depth - 1)).collect()
        }
        _ => return digest(&[value.text().as_bytes()]),
    };
    digest(&[&value.text().as_bytes()[..1], parts.join("\0").as_bytes()])
}
