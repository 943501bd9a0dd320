//! JSON-RPC messages out of a response body, as JSON or as server-sent events.

use bytes::Bytes;

use super::Download;
use super::passed::Passed;
use crate::call::{Outgoing, Sink};
use crate::protocol::bulk::{Bulk, LONG};
use crate::protocol::envelope::{Malformed, Payload};
use crate::protocol::meta::ResultType;
use crate::protocol::sse::{Decoder, Fields, Kind, Step};
use crate::protocol::{Message, Pieces, Response, headers};

enum Framing {
    Events(Box<Decoder>),
    /// One JSON document, unless its first line turns out to be a whole message.
    Undecided,
    Document,
    Lines,
}

pub struct Reader {
    body: Download,
    framing: Framing,
    limit: usize,
    /// Received and not yet looked at.
    unread: Bytes,
    message: Pieces,
    /// The members of a batch that have yet to be returned.
    batch: std::vec::IntoIter<Result<Message, Malformed>>,
    bulk: Option<Box<Bulk>>,
    passed: Option<Box<Passed>>,
    pub last_event_id: Option<Bytes>,
    pub retry_ms: Option<u64>,
    /// False after a message that could not be read: resuming would skip it, or meet it again.
    pub is_resumable: bool,
}

pub enum Item {
    Message(Message),
    /// Where the 2024-11-05 transport wants messages posted.
    Endpoint(Bytes),
}

impl Reader {
    pub fn new(response: http::Response<Download>, limit: usize) -> Self {
        let is_stream = headers::has_media_type(response.headers(), headers::EVENT_STREAM);
        Self {
            body: response.into_body(),
            framing: if is_stream { Framing::Events(Box::default()) } else { Framing::Undecided },
            limit,
            unread: Bytes::new(),
            message: Pieces::default(),
            batch: Default::default(),
            bulk: None,
            passed: None,
            last_event_id: None,
            retry_ms: None,
            is_resumable: true,
        }
    }

    /// Goes on where `ended` broke off, on a stream that replays from its last whole event.
    pub fn resuming(self, ended: &Self) -> Self {
        let passed = ended.passed.as_ref().map(|passed| passed.before_replay().into());
        Self { passed, retry_ms: ended.retry_ms, ..self }
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.framing, Framing::Events(_))
    }

    /// An error continues the sentence "Upstream `name` …".
    pub async fn next(&mut self) -> Result<Option<Item>, String> {
        self.next_for(&Sink::default()).await
    }

    /// The same, but the long members of a result go to `sink` as they come, if it takes them.
    pub async fn next_for(&mut self, sink: &Sink) -> Result<Option<Item>, String> {
        let item = self.read(sink).await?;
        match item {
            Some(Item::Message(Message::Response(_))) if self.is_catching_up() => Err(self.replayed_otherwise()),
            item => Ok(item),
        }
    }

    fn is_catching_up(&self) -> bool {
        self.passed.as_ref().is_some_and(|passed| passed.is_catching_up())
    }

    fn replayed_otherwise(&mut self) -> String {
        self.is_resumable = false;
        "broke off in a long result, and then sent another".into()
    }

    async fn read(&mut self, sink: &Sink) -> Result<Option<Item>, String> {
        loop {
            if let Some(member) = self.batch.next() {
                return member
                    .map(|message| Some(Item::Message(message)))
                    .map_err(|malformed| self.invalid(&malformed));
            }
            let Some(fields) = self.gather(sink).await? else { return Ok(None) };
            let text = self.message.take();
            self.last_event_id = fields.id.or(self.last_event_id.take());
            self.retry_ms = fields.retry_ms.or(self.retry_ms);
            if self.bulk.take().is_some_and(|bulk| bulk.has_begun()) {
                self.is_resumable = false;
                return rest_of_result(text).map(Some);
            }
            match fields.kind {
                Kind::Endpoint => return Ok(Some(Item::Endpoint(text))),
                Kind::Message if !text.trim_ascii().is_empty() => {}
                _ => continue,
            }
            let (payload, is_undecided) = (Payload::parse(text.clone()), matches!(self.framing, Framing::Undecided));
            if is_undecided {
                self.framing = if payload.is_ok() { Framing::Lines } else { Framing::Document };
            }
            match payload {
                Ok(Payload::One(message)) => return Ok(Some(Item::Message(message))),
                Ok(Payload::Batch(members)) => self.batch = members.into_iter(),
                Err(_) if is_undecided => self.message.push(text),
                Err(malformed) => return Err(self.invalid(&malformed)),
            }
        }
    }

    fn invalid(&mut self, malformed: &Malformed) -> String {
        self.is_resumable = false;
        format!("sent an invalid message: {}", malformed.error.message)
    }

    /// Reads up to the end of the next event, line or document.
    async fn gather(&mut self, sink: &Sink) -> Result<Option<Fields>, String> {
        loop {
            let (piece, ends_line) = match &mut self.framing {
                Framing::Events(decoder) => match decoder.next(&mut self.unread) {
                    Some(Step::End(fields)) => return Ok(Some(fields)),
                    Some(Step::Data(data)) => (data, false),
                    None => (Bytes::new(), false),
                },
                Framing::Undecided | Framing::Lines if let Some(at) = memchr::memchr(b'\n', &self.unread) => {
                    (self.unread.split_to(at + 1), true)
                }
                _ => (std::mem::take(&mut self.unread), false),
            };
            let length = self.message.len() + piece.len();
            if length > self.limit {
                self.is_resumable = false;
                return Err(format!("sent a message larger than {} bytes (`caps.response_bytes`)", self.limit));
            }
            self.message.push(piece);
            if length > LONG || self.bulk.is_some() {
                Box::pin(self.pass_bulk(sink)).await?;
            }
            // An event that the stream ends in the middle of does not count.
            let is_over = self.unread.is_empty() && self.body.is_finished();
            if is_over || (ends_line && self.bulk.as_ref().is_none_or(|bulk| bulk.has_seen_the_end())) {
                return Ok((length > 0 && !self.is_stream()).then(Fields::default));
            }
            if self.unread.is_empty() {
                self.unread = self.body.chunk().await?.unwrap_or_default();
            }
        }
    }

    async fn pass_bulk(&mut self, sink: &Sink) -> Result<(), String> {
        let has_begun = self.is_catching_up() || self.bulk.as_ref().is_some_and(|bulk| bulk.has_begun());
        if !has_begun && !sink.takes_bulk() {
            self.bulk = None;
            return Ok(());
        }
        for mut bytes in self.bulk.get_or_insert_with(|| Box::new(Bulk::new(LONG))).extract(self.message.joined()) {
            // Without an event's id, nothing can be replayed.
            if self.last_event_id.is_some() {
                bytes = self.passed.get_or_insert_default().fresh(bytes).ok_or_else(|| self.replayed_otherwise())?;
            }
            if !bytes.is_empty() {
                sink.pass(Outgoing::Bulk(bytes)).await;
            }
        }
        Ok(())
    }

    pub fn finish(self) {
        self.body.finish();
    }
}

/// Once part of a result has gone to the client, the message can be nothing else.
fn rest_of_result(text: Bytes) -> Result<Item, String> {
    match Message::parse(text) {
        Ok(Message::Response(Response { id, outcome: Ok(result) }))
            if ResultType::of(&result) == ResultType::Complete =>
        {
            Ok(Item::Message(Message::Response(Response { id, outcome: Ok(result) })))
        }
        _ => Err("began a long result and did not complete it".into()),
    }
}
