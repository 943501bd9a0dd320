//! `GET`, which opens a session's notification stream, and `DELETE`, which ends the session.

use std::sync::Arc;

use http::StatusCode;
use tokio_util::sync::CancellationToken;

use super::Client;
use super::state::{Session, Standing};
use crate::call::{Failure, Sink, random_id};
use crate::fleet::SessionEvent;
use crate::front::endpoint::Visit;
use crate::front::notifications::Stream;
use crate::front::reply::{self, Answer, Served, refuse};
use crate::front::stateless::check_version;
use crate::front::work::Work;
use crate::observe::{Era, Record};
use crate::protocol::{ListKind, Object, headers};
use crate::route::Topic;

pub async fn get_or_delete(visit: Visit, method: http::Method, mut record: Record) -> Served {
    let has_session = record.era == Era::Session && visit.origin.headers.contains_key(&headers::SESSION);
    record.method = match method {
        _ if let Err(failure) = check_version(&visit.origin.headers) => return refuse(failure, None, record),
        http::Method::GET if has_session => "GET",
        http::Method::DELETE if has_session => "DELETE",
        _ => {
            return refuse(
                Failure::http(405, "Send MCP messages with POST. GET and DELETE need an Mcp-Session-Id"),
                None,
                record,
            );
        }
    };
    let client = match Client::new(visit, &mut record).await {
        Ok(client) => client,
        Err(failure) => return refuse(failure, None, record),
    };
    if method == http::Method::DELETE {
        client.publish(SessionEvent::Ended).await;
        record.conclude(&Ok(Object::new()));
        return Served::Response(reply::empty(StatusCode::OK));
    }
    match record.become_stream(client.visit.scope.router.config.caps.streams, &client.visit.origin.caller) {
        Ok(()) => open(client, record).await,
        Err(failure) => refuse(failure, None, record),
    }
}

/// Takes the stream out of its session when the client goes.
struct Registration(Arc<Session>, u64);

impl Drop for Registration {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.standing.take_if(|standing| standing.number == self.1);
        state.last_used = std::time::Instant::now();
    }
}

async fn open(client: Client, record: Record) -> Served {
    let number = random_id() as u64;
    // Each message goes out on one stream only, and an older one is most often dead.
    client.publish(SessionEvent::StreamOpened(number)).await;
    let mut tags = Object::new();
    client.opened.stamp(&mut tags, None);
    let (mut stream, (sink, reader)) = (Stream::new(client.visit, tags, ListKind::ALL.into()), Sink::channel());
    let standing = Standing {
        number,
        sink,
        mailbox: stream.listener.mailbox(),
        subscriptions_changed: Arc::default(),
        replaced: CancellationToken::new(),
    };
    client.session.0.lock().standing.replace(standing.clone()).into_iter().for_each(|older| older.replaced.cancel());
    let registration = Registration(client.session, number);
    let work = async move {
        let wanted = || registration.0.0.lock().subscriptions.keys().cloned().map(Topic::Resource).collect();
        standing
            .replaced
            .run_until_cancelled(stream.run(&standing.sink, None, wanted, &standing.subscriptions_changed))
            .await;
        drop((record, registration));
        Answer::default()
    };
    Work::new(work, reader, false).stream()
}
