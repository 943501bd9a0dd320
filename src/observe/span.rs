//! One server span for each request, by OpenTelemetry's MCP conventions.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderValue;
use serde::Serialize;

use super::{Details, Outcome, Record};
use crate::call::{Origin, SessionId, random_id};
use crate::protocol::{Json, Method, Request, headers, meta};

const SERVER_KIND: u8 = 2;
const ERROR_STATUS: u8 = 2;
/// Longer values are cut, since clients choose them.
const MAX_VALUE: usize = 512;

#[derive(Clone)]
pub struct Span {
    trace: u128,
    id: u64,
    parent: Option<u64>,
    request: Option<Json>,
    session: Option<SessionId>,
}

/// The trace, the parent span and whether it is sampled, from a W3C `traceparent`.
fn parse(traceparent: &str) -> Option<(u128, u64, bool)> {
    let mut fields = traceparent.split('-');
    let mut hex = |digits| u128::from_str_radix(fields.next().filter(|field| field.len() == digits)?, 16).ok();
    let (version, trace, parent, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    (version != 0xff && trace != 0 && parent != 0).then_some((trace, parent as u64, flags & 1 == 1))
}

impl Record {
    /// Starts the request's span, and returns an origin whose trace context names it. `None` when it is not traced.
    pub fn trace(&mut self, origin: &Origin, request: Option<&mut Request>) -> Option<Origin> {
        let details = self.details.as_mut()?;
        // MCP's own place for the context is the body, where the lane reads that.
        if let Some(in_body) = request.as_ref().and_then(|request| request.meta.string(meta::TRACEPARENT)?.parse().ok())
        {
            details.traceparent = Some(in_body);
        } else {
            details.traceparent = origin.headers.get(&headers::TRACEPARENT).cloned();
        }
        details.span = None;
        let share = details.tracer.as_ref()?.settings.sample.unwrap_or(1.0);
        let (trace, parent) = match details.traceparent.as_ref().and_then(|value| parse(value.to_str().ok()?)) {
            Some((trace, parent, is_sampled)) => (is_sampled.then_some(trace)?, Some(parent)),
            None => (Some(random_id()).filter(|&trace| f64::from(trace as u32) < share * 2f64.powi(32))?, None),
        };
        let span = Span {
            trace,
            id: random_id() as u64,
            parent,
            request: request.as_ref().map(|request| request.id.clone()),
            session: origin.session,
        };
        let own = format!("00-{:032x}-{:016x}-01", span.trace, span.id);
        if let Some(request) = request {
            request.meta.set(meta::TRACEPARENT, &*own);
        }
        let (mut sent, own) = ((*origin.headers).clone(), HeaderValue::try_from(own).ok()?);
        sent.insert(headers::TRACEPARENT.clone(), own.clone());
        (details.span, details.traceparent) = (Some(span), Some(own));
        Some(Origin { headers: Arc::new(sent), ..origin.clone() })
    }
}

#[derive(Serialize)]
pub struct Attribute<'a> {
    key: &'static str,
    value: Text<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Text<'a> {
    string_value: &'a str,
}

impl<'a> Attribute<'a> {
    /// Leaves out those that have no value.
    pub fn list<const N: usize>(pairs: [(&'static str, Option<&'a str>); N]) -> Vec<Self> {
        let attribute = |(key, value): (_, Option<&'a str>)| {
            let value = value.filter(|value| !value.is_empty())?;
            Some(Self { key, value: Text { string_value: &value[..value.floor_char_boundary(MAX_VALUE)] } })
        };
        pairs.into_iter().filter_map(attribute).collect()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Ended<'a> {
    trace_id: fmt::Arguments<'a>,
    span_id: fmt::Arguments<'a>,
    parent_span_id: String,
    name: fmt::Arguments<'a>,
    kind: u8,
    start_time_unix_nano: fmt::Arguments<'a>,
    end_time_unix_nano: fmt::Arguments<'a>,
    status: Status,
    attributes: Vec<Attribute<'a>>,
}

#[derive(Serialize)]
struct Status {
    code: u8,
}

pub(super) fn finish(record: &Record, details: &Details, duration: Duration) {
    let (Some(tracer), Some(span)) = (&details.tracer, &details.span) else { return };
    let name = details.safe_name();
    let name_if = |method: Method| name.as_deref().filter(|_| record.method == method.label());
    let (tool, prompt) = (name_if(Method::CallTool), name_if(Method::GetPrompt));
    // A name that led nowhere is the client's invention, and would make span names countless.
    let target = tool
        .or(prompt)
        .filter(|_| record.series.is_some() && !matches!(record.outcome, Outcome::Unknown | Outcome::Denied));
    let error = Some(record.outcome.label()).filter(|_| record.outcome.is_error());
    let (session, address) = (span.session.map(|id| id.to_string()), details.address.to_string());
    let end = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    tracer.push(&Ended {
        trace_id: format_args!("{:032x}", span.trace),
        span_id: format_args!("{:016x}", span.id),
        parent_span_id: span.parent.map_or(String::new(), |parent| format!("{parent:016x}")),
        name: format_args!("{}{}{}", record.method, target.map_or("", |_| " "), target.unwrap_or_default()),
        kind: SERVER_KIND,
        start_time_unix_nano: format_args!("{}", end.saturating_sub(duration).as_nanos()),
        end_time_unix_nano: format_args!("{}", end.as_nanos()),
        status: Status { code: error.map_or(0, |_| ERROR_STATUS) },
        attributes: Attribute::list([
            ("mcp.method.name", Some(record.method)),
            ("gen_ai.operation.name", tool.map(|_| "execute_tool")),
            ("gen_ai.tool.name", tool),
            ("gen_ai.prompt.name", prompt),
            ("mcp.resource.uri", name_if(Method::ReadResource)),
            ("mcp.session.id", session.as_deref()),
            ("jsonrpc.request.id", span.request.as_ref().map(|id| id.text().trim_matches('"'))),
            ("client.address", Some(&address)),
            ("error.type", error),
            ("portico.upstream", record.series.map(|series| &*series.upstream)),
            ("portico.era", Some(record.era.label())),
            ("portico.lane", Some(record.lane.label())),
        ]),
    });
}
