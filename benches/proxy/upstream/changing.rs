//! The varied services: stateless, with lists that change on demand and say so.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::message::Message;
use super::reply::{self, Reply};
use super::server::{Answer, Server};
use crate::request::{ACKNOWLEDGED, LIST_CHANGED, LISTEN};
use crate::varied;

/// Each with its revision.
static SERVERS: LazyLock<Vec<watch::Sender<(u64, Server)>>> =
    LazyLock::new(|| (0..varied::SERVICES).map(|index| watch::Sender::new(revised(index, 0))).collect());
static LISTS_SERVED: AtomicU64 = AtomicU64::new(0);

fn revised(index: usize, revision: u64) -> (u64, Server) {
    let tools = varied::definitions(index, revision);
    (revision, Server::offering(&varied::service(index), &tools, json!({ "tools": { "listChanged": true } })))
}

pub fn respond(index: usize, message: &Message, method: &str, name: &str) -> Reply {
    if method == LISTEN && message.method() == LISTEN {
        return listen(index, message.id().and_then(|id| id.parse().ok()).unwrap_or_default());
    }
    LISTS_SERVED.fetch_add((method == "tools/list").into(), Relaxed);
    reply::json(SERVERS[index].borrow().1.stateless(message, method, name))
}

/// Renames one tool. Answers with the new revision, and with how many lists all services have served.
pub fn change(index: usize) -> Reply {
    let revision = SERVERS[index].borrow().0 + 1;
    SERVERS[index].send_replace(revised(index, revision));
    let body = json!({ "revision": revision, "lists_served": LISTS_SERVED.load(Relaxed) });
    reply::json(Answer { status: 200, body: body.to_string() })
}

fn listen(index: usize, id: Value) -> Reply {
    let event = move |method: &str, mut params: Value| {
        params["_meta"] = json!({ "io.modelcontextprotocol/subscriptionId": id });
        reply::event(&json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string()).into()
    };
    let acknowledged = event(ACKNOWLEDGED, json!({ "notifications": { "toolsListChanged": true } }));
    let changes = stream::unfold(SERVERS[index].subscribe(), |mut server| async {
        server.changed().await.ok().map(|()| ((), server))
    });
    let changes = changes.map(move |()| event(LIST_CHANGED, json!({})));
    reply::streamed(reply::EVENTS, stream::iter([acknowledged]).chain(changes))
}
