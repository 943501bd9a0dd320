//! One HTTP request: the checks that come before any MCP, and the choice of era.

use std::sync::Arc;

use http::header::{self, HeaderMap, HeaderValue};
use http::request::Parts;
use http::{Response, StatusCode};
use hyper::body::Incoming;

use super::connection::Connection;
use super::delivery::Delivery;
use super::head::{Accept, Head};
use super::metadata::Site;
use super::reply::{self, Answer, Served, refuse, successful};
use super::{Front, Generation, guard, refusal, session, stateless, streamed};
use crate::call::{Body, Failure, Origin, Resource, Unread, Upload};
use crate::observe::{Audit, Details, Era, Record, Slot};
use crate::protocol::envelope::Payload;
use crate::protocol::{Message, Method, Request, Version, headers, meta};
use crate::route::Scope;

/// A request from a known caller, before its body is read.
pub struct Visit {
    pub front: Arc<Front>,
    pub connection: Arc<Connection>,
    pub scope: Scope,
    pub origin: Origin,
    pub accept: Accept,
}

impl Front {
    pub(super) fn handle(
        self: Arc<Self>,
        connection: Arc<Connection>,
        request: http::Request<Incoming>,
    ) -> impl Future<Output = Response<Body>> {
        let (parts, body) = request.into_parts();
        let body = Unread::new(body, parts.version);
        self.respond(connection, parts, |limit| Upload::new(body, limit))
    }

    fn visit(self: &Arc<Self>, connection: &Arc<Connection>, scope: Scope, origin: Origin, accept: Accept) -> Visit {
        Visit { front: self.clone(), connection: connection.clone(), scope, origin, accept }
    }

