//! Puts an upstream's questions to a session-era client, as requests.

use bytestring::ByteString;
use futures_util::future::try_join_all;
use parking_lot::Mutex;

use super::Client;
use crate::call::{Failure, Kind, Sink, random_id};
use crate::observe::Record;
use crate::protocol::{
    Json, Message, Method, Notification, Object, Request, RpcError, capabilities, code, meta, method,
};

const MAX_QUESTIONS: usize = 64;

/// Small enough for clients that keep ids in 32 bits.
pub fn new_id() -> Json {
    Json::of(&(random_id() as u32 >> 1))
}

/// Returns the answers under the questions' keys, or those given so far once a question has been `withdrawn`.
pub async fn ask_all(
    client: &Client,
    questions: &Object,
    (sink, record): (&Sink, &mut Record),
    withdrawn: impl Future<Output = ()>,
) -> Result<Object, Failure> {
    if questions.iter().count() > MAX_QUESTIONS {
        return Err(Failure::broken(format!("The upstream asked more than {MAX_QUESTIONS} questions at once")));
    }
    let (limit, ids) = (client.visit.scope.patience(record).1, Vec::from_iter(questions.iter().map(|_| new_id())));
    let answers = Mutex::new(Object::new());
    let note = async |(key, question): (&ByteString, &Json), id: &Json| {
        let answer = ask(client, question.object().unwrap_or_default(), id.clone(), sink).await;
        answer.map(|answer| answers.lock().insert(key.clone(), answer))
    };
    let asking: Vec<_> = questions.iter().zip(&ids).map(|(question, id)| note(question, id)).collect();
    record.wait();
    let outcome = tokio::select! {
        biased;
        asked = try_join_all(asking) => Ok(asked.map(drop)?),
        () = withdrawn => Ok(()),
        () = tokio::time::sleep(limit) => {
            let message = format!("The client did not answer within {limit:?} (`timeouts.answer`)");
            Err(Failure::new(Kind::Timeout, code::INTERNAL, message))
        }
    };
    let answers = answers.into_inner();
    for (_, id) in questions.iter().zip(ids).filter(|((key, _), _)| !answers.has(key)) {
        let cancellation = Notification::new(method::CANCELLED, Object::new().with("requestId", id));
        deliver(client, sink, Message::Notification(cancellation)).await;
    }
    outcome.map(|()| answers)
}

/// On the call's stream if there is one, and else on the session's.
async fn deliver(client: &Client, sink: &Sink, message: Message) -> bool {
    let standing = client.session.0.lock().standing.as_ref().map(|standing| standing.sink.clone());
    sink.send(message.clone()).await || standing.unwrap_or_default().send(message).await
}

async fn ask(client: &Client, question: Object, id: Json, sink: &Sink) -> Result<Json, Failure> {
    let (method, mut params) =
        (Method::parse(question.string("method").unwrap_or_default()), question.object("params").unwrap_or_default());
    if !matches!(method, Method::Elicit | Method::Sample | Method::ListRoots) {
        return Err(Failure::broken("The upstream asked for input of an unknown kind"));
    }
    if let Some(missing) = capabilities::missing_for(&client.opened.claims.capabilities, &method, &params) {
        return Err(Failure::missing_capability(missing));
    }
    if capabilities::is_url_elicitation(&method, &params) && !params.has("elicitationId") {
        params.set("elicitationId", &*format!("{:032x}", random_id()));
    }
    let request = Request { id, ..Request::new(method, params) };
    let answer = client.session.0.lock().answer_to(request.id.clone());
    if !deliver(client, sink, Message::Request(request)).await {
        return Err(Failure::invalid("The server has a question, but the client has no stream open to receive it"));
    }
    Ok(answer.await.map_err(|_| Failure::cancelled())?.unwrap_or_else(|error| client_error(&error)))
}

pub fn client_error(error: &RpcError) -> Json {
    Object::new().with(meta::CLIENT_ERROR, Json::of(error)).into()
}
