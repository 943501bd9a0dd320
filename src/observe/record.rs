//! What is known of one request. Dropping it counts and audits the request, however that ended.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytestring::ByteString;
use http::HeaderValue;

use super::span::{self, Span};
use super::{Audit, Era, Lane, METRICS, Outcome, Series, Slot, Tracer, activity};
use crate::call::{Caller, Failure, Reply, Resource};
use crate::protocol::Method;
use crate::protocol::verdict::Verdict;

pub struct Record {
    started: Instant,
    pub method: &'static str,
    pub era: Era,
    pub lane: Lane,
    pub series: Option<&'static Series>,
    pub outcome: Outcome,
    pub request_bytes: usize,
    pub response_bytes: usize,
    /// Present only while there is an audit log or a trace receiver.
    pub details: Option<Box<Details>>,
    /// Keeps the request counted as in flight. Its response shares it, until the client has taken that.
    pub slot: Option<Arc<Slot>>,
    /// Accounts for a large body while it is held.
    pub memory: Vec<Slot>,
    /// It was allowed and charged to the limits. What follows from it is not charged again.
    pub was_admitted: bool,
    /// Keeps the client's connection from counting as idle.
    pub connection: Option<Arc<()>>,
    waiting_since: Option<Instant>,
    waited: Duration,
    is_stream: bool,
    is_void: bool,
}

#[derive(Clone)]
pub struct Details {
    pub audit: Option<Arc<Audit>>,
    pub tracer: Option<Arc<Tracer>>,
    pub span: Option<Span>,
    pub address: IpAddr,
    pub caller: Option<Arc<Caller>>,
    /// The name in the client's `clientInfo`, where the body or the session gives it.
    pub client: Option<ByteString>,
    pub user_agent: Option<HeaderValue>,
    pub traceparent: Option<HeaderValue>,
    /// The tool, prompt or resource, as the client named it.
    pub name: Option<ByteString>,
}

impl Details {
    /// The name, without the parts of a URI that can hold secrets or arguments.
    pub(super) fn safe_name(&self) -> Option<Cow<'_, str>> {
        let name = self.name.as_deref()?;
        let name = name[..name.floor_char_boundary(8192)].split(['?', '#']).next()?;
        let user = name
            .split_once("://")
            .and_then(|(scheme, rest)| Some((scheme, &rest[rest.split('/').next()?.rfind('@')? + 1..])));
        Some(user.map_or(name.into(), |(scheme, rest)| format!("{scheme}://{rest}").into()))
    }
}

impl Record {
    pub fn new(era: Era, details: Option<Box<Details>>) -> Self {
        Self {
            started: Instant::now(),
            method: "other",
            era,
            lane: Lane::Checked,
            series: None,
            outcome: Outcome::Cancelled,
            request_bytes: 0,
            response_bytes: 0,
            details,
            slot: None,
            memory: Vec::new(),
            was_admitted: false,
            connection: None,
            waiting_since: None,
            waited: Duration::ZERO,
            is_stream: false,
            is_void: false,
        }
    }

    /// A record for one member of a batch.
    pub fn sibling(&self, slot: Arc<Slot>) -> Self {
        let mut sibling = Self::new(self.era, self.details.clone());
        sibling.slot = Some(slot);
        sibling
    }

    /// For a request that the gateway makes to carry on one that was admitted.
    pub fn follow_up(method: &Method) -> Self {
        let mut record = Self::new(Era::Session, None);
        (record.method, record.was_admitted) = (method.label(), true);
        record
    }

    /// Leaves the request uncounted: a preflight, or a batch whose members are counted.
    pub fn void(&mut self) {
        self.is_void = true;
    }

    pub fn started(&self) -> Instant {
        self.started
    }

    pub fn describe(&mut self, method: &Method, name: impl FnOnce() -> Option<ByteString>) {
        self.method = method.label();
        if let Some(details) = &mut self.details {
            // A task's id is a credential of sorts, and no name.
            details.name = name().filter(|_| method.takes_input());
        }
    }

    /// Counts the request as an open stream from now on. How long one lasts is not latency.
    pub fn become_stream(&mut self, cap: usize, caller: &Caller) -> Result<(), Failure> {
        let as_request = self.slot.replace(Slot::take(Resource::Streams, 1, cap, caller)?.into());
        as_request.inspect(|slot| slot.give_back());
        self.memory = Vec::new();
        self.is_stream = true;
        self.outcome = Outcome::Ok;
        Ok(())
    }

    /// Until [`Self::resume`] or the end, time is someone else's and not overhead.
    pub fn wait(&mut self) {
        self.waiting_since.get_or_insert_with(Instant::now);
    }

    pub fn resume(&mut self) {
        self.waited += self.waiting_since.take().map(|since| since.elapsed()).unwrap_or_default();
    }

    pub fn conclude(&mut self, reply: &Reply) {
        self.outcome = match reply {
            Ok(result) => Verdict::of(result).into(),
            Err(failure) => failure.into(),
        };
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if self.is_void {
            return;
        }
        let now = Instant::now();
        let duration = now - self.started;
        let series = self.series.unwrap_or_else(|| Series::get("", self.method, ""));
        series.count((self.era, self.lane, self.outcome), (!self.is_stream).then_some(duration));
        if !self.is_stream {
            let overhead = (self.waiting_since.unwrap_or(now) - self.started).saturating_sub(self.waited);
            METRICS.overhead[self.lane as usize].observe(overhead.as_secs_f64());
            activity::note(self, series, now);
        }
        if let Some(details) = &self.details {
            details.audit.iter().for_each(|audit| audit.append(self, details, duration));
            span::finish(self, details, duration);
        }
        tracing::debug!(
            method = self.method,
            upstream = series.upstream,
            tool = series.tool,
            era = self.era.label(),
            lane = self.lane.label(),
            outcome = self.outcome.label(),
            seconds = duration.as_secs_f64(),
            "request"
        );
    }
}
