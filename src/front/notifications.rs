//! Long-lived notification streams: `subscriptions/listen`, and what the `GET` stream shares with it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::{Notify, watch};

use super::Front;
use super::connection::Connection;
use super::endpoint::Visit;
use super::reply::{Answer, Served, refuse};
use super::work::Work;
use crate::call::{Failure, Origin, Sink};
use crate::observe::Record;
use crate::protocol::{Json, ListKind, Notification, Object, Request, capabilities, headers, meta, method};
use crate::route::{Listener, Topic};

/// How soon a subscription that failed is tried again.
const RESUBSCRIBE_AFTER: Duration = Duration::from_secs(3);
const MAX_KEPT: usize = 64 * 1024;

pub struct Stream {
    front: Arc<Front>,
    connection: Arc<Connection>,
    reloads: watch::Receiver<()>,
    pub listener: Listener,
}

impl Stream {
    pub fn new(visit: Visit, meta: Object, lists: Vec<ListKind>) -> Self {
        let Visit { front, connection, scope, origin, .. } = visit;
        // Copied, because the originals keep the connection's whole first read buffer alive.
        let headers = headers::map_of(origin.headers.iter().map(|(name, value)| (name.as_str(), value))).into();
        let origin = Origin { headers, ..origin };
        let mut reloads = front.reloads.subscribe();
        if !Arc::ptr_eq(&scope.router, &front.router()) {
            reloads.mark_changed();
        }
        Self { listener: Listener::new(scope, origin, meta, lists), front, connection, reloads }
    }

    /// Sends notifications until the gateway closes, the caller's credentials end, or the client falls behind.
    ///
    /// `wanted` is asked for the topics again whenever `changed` is notified.
    pub async fn run(
        &mut self,
        sink: &Sink,
        subscription: Option<&Json>,
        wanted: impl Fn() -> Vec<Topic>,
        changed: &Notify,
    ) {
        let expires = self.listener.origin().caller.expires;
        let lifetime =
            expires.map_or(Duration::MAX, |expires| expires.duration_since(SystemTime::now()).unwrap_or_default());
        let closing = self.front.closing.clone();
        let relay = async {
            loop {
                let is_whole = Box::pin(self.listener.reconcile(&wanted())).await;
                let mut retry = std::pin::pin!(tokio::time::sleep(RESUBSCRIBE_AFTER));
                loop {
                    tokio::select! {
                        biased;
                        _ = self.reloads.changed() => break Box::pin(self.sign_in_again()).await?,
                        () = changed.notified() => break,
                        () = &mut retry, if !is_whole => break,
                        next = self.listener.next() => sink.notify(next?.for_subscription(subscription)).await.then_some(())?,
                    }
                }
            }
        };
        let _: Option<Result<Option<()>, _>> = closing.run_until_cancelled(tokio::time::timeout(lifetime, relay)).await;
    }

    /// A reload may have withdrawn the caller's key or its rights.
    async fn sign_in_again(&mut self) -> Option<()> {
        let (router, origin) = (self.front.router(), self.listener.origin());
        let identity = router.access.authenticate(&origin.headers, &self.connection.peer).await.ok();
        let identity = identity.filter(|identity| identity.caller.id == origin.caller.id)?;
        let scope = router.scope(self.listener.scope().view_name(), identity)?;
        self.listener.rescope(scope).await;
        Some(())
    }
}

pub async fn listen(visit: Visit, request: Request, mut record: Record) -> Served {
    let cap = visit.scope.router.config.caps.streams;
    let (filter, mut topics) =
        match read_filter(&request).and_then(|read| record.become_stream(cap, &visit.origin.caller).map(|()| read)) {
            Ok(read) => read,
            Err(failure) => return refuse(failure, Some(request.id), record),
        };
    let lists: Vec<_> = ListKind::ALL.into_iter().filter(|kind| filter.is_true(kind.filter())).collect();
    let mut honoured = lists.iter().fold(Object::new(), |honoured, kind| honoured.with(kind.filter(), Json::TRUE));
    // Copied, so that the stream does not keep the whole body alive.
    let mut kept = request.meta.detached();
    kept.retain(|key, _| meta::PER_REQUEST.contains(&&**key));
    let mut stream = Stream::new(visit, kept, lists);
    let (id, (sink, reader)) = (request.id.detached(), Sink::channel());
    let work = async move {
        Box::pin(stream.listener.reconcile(&topics)).await;
        topics.retain(|topic| stream.listener.is_subscribed(topic));
        for same_kind in topics.chunk_by(|one, other| one.member() == other.member()) {
            honoured.set(same_kind[0].member(), Json::of(&same_kind.iter().map(Topic::text).collect::<Vec<_>>()));
        }
        let acknowledged = Notification::new(method::ACKNOWLEDGED, Object::new().with("notifications", honoured));
        sink.notify(acknowledged.for_subscription(Some(&id))).await;
        stream.run(&sink, Some(&id), || topics.clone(), &Notify::new()).await;
        // No closing result: that would tell the client not to come back, and it should.
        drop(record);
        Answer::default()
    };
    Work::new(work, reader, false).stream()
}

fn read_filter(request: &Request) -> Result<(Object, Vec<Topic>), Failure> {
    let filter =
        request.params.object("notifications").ok_or_else(|| Failure::invalid("`notifications` is missing"))?;
    if request.id.text().len() + request.meta.iter().map(|(_, value)| value.text().len()).sum::<usize>() > MAX_KEPT {
        return Err(Failure::invalid(format!(
            "The id and `_meta` of a subscription may take at most {MAX_KEPT} bytes"
        )));
    }
    let mut topics = Vec::new();
    for topic in [Topic::Resource, Topic::Task] {
        let (member, most) = (topic(String::new()).member(), Listener::MAX_SUBSCRIPTIONS);
        let Some(listed) = filter.get(member) else { continue };
        let names = listed
            .count()
            .filter(|count| topics.len() + count <= most)
            .and_then(|_| listed.decode::<BTreeSet<String>>());
        let invalid = || Failure::invalid(format!("`{member}` must be a list of strings, at most {most} in all"));
        topics.extend(names.ok_or_else(invalid)?.into_iter().map(topic));
    }
    let follows_tasks = topics.iter().any(|topic| matches!(topic, Topic::Task(_)));
    if follows_tasks && !capabilities::has_extension(&request.capabilities(), capabilities::TASKS) {
        return Err(Failure::missing_capability(capabilities::NEEDS_TASKS));
    }
    Ok((filter, topics))
}
