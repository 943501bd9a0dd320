//! Answers, and the HTTP responses that carry them.

use http::header::{self, HeaderName, HeaderValue};
use http::{Response, StatusCode};

use super::head::Accept;
use crate::call::{Body, Failure, Reply, Sink};
use crate::observe::Record;
use crate::protocol::{self, Json, Rope, bulk, headers, sse};

pub fn empty(status: StatusCode) -> Response<Body> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub fn json(body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert(header::CONTENT_TYPE, const { HeaderValue::from_static(headers::JSON) });
    response
}

pub fn events(body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    let out = response.headers_mut();
    out.insert(header::CONTENT_TYPE, const { HeaderValue::from_static(headers::EVENT_STREAM) });
    out.insert(header::CACHE_CONTROL, const { HeaderValue::from_static("no-cache, no-transform") });
    out.insert(HeaderName::from_static("x-accel-buffering"), const { HeaderValue::from_static("no") });
    response
}

/// The last message of a request. An empty one, as after a cancellation, is not sent.
#[derive(Default)]
pub struct Answer {
    pub body: Rope,
    /// Decides the HTTP status, if that is still open.
    pub failure: Option<Failure>,
    /// The body is only the end of a result whose long members have gone before.
    pub is_ending: bool,
}

impl Answer {
    pub fn new(id: Option<Json>, reply: Reply, record: &mut Record) -> Self {
        record.conclude(&reply);
        let failure = reply.as_ref().err().cloned();
        let body = protocol::Response { id, outcome: reply.map_err(|failure| *failure.error) }.encode();
        record.response_bytes += body.len();
        Self { body, failure, is_ending: false }
    }

    /// For a request that may have sent part of its result to `sink`.
    pub fn after(sink: &Sink, id: Json, reply: Reply, record: &mut Record) -> Self {
        let passed = sink.bulk_bytes();
        record.response_bytes += passed;
        let (Ok(result), 1..) = (&reply, passed) else { return Self::new(Some(id), reply, record) };
        if !bulk::has_stand_in(result) {
            return Self::new(
                Some(id),
                Err(Failure::broken("The upstream began one result, and then sent another")),
                record,
            );
        }
        let body = bulk::ending(&id, result);
        record.conclude(&reply);
        record.response_bytes += body.len();
        Self { body, failure: None, is_ending: true }
    }

    pub fn write_event(self, out: &mut Rope) {
        if !self.body.is_empty() {
            sse::write_event(self.body, out);
        }
    }
}

/// What a request leads to.
pub enum Served {
    Answer(Answer),
    Response(Response<Body>),
}

pub fn refuse(failure: Failure, id: Option<Json>, mut record: Record) -> Served {
    Served::Answer(Answer::new(id, Err(failure), &mut record))
}

pub fn successful(answer: Answer, accept: Accept) -> Response<Body> {
    match (answer.body.is_empty(), accept) {
        (false, Accept { json: true, .. }) => json(answer.body.into()),
        (true, Accept { events: false, .. }) => empty(StatusCode::ACCEPTED),
        _ => {
            let mut out = Rope::new();
            answer.write_event(&mut out);
            events(out.into())
        }
    }
}