    pub(super) async fn respond(
        self: Arc<Self>,
        connection: Arc<Connection>,
        parts: Parts,
        upload: impl FnOnce(usize) -> Result<Upload, Failure>,
    ) -> Response<Body> {
        let (generation, sent) = (self.generation(), Arc::new(parts.headers));
        let head = Head::of(&sent);
        let mut record = begin_record(&generation, &connection, &sent, &head);
        let site = Site {
            router: &generation.router,
            authority: headers::authority(&parts.uri, head.host),
            is_tls: connection.is_tls,
        };
        let (accept, mut page, mut slot) = (head.accept, head.origin, None);
        let path = parts.uri.path();
        let view = path
            .strip_prefix("/mcp")
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))
            .map(|rest| rest.trim_matches('/'));

        let served = if let Err(failure) = generation.guard.check(site.authority, page) {
            page = None;
            refuse(failure, None, record)
        } else if parts.method == http::Method::OPTIONS {
            record.void();
            Served::Response(guard::preflight(&sent))
        } else if let Some(view) = view {
            match admit(&generation, &connection, &sent, view, &mut record).await {
                Ok(scope) => {
                    slot = record.slot.clone();
                    let mirrors_params = record.era == Era::Stateless && connection.peer.known_as.is_none();
                    let (caller, headers) = (scope.identity.caller.clone(), sent.clone());
                    let origin = Origin { caller, session: None, headers, mirrors_params };
                    let visit = |scope, origin| self.visit(&connection, scope, origin, accept);
                    match json_body(&head, upload(generation.router.config.caps.request_bytes.0)) {
                        _ if parts.method != http::Method::POST => {
                            Box::pin(session::get_or_delete(visit(scope, origin), parts.method, record)).await
                        }
                        Ok(upload) => match streamed::serve(&scope, &origin, &head, &upload, &mut record).await {
                            Some(streamed) => streamed::respond(streamed, record),
                            None => Box::pin(read_and_serve(visit(scope, origin), upload, record)).await,
                        },
                        Err(failure) => refuse(failure, None, record),
                    }
                }
                Err(failure) => refuse(failure, None, record),
            }
        } else if let Some(document) = site.document(path).filter(|_| parts.method == http::Method::GET) {
            record.void();
            Served::Response(reply::json(document.to_string().into()))
        } else {
            refuse(Failure::http(404, "There is nothing at this path: the MCP endpoint is /mcp"), None, record)
        };

        let mut response = match served {
            Served::Response(response) => response,
            Served::Answer(Answer { body, failure: Some(failure), .. })
                if refusal::status(&failure) != StatusCode::OK =>
            {
                refusal::respond(&failure, body, &site)
            }
            Served::Answer(answer) => successful(answer, accept),
        };
        if let Some(page) = page {
            guard::share_with(page.clone(), response.headers_mut());
        }
        let is_http2 = parts.version >= http::Version::HTTP_2;
        // On HTTP/1.1 the socket shows whether the client reads.
        if Delivery::is_worth_following(response.body())
            && (is_http2 || slot.as_ref().is_some_and(|slot| slot.is_held()))
        {
            let (body, delivery) = Delivery::begin(std::mem::take(response.body_mut()), slot, is_http2);
            *response.body_mut() = body;
            if is_http2 {
                connection.activity.follow(&delivery);
            }
        }
        if self.is_draining() && !is_http2 {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

fn begin_record(generation: &Generation, connection: &Connection, sent: &HeaderMap, head: &Head) -> Record {
    let details = (generation.audit.is_some() || generation.tracer.is_some()).then(|| {
        Box::new(Details {
            audit: generation.audit.clone(),
            tracer: generation.tracer.clone(),
            span: None,
            address: connection.peer.address,
            caller: None,
            client: None,
            user_agent: sent.get(header::USER_AGENT).cloned(),
            traceparent: sent.get(&headers::TRACEPARENT).cloned(),
            name: None,
        })
    });
    let is_session_era =
        |value: &HeaderValue| Version::parse(value.as_bytes()).is_some_and(|version| !version.is_stateless());
    let era = if head.version.is_none_or(is_session_era) { Era::Session } else { Era::Stateless };
    let mut record = Record::new(era, details);
    record.connection = Some(connection.activity.busy.clone());
    record
}

async fn admit(
    generation: &Generation,
    connection: &Connection,
    sent: &HeaderMap,
    view: &str,
    record: &mut Record,
) -> Result<Scope, Failure> {
    let router = &generation.router;
    let identity = router.access.authenticate(sent, &connection.peer).await?;
    if let Some(details) = &mut record.details {
        details.caller = Some(identity.caller.clone());
        details.audit.as_deref().map_or(Ok(()), Audit::admit)?;
    }
    record.slot = Some(Slot::take(Resource::Requests, 1, router.config.caps.requests, &identity.caller)?.into());
    router.scope(view, identity).ok_or_else(|| Failure::http(404, "There is no view of this name"))
}

/// A web page can post other types without a preflight.
fn json_body(head: &Head, upload: Result<Upload, Failure>) -> Result<Upload, Failure> {
    if head.is_json { upload } else { Err(Failure::http(415, "Content-Type must be application/json")) }
}

async fn read_and_serve(visit: Visit, upload: Upload, mut record: Record) -> Served {
    record.wait();
    let (cap, caller) = (visit.scope.router.config.caps.buffered_bytes.0, &visit.origin.caller);
    let reserve = |bytes| Slot::take(Resource::BufferedBytes, bytes, cap, caller).map(|slot| record.memory.push(slot));
    let body = upload.collect(reserve).await;
    record.resume();
    record.request_bytes = upload.received();
    drop(upload);
    let payload = match body.map(Payload::parse) {
        Ok(Ok(payload)) => payload,
        Ok(Err(malformed)) => return refuse(Failure::malformed(malformed.error), malformed.id, record),
        Err(failure) => return refuse(failure, None, record),
    };
    if let Payload::One(Message::Request(request)) = &payload {
        record.describe(&request.method, || request.name());
        record.era = era_of(request, &visit.origin.headers, record.era);
    }
    match record.era {
        Era::Stateless => stateless::serve(visit, payload, record).await,
        Era::Session => session::post(visit, payload, record).await,
    }
}

/// The version header decides, except where the body shows that it is no guide.
fn era_of(request: &Request, sent: &HeaderMap, by_header: Era) -> Era {
    let header = sent.get(&headers::VERSION).map(HeaderValue::as_bytes);
    let in_body = || request.meta.string(meta::VERSION).filter(|_| !sent.contains_key(&headers::SESSION));
    match by_header {
        // A client may open with a version that the gateway has never heard of, and be offered another.
        Era::Stateless if request.method == Method::Initialize && header.and_then(Version::parse).is_none() => {
            Era::Session
        }
        Era::Session if in_body().is_some_and(|version| header != Some(version.as_bytes())) => Era::Stateless,
        era => era,
    }
}
