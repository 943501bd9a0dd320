//! One session-era request as the stateless rounds that it takes.

use std::time::Duration;

use super::progress::Progress;
use super::questions::{ask_all, client_error, new_id};
use super::{Client, task};
use crate::call::{Call, Failure, Reply, Sink};
use crate::observe::Record;
use crate::protocol::meta::ResultType;
use crate::protocol::{Json, Object, capabilities, code, meta};
use crate::route::Scope;

const MAX_ROUNDS: usize = 64;
/// Before a retry that the upstream asked for without asking anything.
const EMPTY_ROUND_PAUSE: Duration = Duration::from_millis(200);

pub async fn run(client: &Client, mut call: Call, record: &mut Record) -> Reply {
    // Only the gateway may speak for this client about earlier rounds.
    for key in ["inputResponses", "requestState", "task"] {
        call.request.params.remove(key);
    }
    let mut progress = Progress::default();
    let reply = progress.round(&client.visit.scope, &call, record).await;
    match &reply {
        Ok(result) if ResultType::of(result) == ResultType::Complete => reply,
        Err(failure) if !needs_tasks(failure) => reply,
        _ => Box::pin(more_rounds(client, &mut call, reply, progress, record)).await,
    }
}

fn needs_tasks(failure: &Failure) -> bool {
    let required = failure.error.data.as_ref().and_then(|data| data.at(&["requiredCapabilities"]));
    failure.code() == code::MISSING_CAPABILITY
        && required.is_some_and(|required| capabilities::has_extension(&required, capabilities::TASKS))
}

async fn more_rounds(
    client: &Client,
    call: &mut Call,
    mut reply: Reply,
    mut progress: Progress,
    record: &mut Record,
) -> Reply {
    let scope = &client.visit.scope;
    // One turn more than there are rounds, to look at the reply to the last.
    for round in 0..=MAX_ROUNDS {
        let declared = call.request.capabilities();
        match reply {
            Err(failure) if needs_tasks(&failure) && !capabilities::has_extension(&declared, capabilities::TASKS) => {
                call.request.meta.set(meta::CAPABILITIES, capabilities::with_extension(&declared, capabilities::TASKS));
            }
            Ok(result) if ResultType::of(&result) == ResultType::InputRequired => {
                call.request.params.put("requestState", result.get("requestState").cloned());
                let abandonment = Abandonment(Some((scope.clone(), call.clone())));
                if round == MAX_ROUNDS {
                    break;
                }
                let questions = result.object("inputRequests").unwrap_or_default();
                if questions.is_empty() {
                    tokio::time::sleep(EMPTY_ROUND_PAUSE).await;
                }
                let answers = ask_all(client, &questions, (&call.sink, record), until_withdrawal(scope, call)).await?;
                call.request.params.put("inputResponses", (!answers.is_empty()).then(|| answers.into()));
                abandonment.disarm();
            }
            Ok(result) if ResultType::of(&result) == ResultType::Task => {
                return task::await_result(client, call, result, record).await;
            }
            Ok(result) if ResultType::of(&result) == ResultType::Other => {
                return Err(Failure::broken(
                    "The upstream sent a `resultType` that this protocol version cannot carry",
                ));
            }
            done => return done,
        }
        call.request.id = new_id();
        reply = progress.round(scope, call, record).await;
    }
    Err(Failure::broken(format!("The upstream asked for input more than {MAX_ROUNDS} times")))
}

/// Never returns unless the call is parked on a session-era upstream, which can take a question back.
async fn until_withdrawal(scope: &Scope, call: &Call) {
    let mut call = call.clone();
    call.request.params.set("inputResponses", Object::new().with(meta::AWAIT_WITHDRAWAL, Json::TRUE));
    if call.origin.session.is_none() || uncounted(scope, call).await.is_err() {
        std::future::pending().await
    }
}

/// Releases a call that is parked on a session-era upstream, if its questions will never be answered.
struct Abandonment(Option<(Scope, Call)>);

impl Abandonment {
    fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for Abandonment {
    fn drop(&mut self) {
        if let Some((scope, mut call)) = self.0.take().filter(|(_, call)| call.origin.session.is_some()) {
            call.request.params.set("inputResponses", client_error(&Failure::cancelled().error));
            spawn_uncounted(scope, call);
        }
    }
}

/// Sends a request of the gateway's own that tidies up after a client.
pub fn spawn_uncounted(scope: Scope, call: Call) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async move { uncounted(&scope, call).await });
    }
}

async fn uncounted(scope: &Scope, call: Call) -> Reply {
    let mut record = Record::follow_up(&call.request.method);
    record.void();
    scope.dispatch(Call { sink: Sink::default(), ..call }, &mut record).await
}
