//! Session-era Streamable HTTP.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, header};
use tokio::sync::oneshot;

use super::{Peer, Wire};
use crate::call::{Body, Failure, Kind, Sink};
use crate::protocol::{Json, Message, Response, Rope, Version, headers};
use crate::upstream::Backoff;
use crate::upstream::http::{Download, Http, Item, Reader};

/// Some servers send a stream's headers only with its first event.
const STREAM_WAIT: Duration = Duration::from_millis(500);
const DELETE_WAIT: Duration = Duration::from_secs(2);
/// How many times in a row resuming a call's stream may fail.
const RESUME_ATTEMPTS: usize = 4;

pub struct Streamable {
    http: Arc<Http>,
    session: OnceLock<HeaderValue>,
    version: OnceLock<HeaderValue>,
}

pub fn connect(http: &Arc<Http>, make: impl FnOnce(Wire) -> Arc<Peer>) -> Arc<Peer> {
    let peer =
        make(Wire::Streamable(Streamable { http: http.clone(), session: OnceLock::new(), version: OnceLock::new() }));
    let ending = peer.clone();
    peer.context.services.cleanup.spawn(async move {
        ending.closed.cancelled().await;
        if let Some(wire) = wire(&ending).filter(|wire| wire.has_session()) {
            let parts = || Some((wire.with_session(ending.credential.load().headers.clone()), Body::default()));
            let _ = tokio::time::timeout(DELETE_WAIT, wire.http.send(http::Method::DELETE, None, parts)).await;
        }
    });
    peer
}

fn wire(peer: &Peer) -> Option<&Streamable> {
    if let Wire::Streamable(wire) = &peer.wire { Some(wire) } else { None }
}

impl Streamable {
    pub fn has_session(&self) -> bool {
        self.session.get().is_some()
    }

    pub fn set_version(&self, version: Version) {
        let _ = self.version.set(HeaderValue::from_static(version.as_str()));
    }

    fn with_session(&self, mut head: HeaderMap) -> HeaderMap {
        for (name, value) in [(&headers::SESSION, &self.session), (&headers::VERSION, &self.version)] {
            head.extend(value.get().map(|value| (name.clone(), value.clone())));
        }
        head
    }

    pub async fn post(
        &self,
        peer: &Peer,
        body: Rope,
        client: Option<&HeaderMap>,
    ) -> Result<http::Response<Download>, Failure> {
        let parts = || {
            let mut head = self.with_session(peer.credential.load().post_headers());
            client.into_iter().for_each(|client| headers::copy(client, &mut head, headers::is_trace_context));
            Some((head, body.clone().into()))
        };
        let response = self.http.send(http::Method::POST, None, parts).await?;
        // Copied, so that it does not keep a whole read buffer alive for as long as the session.
        if let Some(id) = response.headers().get(&headers::SESSION).filter(|_| self.version.get().is_none()) {
            let _ = HeaderValue::from_bytes(id.as_bytes()).map(|id| self.session.set(id));
        }
        Ok(response)
    }

    async fn get(&self, peer: &Peer, after: Option<&Bytes>) -> Result<Reader, Failure> {
        let parts = || {
            let mut head = self.with_session(peer.credential.load().headers.clone());
            head.insert(header::ACCEPT, HeaderValue::from_static(headers::EVENT_STREAM));
            head.extend(
                after.and_then(|id| HeaderValue::from_bytes(id).ok()).map(|id| (headers::LAST_EVENT_ID.clone(), id)),
            );
            Some((head, Body::default()))
        };
        let mut reader =
            Reader::new(self.http.send(http::Method::GET, None, parts).await?, peer.context.message_limit());
        reader.last_event_id = after.cloned();
        if reader.is_stream() { Ok(reader) } else { Err(peer.context.fail(Kind::Refused(405), "offers no stream")) }
    }
}

