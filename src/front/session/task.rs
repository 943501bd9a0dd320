//! Polls a task for a client that knows nothing of tasks.

use std::time::Duration;

use bytestring::ByteString;

use super::Client;
use super::questions::{ask_all, new_id};
use super::rounds::spawn_uncounted;
use crate::call::{Call, Failure, Kind, Reply};
use crate::observe::Record;
use crate::protocol::{Method, Object, Request, RpcError, capabilities, code, meta};
use crate::route::Scope;

/// The upstream's `pollIntervalMs` is kept within these bounds.
const POLL: (u64, u64) = (50, 10_000);
const DEFAULT_POLL: u64 = 500;

/// Cancels the task unless it has ended.
struct Running {
    scope: Scope,
    /// Any request about the task, but for its method.
    call: Call,
    has_ended: bool,
}

impl Running {
    fn request(&self, method: Method) -> Call {
        Call { request: Request { id: new_id(), method, ..self.call.request.clone() }, ..self.call.clone() }
    }

    /// The task goes on whatever becomes of one request about it, so `None` means to try again later.
    async fn send(&self, call: Call) -> Result<Option<Object>, Failure> {
        let mut record = Record::follow_up(&call.request.method);
        let reply = self.scope.dispatch(call, &mut record).await;
        record.conclude(&reply);
        match reply {
            Err(failure)
                if matches!(
                    failure.kind,
                    Kind::Overloaded | Kind::Unreachable | Kind::Refused(429) | Kind::Broken | Kind::Timeout
                ) =>
            {
                Ok(None)
            }
            reply => reply.map(Some),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.has_ended {
            spawn_uncounted(self.scope.clone(), self.request(Method::CancelTask));
        }
    }
}

pub async fn await_result(client: &Client, call: &Call, created: Object, record: &mut Record) -> Reply {
    let mut request = Request { params: Object::new(), ..call.request.clone() };
    request.params.put("taskId", created.get("taskId").cloned());
    request.meta.set(meta::CAPABILITIES, capabilities::with_extension(&request.capabilities(), capabilities::TASKS));
    request.meta.remove(meta::PROGRESS_TOKEN);
    let scope = client.visit.scope.clone();
    let limit = scope.patience(record).0;
    let mut task =
        Running { scope, call: Call::new(call.origin.clone(), request, call.sink.clone()), has_ended: false };
    call.sink.accept();
    record.wait();
    let late = |_| {
        Err(Failure::new(
            Kind::Timeout,
            code::INTERNAL,
            format!("The task did not end within {limit:?} (`timeouts.call`)"),
        ))
    };
    tokio::time::timeout(limit, poll(client, &mut task, created, record)).await.unwrap_or_else(late)
}

async fn poll(client: &Client, task: &mut Running, mut state: Object, record: &mut Record) -> Reply {
    // A key stays listed until the upstream has taken in its answer, and must not be asked twice.
    let (mut asked, mut undelivered) = (Vec::<ByteString>::new(), Object::new());
    loop {
        tokio::time::sleep(Duration::from_millis(
            state.decode("pollIntervalMs").unwrap_or(DEFAULT_POLL).clamp(POLL.0, POLL.1),
        ))
        .await;
        let Some(latest) = task.send(task.request(Method::GetTask)).await? else { continue };
        state = latest;
        if let Some(ending) = ending(&state) {
            task.has_ended = true;
            return ending;
        }
        let mut new = state.object("inputRequests").unwrap_or_default();
        new.retain(|key, _| !asked.contains(key));
        for (key, answer) in ask_all(client, &new, (&task.call.sink, record), std::future::pending()).await?.iter() {
            asked.push(key.clone());
            undelivered.insert(key.clone(), answer.clone());
        }
        if !undelivered.is_empty() {
            let mut update = task.request(Method::UpdateTask);
            update.request.params.set("inputResponses", undelivered.clone());
            if task.send(update).await?.is_some() {
                undelivered = Object::new();
            }
        }
    }
}

fn ending(state: &Object) -> Option<Reply> {
    Some(match &*state.string("status")? {
        "completed" => state.object("result").ok_or_else(|| Failure::broken("The task completed without a result")),
        "failed" => {
            Err(state.decode::<RpcError>("error").map_or_else(|| Failure::broken("The task failed"), Failure::from))
        }
        "cancelled" => Err(Failure::broken("The upstream cancelled the task")),
        _ => return None,
    })
}
