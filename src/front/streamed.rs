//! A stateless client's `tools/call`, served by its headers alone.

use http::StatusCode;

use super::head::Head;
use super::refusal;
use super::reply::{self, Answer, Served};
use crate::call::{Body, Failure, Kind, Origin, Upload};
use crate::observe::Record;
use crate::protocol::{Method, Version, headers};
use crate::route::{Scope, Streamed};

/// `None` means that the body must be read.
pub async fn serve(
    scope: &Scope,
    origin: &Origin,
    head: &Head<'_>,
    upload: &Upload,
    record: &mut Record,
) -> Option<Result<Streamed, Box<Answer>>> {
    let is_call =
        head.method? == Method::CallTool.label() && head.version? == Version::STATELESS.as_str() && !head.has_repeats;
    // The upstream chooses between JSON and a stream, so the client must take both.
    let is_fit = is_call && origin.mirrors_params && head.accept.json && head.accept.events;
    let name = headers::decode(head.name.filter(|_| is_fit)?)?;
    record.describe(&Method::CallTool, || Some((*name).into()));
    let traced = record.trace(origin, None);
    let streamed = scope.stream(&name, traced.as_ref().unwrap_or(origin), upload, record).await;
    record.request_bytes = upload.received();
    match streamed {
        Ok(streamed) => streamed.map(Ok),
        Err(failure) => Some(Err(Box::new(Box::pin(failed(failure, upload, record)).await))),
    }
}

async fn failed(failure: Failure, upload: &Upload, record: &mut Record) -> Answer {
    record.outcome = (&failure).into();
    record.wait();
    let id = upload.id().await;
    let mut answer = Answer::new(id.clone(), Err(failure), record);
    // With no id to match it to, an error under 200 would leave the client waiting.
    if let Some(failure) =
        answer.failure.as_mut().filter(|failure| id.is_none() && refusal::status(failure) == StatusCode::OK)
    {
        failure.kind = Kind::Http(if failure.kind == Kind::Timeout { 504 } else { 502 });
    }
    answer
}

pub fn respond(outcome: Result<Streamed, Box<Answer>>, record: Record) -> Served {
    match outcome {
        Ok(Streamed::Whole(body)) => Served::Response(reply::json(Body::Whole(body))),
        Ok(Streamed::Begun(rest)) if rest.is_events() => Served::Response(reply::events(rest.into_body(record))),
        Ok(Streamed::Begun(rest)) => Served::Response(reply::json(rest.into_body(record))),
        Err(answer) => Served::Answer(*answer),
    }
}
