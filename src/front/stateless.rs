//! Requests from clients that speak 2026-07-28, once their body has been read.

use http::{HeaderMap, StatusCode};

use super::endpoint::Visit;
use super::notifications;
use super::reply::{self, Answer, Served, refuse};
use super::work::Work;
use crate::call::{Call, Failure, Kind};
use crate::observe::Record;
use crate::protocol::envelope::Payload;
use crate::protocol::{Json, Message, Method, Object, Request, Version, code, headers, meta};

pub async fn serve(visit: Visit, payload: Payload, mut record: Record) -> Served {
    let mut request = match payload {
        Payload::One(Message::Request(request)) => request,
        Payload::One(Message::Notification(_)) if let Err(failure) = check_version(&visit.origin.headers) => {
            return refuse(failure, None, record);
        }
        // None is defined over HTTP, and closing the stream is what cancels.
        Payload::One(Message::Notification(_)) => {
            record.conclude(&Ok(Object::new()));
            return Served::Response(reply::empty(StatusCode::ACCEPTED));
        }
        _ => {
            let message = "In 2026-07-28 a body holds one request: no batch and no response";
            return refuse(Failure::new(Kind::Malformed, code::INVALID_REQUEST, message), None, record);
        }
    };
    if let Some(details) = &mut record.details {
        details.client = request.meta.get(meta::CLIENT_INFO).and_then(|info| info.at(&["name"])?.string());
    }
    if let Err(failure) = validate(&request, &visit.origin.headers) {
        return refuse(failure, Some(request.id), record);
    }
    if request.method == Method::Listen {
        return Box::pin(notifications::listen(visit, request, record)).await;
    }
    let (sink, reader) = visit.sink(true);
    let work = async move {
        let id = request.id.clone();
        let origin = record.trace(&visit.origin, Some(&mut request)).unwrap_or(visit.origin);
        let reply = visit.scope.dispatch(Call::new(origin, request, sink.clone()), &mut record).await;
        Answer::after(&sink, id, reply, &mut record)
    };
    Work::new(work, reader, false).serve().await
}

/// The refusals that the spec orders: `_meta`, then the mirrored headers, then the version.
pub fn validate(request: &Request, sent: &HeaderMap) -> Result<(), Failure> {
    let lacking =
        |key: &str| Failure::new(Kind::Malformed, code::INVALID_PARAMS, format!("`_meta` lacks a valid `{key}`"));
    let version = request.meta.string(meta::VERSION).ok_or_else(|| lacking(meta::VERSION))?;
    request
        .meta
        .get(meta::CAPABILITIES)
        .filter(|value| value.is_object())
        .ok_or_else(|| lacking(meta::CAPABILITIES))?;
    if request.meta.get(meta::LOG_LEVEL).is_some() && request.log_level().is_none() {
        return Err(lacking(meta::LOG_LEVEL));
    }

    let check = |name, expected: &str| headers::check(sent, name, |text| text == expected).map_err(Failure::mismatch);
    check(&headers::VERSION, &version)?;
    check(&headers::METHOD, request.method.as_str())?;
    if let Some(name) = request.name() {
        check(&headers::NAME, &name)?;
    }

    if version == Version::STATELESS.as_str() { Ok(()) } else { Err(unsupported(&version)) }
}

/// For a message that has no `_meta` to name its version.
pub fn check_version(sent: &HeaderMap) -> Result<(), Failure> {
    let unknown = sent.get(&headers::VERSION).filter(|version| Version::parse(version.as_bytes()).is_none());
    unknown.map_or(Ok(()), |version| Err(unsupported(&String::from_utf8_lossy(version.as_bytes()))))
}

fn unsupported(version: &str) -> Failure {
    let data = Object::new().with("supported", Json::of(&Version::ALL)).with("requested", version);
    Failure::new(Kind::Malformed, code::UNSUPPORTED_VERSION, "Unsupported protocol version").with_data(data)
}
