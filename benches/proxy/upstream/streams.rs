//! Answers that are more than one message: progress, a session-era question, and the HTTP+SSE transport.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::message::Message;
use super::reply::{self, EVENTS, Reply};
use super::server::{Answer, QUESTION};
use crate::tools::PROGRESS_STEPS;

/// The streams that wait for a later request, by number.
static WAITING: LazyLock<Mutex<HashMap<u64, mpsc::UnboundedSender<String>>>> = LazyLock::new(Mutex::default);
static NEXT: AtomicU64 = AtomicU64::new(0);

fn wait() -> (u64, impl Stream<Item = String>) {
    let (number, (sender, mut messages)) = (NEXT.fetch_add(1, Relaxed), mpsc::unbounded_channel());
    WAITING.lock().insert(number, sender);
    (number, stream::poll_fn(move |context| messages.poll_recv(context)))
}

fn events(messages: impl Stream<Item = String>) -> impl Stream<Item = bytes::Bytes> {
    messages.map(|message| reply::event(&message).into())
}

fn accepted() -> Reply {
    reply::json(Answer { status: 202, body: String::new() })
}

pub fn with_progress(message: &Message, answer: Answer) -> Reply {
    let token = message.progress_token().to_owned();
    let step = move |step| {
        let params = format!(r#"{{"progressToken":{token},"progress":{step},"total":{PROGRESS_STEPS}}}"#);
        format!(r#"{{"method":"notifications/progress","params":{params},"jsonrpc":"2.0"}}"#)
    };
    reply::streamed(EVENTS, events(stream::iter((1..=PROGRESS_STEPS).map(step).chain([answer.body]))))
}

/// Runs `answer` once the question has been answered.
pub fn ask(answer: impl Fn() -> Answer + Send + 'static) -> Reply {
    let (number, answers) = wait();
    let question = format!(r#"{{{QUESTION},"jsonrpc":"2.0","id":{number}}}"#);
    reply::streamed(EVENTS, events(stream::iter([question]).chain(answers.map(move |_| answer().body))))
}

pub fn take_answer(message: &Message) -> Reply {
    let asker = message.id().and_then(|id| WAITING.lock().remove(&id.parse().ok()?));
    let _ = asker.map(|asker| asker.send(String::new()));
    accepted()
}

pub fn open_legacy(service: usize) -> Reply {
    let (number, messages) = wait();
    let endpoint = format!("event: endpoint\ndata: /posted/{service}?{number}\n\n");
    reply::streamed(EVENTS, stream::iter([endpoint.into()]).chain(events(messages)))
}

pub fn answer_on_legacy(number: &str, answer: Answer) -> Reply {
    if let (Ok(number), false) = (number.parse(), answer.body.is_empty()) {
        let _ = WAITING.lock().get(&number).map(|stream| stream.send(answer.body));
    }
    accepted()
}
