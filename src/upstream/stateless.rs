//! Requests to a server that speaks 2026-07-28 over HTTP.

use http::{HeaderMap, HeaderValue};

use super::Context;
use super::credentials::Credential;
use super::http::{Download, Http, Item, Reader};
use crate::call::{Call, Failure, Kind, Reply};
use crate::protocol::{Message, Method, Version, headers};

/// The headers of a stateless request, besides those that come from the client.
pub fn head(credential: &Credential, method: &Method, name: Option<HeaderValue>) -> HeaderMap {
    let build = || {
        let mut head = credential.post_headers();
        head.insert(headers::VERSION.clone(), const { HeaderValue::from_static(Version::STATELESS.as_str()) });
        head.insert(headers::METHOD.clone(), HeaderValue::from_static(method.label()));
        // Holds the place, so that a copy need not grow.
        head.extend(name.is_some().then(|| (headers::NAME.clone(), const { HeaderValue::from_static("") })));
        head
    };
    let mut head = if *method == Method::CallTool { credential.call_head.get_or_init(build).clone() } else { build() };
    if let Some(name) = name {
        head.insert(&headers::NAME, name);
    }
    head
}

pub async fn call(context: &Context, http: &Http, credential: &Credential, call: &Call) -> Reply {
    let request = &call.request;
    let parts = || {
        let name = request.name().map(|name| headers::encode(&name));
        let mut head = head(credential, &request.method, name);
        headers::copy(&call.origin.headers, &mut head, headers::is_trace_context);
        headers::copy(&call.mirrored, &mut head, |_| true);
        Some((head, request.encode().into()))
    };
    let response = http.send(http::Method::POST, None, parts).await?;
    read_answer(context, response, call).await
}

async fn read_answer(context: &Context, response: http::Response<Download>, call: &Call) -> Reply {
    let sink = &call.sink;
    let mut reader = Reader::new(response, context.message_limit());
    reader.is_resumable = false;
    if reader.is_stream() {
        sink.accept();
    }
    loop {
        match reader.next_for(sink).await.map_err(|cause| context.broken(cause))? {
            Some(Item::Message(Message::Response(response))) if !response.answers(&call.request.id) => {
                return Err(context.broken("answered another request"));
            }
            Some(Item::Message(Message::Response(response))) => {
                reader.finish();
                return response.outcome.map_err(Failure::from);
            }
            Some(Item::Message(Message::Notification(notification))) => drop(sink.notify(notification).await),
            Some(Item::Message(Message::Request(_))) => {
                return Err(context.broken("sent a request, which 2026-07-28 forbids"));
            }
            Some(Item::Endpoint(_)) => return Err(context.fail(Kind::Refused(405), "speaks HTTP+SSE")),
            None => return Err(context.broken("ended its reply without an answer")),
        }
    }
}
