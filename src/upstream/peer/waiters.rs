//! The requests that wait on one peer, and which of them may get a message that names none.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, mpsc};

use crate::call::{Origin, SessionId};
use crate::protocol::{Json, Message};

/// The latest questions of one call that the server can still withdraw.
const MAX_ASKED: usize = 64;

struct Waiter {
    inbox: mpsc::Sender<Message>,
    /// Who is behind it, if it is a call during which a client can be asked.
    client: Option<(Arc<str>, Option<SessionId>)>,
    asked: Vec<Json>,
    withdrawals: Option<Arc<Notify>>,
}

#[derive(Default)]
pub struct Waiters {
    open: BTreeMap<u64, Waiter>,
    first_caller: Option<Arc<str>>,
    has_served_others: bool,
    /// The last two callers that gave up on a call, which the server may still be running.
    quitters: Vec<(Arc<str>, Instant)>,
}

impl Waiters {
    pub fn add(&mut self, id: u64, inbox: mpsc::Sender<Message>, client: Option<&Origin>) {
        if let Some(caller) = client.map(|client| &client.caller.id) {
            self.has_served_others |= self.first_caller.get_or_insert_with(|| caller.clone()) != caller;
        }
        let client = client.map(|client| (client.caller.id.clone(), client.session));
        self.open.insert(id, Waiter { inbox, client, asked: Vec::new(), withdrawals: None });
    }

    pub fn remove(&mut self, id: u64, was_answered: bool) {
        if let Some((caller, _)) = self.open.remove(&id).and_then(|waiter| waiter.client).filter(|_| !was_answered) {
            self.quitters.retain(|(other, _)| *other != caller);
            self.quitters.truncate(1);
            self.quitters.insert(0, (caller, Instant::now()));
        }
    }

    pub fn clear(&mut self) {
        self.open.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn inbox(&self, id: u64) -> Option<mpsc::Sender<Message>> {
        self.open.get(&id).map(|waiter| waiter.inbox.clone())
    }

    pub fn note_question(&mut self, id: u64, question: &Json) {
        if let Some(Waiter { asked, .. }) = self.open.get_mut(&id) {
            asked.truncate(MAX_ASKED - 1);
            asked.insert(0, question.detached());
        }
    }

    /// The request during which `question` was asked.
    pub fn asker(&self, question: &Json) -> Option<u64> {
        self.open.iter().find(|(_, waiter)| waiter.asked.contains(question)).map(|(id, _)| *id)
    }

    /// Is notified when the server withdraws a question of this request.
    pub fn withdrawals(&mut self, id: u64) -> Arc<Notify> {
        self.open.get_mut(&id).map(|waiter| waiter.withdrawals.get_or_insert_default().clone()).unwrap_or_default()
    }

    pub fn only(&self) -> Option<u64> {
        self.open.keys().next().copied().filter(|_| self.open.len() == 1)
    }

    /// The newest open call and its caller, if it is the only one or all are from one client session.
    fn sole_call(&self) -> Option<(u64, &Arc<str>)> {
        let mut calls = self.open.iter().rev().filter_map(|(id, waiter)| Some((*id, waiter.client.as_ref()?)));
        let (id, (caller, session)) = calls.next()?;
        calls.all(|(_, (_, other))| other.is_some() && other == session).then_some((id, caller))
    }

    /// `longest` is how long a call that was given up on may still be running.
    pub fn for_question(&self, longest: Duration) -> Option<u64> {
        let (id, caller) = self.sole_call()?;
        self.quitters.iter().all(|(other, at)| other == caller || at.elapsed() > longest).then_some(id)
    }

    /// Servers log about a call long after it, so on a peer that callers share, such a message is nobody's.
    pub fn for_log(&self) -> Option<u64> {
        self.sole_call().filter(|_| !self.has_served_others).map(|(id, _)| id)
    }
}
