//! One stateless request, served on a session.

use std::sync::Arc;
use std::time::Duration;

use bytestring::ByteString;
use futures_util::FutureExt;
use tokio::time::Instant;

use super::parking::{Conversation, Parking, stale_state};
use super::{Session, listen};
use crate::call::{Call, Failure, Reply};
use crate::protocol::json::MAX_MEMBERS;
use crate::protocol::{
    Json, Message, Method, Notification, Object, Request, RpcError, capabilities, code, meta, method,
};

/// Keys of the questions made from a -32042 error. The retry is a new call, so there is no state to find them by.
const URL_KEY: &str = "url-";
/// Questions that come within this time of each other are passed on together.
const GATHER: Duration = Duration::from_millis(10);
/// Those that a client leaves unanswered stay open in the next round.
const MAX_OPEN: usize = 256;

pub async fn converse(session: Arc<Session>, call: &Call, parking: &Parking) -> Reply {
    let mut request = call.request.clone();
    if !session.version.is_stateless() {
        if request.method == Method::Listen {
            return Box::pin(listen::listen(&session, call)).await;
        }
        if let Some(level) = request.log_level() {
            Box::pin(session.lower_level(level)).await?;
        }
        to_session_era(&mut request)?;
    }
    let exchange = session.peer.start(request, Some(call))?;
    carry_on(Conversation { exchange, session, questions: Vec::new(), early: None }, call, parking).await
}

fn to_session_era(request: &mut Request) -> Result<(), Failure> {
    for key in meta::PER_REQUEST {
        request.meta.remove(key);
    }
    if request.params.remove("requestState").is_some() {
        return Err(stale_state());
    }
    let answers = request.params.remove("inputResponses").and_then(|answers| answers.object()).unwrap_or_default();
    let accepts = |answer: &Json| answer.at(&["action"]).is_some_and(|action| action.text() == "\"accept\"");
    if answers.iter().any(|(key, answer)| key.starts_with(URL_KEY) && !accepts(answer)) {
        return Err(Failure::invalid("The user did not open the URL that this request needs"));
    }
    Ok(())
}

/// Hands the client's answers to the server, and goes on waiting for the result.
pub async fn resume(mut conversation: Conversation, call: &Call, parking: &Parking) -> Reply {
    let answers = call.request.params.object("inputResponses").unwrap_or_default();
    if answers.has(meta::CLIENT_ERROR) {
        return Err(Failure::cancelled());
    }
    for question in std::mem::take(&mut conversation.questions) {
        match answers.object(&key_of(&question)) {
            Some(answer) => conversation.session.peer.answer(question.id, as_outcome(answer, call)).await?,
            None => conversation.questions.push(question),
        }
    }
    carry_on(conversation, call, parking).await
}

/// A session-era client can answer with an error, which the front adapter passes on under this key.
fn as_outcome(answer: Object, call: &Call) -> Result<Object, RpcError> {
    answer.decode(meta::CLIENT_ERROR).filter(|_| call.origin.session.is_some()).map_or(Ok(answer), Err)
}

/// The input responses that the front adapter made, and whose markers can therefore be believed.
fn adapters_answers(call: &Call) -> Option<Object> {
    call.origin.session.and_then(|_| call.request.params.object("inputResponses"))
}

pub fn awaits_withdrawal(call: &Call) -> bool {
    adapters_answers(call).is_some_and(|answers| answers.has(meta::AWAIT_WITHDRAWAL))
}

/// Only a parked call can be handed a client's error, or be watched. Any other call ends with that.
pub fn refuse_client_errors(call: &Call) -> Result<(), Failure> {
    let Some(answers) = adapters_answers(call) else {
        return Ok(());
    };
    if answers.has(meta::AWAIT_WITHDRAWAL) {
        return Err(stale_state());
    }
    let of_one = || answers.iter().find_map(|(_, answer)| answer.at(&[meta::CLIENT_ERROR]));
    match answers.get(meta::CLIENT_ERROR).cloned().or_else(of_one).and_then(|error| error.decode::<RpcError>()) {
        Some(error) => {
            Err(Failure::invalid(format!("The client did not answer the server's request: {}", error.message)))
        }
        None => Ok(()),
    }
}

/// The question's own id where that is a plain word, and else a spelling that no such word has.
fn key_of(question: &Request) -> ByteString {
    let is_word = |id: &ByteString| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    question.id.string().filter(is_word).unwrap_or_else(|| format!("q-{}", question.id.text()).into())
}

