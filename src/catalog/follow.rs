//! Listens for an upstream's list changes, and refetches when they come.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Source;
use super::lists::Lists;
use crate::call::{Call, Origin, Sink};
use crate::protocol::{Json, ListKind, Message, Method, Object, Request, capabilities, method};
use crate::upstream::Backoff;

/// The first fetch waits this long for the subscription, so that no change falls between the two.
const ACKNOWLEDGEMENT_WAIT: Duration = Duration::from_millis(300);

impl Source {
    /// Keeps the lists of `origin` current, for as long as it is polled.
    pub async fn follow(self: Arc<Self>, origin: Origin) {
        let (lists, mut changes) = (self.lists(&origin), self.upstream.changes());
        let _held = self.per_caller.as_ref().map(|per_caller| per_caller.hold(&lists));
        loop {
            let profile = self.upstream.profile_for(&origin).await;
            // The detection that was just waited for is not news.
            changes.mark_unchanged();
            let announced = ListKind::ALL.into_iter().filter(|kind| {
                profile.as_ref().is_ok_and(|profile| profile.offers(&[kind.capability(), "listChanged"]))
            });
            let filter = announced.fold(Object::new(), |filter, kind| filter.with(kind.filter(), Json::TRUE));
            if profile.is_err() && self.upstream.is_up() && self.upstream.profile().is_some() {
                changes.mark_changed();
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = self.keep_listening(&lists, &origin, filter.clone()), if !filter.is_empty() => {}
                () = self.keep_fetched(&lists, &origin, !filter.is_empty()) => {}
            }
            ListKind::ALL.into_iter().for_each(|kind| lists[kind].invalidate());
        }
    }

    /// Fetches what is stale once, and then what has failed, again and again.
    async fn keep_fetched(self: &Arc<Self>, lists: &Arc<Lists>, origin: &Origin, awaits_subscription: bool) {
        if awaits_subscription {
            tokio::time::sleep(ACKNOWLEDGEMENT_WAIT).await;
        }
        for kind in ListKind::ALL {
            if lists[kind].failure().is_some() {
                self.fetch(lists, kind, origin, false);
            }
            self.freshen(lists, kind, origin, Instant::now());
        }
        let mut backoff = Backoff::up_to(Duration::from_secs(30));
        loop {
            tokio::time::sleep(backoff.step()).await;
            for kind in ListKind::ALL.into_iter().filter(|&kind| lists[kind].failure().is_some()) {
                self.fetch(lists, kind, origin, true);
            }
        }
    }

    async fn keep_listening(self: &Arc<Self>, lists: &Arc<Lists>, origin: &Origin, filter: Object) {
        let request =
            Request::own(Method::Listen, Object::new().with("notifications", filter), capabilities::EVERYTHING);
        let mut backoff = Backoff::up_to(Duration::from_secs(60));
        loop {
            let (sink, messages) = Sink::channel();
            let call = Call::new(origin.clone(), request.clone(), sink);
            let react = |message| {
                let Message::Notification(heard) = message else { return None };
                // Anything may have changed while nobody was listening.
                for kind in ListKind::ALL
                    .into_iter()
                    .filter(|kind| heard.method == kind.changed() || heard.method == method::ACKNOWLEDGED)
                {
                    lists[kind].invalidate();
                    self.fetch(lists, kind, origin, false);
                }
                None
            };
            let _ = messages.forward(&Sink::default(), self.upstream.call(&call, None), react).await;
            backoff.wait().await;
        }
    }
}