/// Posts a request and reads its stream up to the answer, resuming it where the server closes it early.
pub async fn request(
    peer: Arc<Peer>,
    id: u64,
    body: Rope,
    client: Option<Arc<HeaderMap>>,
    sink: Sink,
) -> Result<Option<Response>, Failure> {
    let Some(wire) = wire(&peer) else { return Ok(None) };
    let id_json = Json::of(&id);
    let response = wire.post(&peer, body, client.as_deref()).await?;
    let mut reader = Reader::new(response, peer.context.message_limit());
    loop {
        let cause = match reader.next_for(&sink).await {
            Ok(Some(Item::Message(Message::Response(response)))) if response.answers(&id_json) => {
                reader.finish();
                return Ok(Some(response));
            }
            Ok(Some(Item::Message(Message::Response(_)))) => {
                return Err(peer.context.broken("answered another request"));
            }
            Ok(Some(Item::Message(message))) => {
                Box::pin(peer.receive(message, Some(id))).await;
                // Lets the message go on before a long result can overtake it.
                tokio::task::yield_now().await;
                continue;
            }
            Ok(Some(Item::Endpoint(_))) => return Err(peer.context.fail(Kind::Refused(405), "speaks HTTP+SSE")),
            Ok(None) => "ended its reply without an answer".into(),
            Err(cause) => cause,
        };
        // Whatever stops the resumption, the request was sent and must not be sent again.
        reader = Box::pin(resume(&peer, wire, reader)).await.ok_or_else(|| peer.context.broken(cause))?;
    }
}

async fn resume(peer: &Peer, wire: &Streamable, ended: Reader) -> Option<Reader> {
    let after = ended.last_event_id.as_ref().filter(|_| ended.is_resumable)?;
    let mut backoff = Backoff::up_to(Duration::from_secs(2));
    for _ in 0..RESUME_ATTEMPTS {
        tokio::time::sleep(delay(&ended).unwrap_or_else(|| backoff.step())).await;
        match wire.get(peer, Some(after)).await {
            Ok(reader) => return Some(reader.resuming(&ended)),
            Err(failure) if matches!(failure.kind, Kind::Unreachable | Kind::Broken | Kind::Refused(409)) => {}
            Err(_) => break,
        }
    }
    None
}

/// The wait that the server asked for, within reason.
fn delay(reader: &Reader) -> Option<Duration> {
    reader.retry_ms.map(|ms| Duration::from_millis(ms.clamp(20, 3_600_000)))
}

/// Holds the `GET` stream, which carries pings, changes, and questions that name no call.
pub async fn open_standing_stream(peer: &Arc<Peer>) {
    let (opened, has_opened) = oneshot::channel::<()>();
    let peer = peer.clone();
    tokio::spawn(peer.closed.clone().run_until_cancelled_owned(async move { stand(&peer, Some(opened)).await }));
    let _ = tokio::time::timeout(STREAM_WAIT, has_opened).await;
}

async fn stand(peer: &Arc<Peer>, mut opened: Option<oneshot::Sender<()>>) -> Option<()> {
    let wire = wire(peer)?;
    let (mut backoff, mut after) = (Backoff::up_to(Duration::from_secs(30)), None);
    loop {
        let resumed = after.take();
        let attempt = wire.get(peer, resumed.as_ref()).await;
        let is_first = opened.take().is_some();
        let wait = match attempt {
            Ok(mut reader) => {
                let since = tokio::time::Instant::now();
                while let Ok(Some(Item::Message(message))) = reader.next().await {
                    peer.receive(message, None).await;
                }
                if since.elapsed() > Duration::from_secs(1) {
                    backoff.reset();
                }
                after = reader.last_event_id.take().filter(|_| reader.is_resumable);
                delay(&reader)
            }
            // It may only have forgotten the event.
            Err(_) if resumed.is_some() => None,
            // A server without the stream should say 405, but those that only route POST say 404 or 400.
            Err(failure) if !is_first && peer.was_forgotten(&failure).await => {
                peer.closed.cancel();
                return None;
            }
            Err(failure) if matches!(failure.kind, Kind::Malformed | Kind::Refused(400 | 404..=406)) => return None,
            Err(_) => None,
        };
        tokio::time::sleep(wait.unwrap_or_else(|| backoff.step())).await;
    }
}