async fn carry_on(mut conversation: Conversation, call: &Call, parking: &Parking) -> Reply {
    call.sink.accept();
    let mut gathered_at = (!conversation.questions.is_empty()).then(Instant::now);
    loop {
        let message = match gathered_at {
            None if let Some(response) = conversation.early.take() => Message::Response(response),
            None => conversation.exchange.next().await?,
            Some(_) if conversation.early.is_some() => return ask(conversation, call, parking),
            Some(at) => match tokio::time::timeout_at(at, conversation.exchange.next()).await {
                Ok(message) => message?,
                Err(_) => return ask(conversation, call, parking),
            },
        };
        let is_stateless = conversation.session.version.is_stateless();
        match message {
            Message::Response(response) if !conversation.questions.is_empty() => conversation.early = Some(response),
            Message::Response(response) if is_stateless => return response.outcome.map_err(Failure::from),
            Message::Response(response) => return to_stateless(response.outcome, call),
            Message::Notification(told)
                if told.method == method::CANCELLED && call.request.method == Method::Listen =>
            {
                return Err(conversation.session.peer.context.broken("ended the subscription"));
            }
            Message::Notification(told) if told.method == method::CANCELLED => {
                conversation.questions.retain(|question| Some(&question.id) != told.params.get("requestId"));
                // It has been seen to, and must not be taken for the withdrawal of a later question.
                conversation.exchange.withdrawals().notified().now_or_never();
                gathered_at.take_if(|_| conversation.questions.is_empty());
            }
            Message::Notification(notification) => {
                if let Some(notification) = for_client(notification, call) {
                    call.sink.notify(notification).await;
                }
            }
            Message::Request(question) => {
                if let Some(refusal) = refusal(&question, call, conversation.questions.len()) {
                    let error = RpcError::new(code::METHOD_NOT_FOUND, refusal.to_string());
                    Box::pin(conversation.session.peer.answer(question.id, Err(error))).await?;
                    // A session-era client would have said no as well, and the tool may cope.
                    if call.origin.session.is_none() && refusal.code() == code::MISSING_CAPABILITY {
                        return Err(refusal);
                    }
                } else {
                    // The result will be the answer to a later request.
                    call.sink.allow_bulk(false);
                    conversation.questions.push(question);
                    gathered_at.get_or_insert_with(|| Instant::now() + GATHER);
                }
            }
        }
    }
}

fn refusal(question: &Request, call: &Call, open: usize) -> Option<Failure> {
    if open >= MAX_OPEN {
        return Some(Failure::invalid(format!("A call may have at most {MAX_OPEN} questions open")));
    }
    if call.sink.bulk_bytes() > 0 {
        return Some(Failure::invalid("A client cannot be asked once the result has begun"));
    }
    if !call.request.method.takes_input() {
        return Some(Failure::invalid(format!("A client cannot be asked during {}", call.request.method.label())));
    }
    capabilities::missing_for(&call.request.capabilities(), &question.method, &question.params)
        .map(Failure::missing_capability)
}

fn ask(conversation: Conversation, call: &Call, parking: &Parking) -> Reply {
    let entry = |question: &Request| {
        let mut params = question.params.clone();
        params.put("_meta", (!question.meta.is_empty()).then(|| question.meta.clone().into()));
        (key_of(question), input_request(&question.method, params, call))
    };
    let questions: Object = conversation.questions.iter().map(entry).collect();
    Ok(input_required(questions).with("requestState", &*parking.park(conversation, call)?))
}

fn input_request(method: &Method, mut params: Object, call: &Call) -> Json {
    if call.origin.session.is_none() {
        params.remove("elicitationId");
    }
    Object::new().with("method", method.as_str()).with("params", params).into()
}

fn input_required(questions: Object) -> Object {
    Object::new().with("resultType", meta::INPUT_REQUIRED).with("inputRequests", questions)
}

fn for_client(mut notification: Notification, call: &Call) -> Option<Notification> {
    let (request, is_session_era) = (&call.request, call.origin.session.is_some());
    let is_wanted = match &*notification.method {
        method::PROGRESS => {
            notification.params.set(meta::PROGRESS_TOKEN, request.meta.get(meta::PROGRESS_TOKEN)?.clone());
            true
        }
        method::LOG => request.log_level().map_or(is_session_era, |level| level.admits(&notification)),
        method::ELICITATION_COMPLETE => is_session_era,
        _ => true,
    };
    is_wanted.then_some(notification)
}

fn to_stateless(outcome: Result<Object, RpcError>, call: &Call) -> Reply {
    let method = &call.request.method;
    match outcome {
        Ok(result) if method.is_cacheable() => {
            Ok(result.with("resultType", meta::COMPLETE).with("ttlMs", Json::ZERO).with("cacheScope", meta::PRIVATE))
        }
        Ok(result) => Ok(result.with("resultType", meta::COMPLETE)),
        Err(error) if error.code == code::RESOURCE_NOT_FOUND => {
            Err(RpcError { code: code::INVALID_PARAMS, ..error }.into())
        }
        Err(error) if error.code == code::URL_ELICITATION_REQUIRED => url_questions(error, call),
        // To a stateless client these codes are the spec's, and some say that the call did not run.
        Err(error) if code::RESERVED.contains(&error.code) && call.origin.session.is_none() => {
            Err(RpcError { code: code::INTERNAL, message: format!("{} (code {})", error.message, error.code), ..error }
                .into())
        }
        Err(error) => Err(error.into()),
    }
}

fn url_questions(error: RpcError, call: &Call) -> Reply {
    let listed = error.data.as_ref().and_then(|data| data.at(&["elicitations"]));
    // They become the members of one object.
    let listed =
        listed.filter(|list| list.count() <= Some(MAX_MEMBERS)).and_then(|list| list.array()).unwrap_or_default();
    let all: Vec<Object> = listed.iter().filter_map(Json::object).map(|params| params.with("mode", "url")).collect();
    let Some(first) = all.first().filter(|_| call.request.method.takes_input()) else {
        return Err(RpcError::new(code::INTERNAL, error.message).into());
    };
    if let Some(missing) = capabilities::missing_for(&call.request.capabilities(), &Method::Elicit, first) {
        return Err(if call.origin.session.is_some() { error.into() } else { Failure::missing_capability(missing) });
    }
    let entry = |(index, params)| (format!("{URL_KEY}{index}").into(), input_request(&Method::Elicit, params, call));
    Ok(input_required(all.into_iter().enumerate().map(entry).collect()))
}
