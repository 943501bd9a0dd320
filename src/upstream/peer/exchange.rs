//! One request on a [`Peer`], from sending it to its answer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::BoxFuture;
use tokio::sync::{Notify, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::{INBOX, Peer, Wire, streamable};
use crate::call::{Call, Failure, Kind, Reply};
use crate::protocol::{
    Json, Message, Method, Notification, Object, Request, Response, RpcError, code, headers, meta, method,
};

/// Sends the request. Where the answer comes on the request's own stream, it also reads that.
type Driver = BoxFuture<'static, Result<Option<Response>, Failure>>;

/// Dropping it before the answer tells the server to stop.
pub struct Exchange {
    pub peer: Arc<Peer>,
    id: u64,
    inbox: mpsc::Receiver<Message>,
    driver: Option<Driver>,
    is_detached: bool,
    /// How the driver ended, held back until earlier messages have been read.
    ending: Option<Result<Response, Failure>>,
    needs_cancelling: bool,
}

impl Peer {
    /// Gives the request an id and a progress token that are unique on this peer.
    pub fn start(self: &Arc<Self>, mut request: Request, call: Option<&Call>) -> Result<Exchange, Failure> {
        let origin = call.map(|call| &call.origin);
        let id = self.next_id.fetch_add(1, Relaxed);
        request.id = Json::of(&id);
        if request.meta.has(meta::PROGRESS_TOKEN) {
            request.meta.set(meta::PROGRESS_TOKEN, request.id.clone());
        }
        let (sender, inbox) = mpsc::channel(INBOX);
        if let Some(question) = self.held.lock().take_if(|_| request.method.takes_input()) {
            let _ = sender.try_send(Message::Request(question));
        }
        {
            let mut waiting = self.waiting.lock();
            if self.cause.get().is_some() {
                return Err(self.failure(Kind::Unreachable));
            }
            waiting.add(id, sender, origin.filter(|_| request.method.takes_input()));
        }
        let needs_cancelling = request.method != Method::Initialize;
        let (peer, client) = (self.clone(), origin.map(|origin| origin.headers.clone()));
        let driver: Driver = match self.wire {
            Wire::Streamable(_) => {
                let sink = call.map(|call| call.sink.clone()).unwrap_or_default();
                Box::pin(streamable::request(peer, id, request.encode(), client, sink))
            }
            _ => {
                // These wires have no headers for each request.
                for (key, name) in
                    [(meta::TRACEPARENT, &headers::TRACEPARENT), (meta::TRACESTATE, &headers::TRACESTATE)]
                {
                    let sent = client.as_ref().and_then(|sent| sent.get(name)?.to_str().ok());
                    request.meta.put(key, request.meta.get(key).cloned().or(sent.map(Json::from)));
                }
                Box::pin(async move { peer.send(&Message::Request(request)).await.map(|()| None) })
            }
        };
        Ok(Exchange {
            peer: self.clone(),
            id,
            inbox,
            driver: Some(driver),
            is_detached: false,
            ending: None,
            needs_cancelling,
        })
    }

    /// A request of the gateway's own, during which nobody can be asked anything.
    pub async fn ask(self: &Arc<Self>, request: Request) -> Reply {
        let mut exchange = self.start(request, None)?;
        loop {
            match exchange.next().await? {
                Message::Response(response) => return response.outcome.map_err(Failure::from),
                Message::Request(question) => {
                    self.answer(question.id, Err(RpcError::new(code::INTERNAL, "No client is here to answer"))).await?;
                }
                Message::Notification(_) => {}
            }
        }
    }
}

impl Exchange {
    /// The next message for this request. The last is its response. Safe to cancel.
    pub async fn next(&mut self) -> Result<Message, Failure> {
        let next = loop {
            if let Ok(waiting) = self.inbox.try_recv() {
                break Ok(waiting);
            }
            if let Some(ending) = self.ending.take() {
                break ending.map(Message::Response);
            }
            let message = match &mut self.driver {
                None => self.inbox.recv().await,
                Some(driver) => tokio::select! {
                    biased;
                    ending = driver => {
                        (self.driver, self.ending) = (None, ending.transpose());
                        continue;
                    }
                    message = self.inbox.recv() => message,
                },
            };
            break message.ok_or_else(|| self.peer.failure(Kind::Broken));
        };
        self.needs_cancelling &= match &next {
            Ok(message) => !matches!(message, Message::Response(_)),
            Err(failure) => failure.kind == Kind::Broken,
        };
        next
    }

    pub fn withdrawals(&self) -> Arc<Notify> {
        self.peer.waiting.lock().withdrawals(self.id)
    }

    /// Keeps the request's stream read, and its pings answered, while nobody calls [`Self::next`].
    pub fn detach(&mut self) {
        if let Some(driver) = self.driver.take_if(|_| !std::mem::replace(&mut self.is_detached, true)) {
            let task = AbortOnDropHandle::new(tokio::spawn(driver));
            self.driver = Some(Box::pin(async { task.await.unwrap_or_else(|_| Err(Failure::cancelled())) }));
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.peer.waiting.lock().remove(self.id, !self.needs_cancelling);
        if self.needs_cancelling && !self.peer.closed.is_cancelled() {
            let params =
                Object::new().with("requestId", Json::of(&self.id)).with("reason", "The client stopped waiting");
            self.peer.send_in_background(Message::Notification(Notification::new(method::CANCELLED, params)));
        }
    }
}
