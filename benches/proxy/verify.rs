//! Proof that the timed requests did the work: a proxy that fails or takes another path can look fast.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::Result;
use crate::conversation::Outcome;
use crate::gateway::{ALLOWED_TOOLS, AUDIT_FILE, Gateway};
use crate::load::Load;
use crate::metrics::Metrics;
use crate::request::Request;
use crate::rig::Rig;
use crate::scenario::{Access, Era, Fleet, Scenario, Work};
use crate::tools::{LARGE_TEXT, NOUNS, PROGRESS_STEPS, SERVICES, SMALL_TEXT, VERBS};

/// How a body counts that its client left unfinished.
const CUT_SHORT: &str = r#"outcome="invalid""#;

pub fn ensure(holds: bool, cause: String) -> Result {
    if holds { Ok(()) } else { Err(cause.into()) }
}

/// How far a count may exceed the load tool's: what the warm-up and the run left in flight, and the samples.
fn slack(scenario: &Scenario) -> u64 {
    2 * scenario.concurrency() + 3
}

fn agrees(scenario: &Scenario, load: &Load, count: u64) -> bool {
    (load.requests..=load.requests + slack(scenario)).contains(&count)
}

/// One reply whose content was right.
pub struct Sample {
    bytes: u64,
    upstream: Option<Counters>,
}

/// The upstream puts these in each result, which reaches a stdio child's counters too.
#[derive(Deserialize)]
struct Counters {
    calls: u64,
    handshakes: u64,
    received: usize,
}

impl Sample {
    pub fn take(rig: &Rig, scenario: &Scenario, request: &Request) -> Result<Self> {
        Self::of(scenario, rig.client.block_on(rig.client.converse(request))?)
    }

    pub fn of(scenario: &Scenario, Outcome { result, bytes, questions, progress }: Outcome) -> Result<Self> {
        let text = match scenario.work {
            Work::List => return whole_list(scenario, &result).map(|()| Self { bytes, upstream: None }),
            Work::Read => &result["contents"][0]["text"],
            Work::Prompt => &result["messages"][0]["content"]["text"],
            Work::Complete => &result["completion"]["values"][0],
            _ => &result["content"][0]["text"],
        };
        let expected = if scenario.large { &LARGE_TEXT } else { SMALL_TEXT };
        ensure(text == expected, format!("not the upstream's result: {:.500}", result.to_string()))?;
        let expected = match scenario.work {
            Work::Question => (1, 0),
            Work::Progress => (0, PROGRESS_STEPS),
            _ => (0, 0),
        };
        ensure((questions, progress) == expected, format!("{questions} questions and {progress} notifications came"))?;
        let counters = Counters::deserialize(&result["structuredContent"])?;
        let sent_much = scenario.has_large_messages() && scenario.work != Work::Read;
        let is_whole = !sent_much || counters.received > LARGE_TEXT.len();
        ensure(is_whole, format!("the upstream received only {} bytes", counters.received))?;
        Ok(Self { bytes, upstream: Some(counters) })
    }

    /// The replies since this one were full-sized, and each call ran upstream once, on a session that was open already.
    pub fn confirm(&self, scenario: &Scenario, load: &Load, after: &Self) -> Result {
        let (requests, mean) = (load.requests, load.bytes / load.requests);
        // Ids that Portico makes up vary in length.
        ensure(mean + 8 >= self.bytes, format!("replies averaged {mean} bytes, but a right one has {}", self.bytes))?;
        let (Some(before), Some(after)) = (&self.upstream, &after.upstream) else { return Ok(()) };
        let calls = after.calls.saturating_sub(before.calls + 1);
        ensure(agrees(scenario, load, calls), format!("{requests} calls were answered, but the upstream ran {calls}"))?;
        let handshakes = after.handshakes.saturating_sub(before.handshakes);
        ensure(handshakes == 0, format!("{requests} calls caused {handshakes} upstream handshakes"))
    }
}

fn whole_list(scenario: &Scenario, result: &Value) -> Result {
    let all = SERVICES.len() * VERBS.len() * NOUNS.len();
    let expected = if scenario.access == Access::Guarded { ALLOWED_TOOLS } else { all };
    let tools = result["tools"].as_array().into_iter().flatten();
    let listed = tools.filter(|tool| tool["inputSchema"]["properties"].is_object()).count();
    ensure(listed == expected, format!("{listed} tools are listed, not {expected}"))
}

/// `portico_requests_total`, by label set.
pub struct Counted(BTreeMap<String, u64>);

impl Counted {
    pub fn scrape(rig: &Rig, gateway: &Gateway) -> Result<Self> {
        let metrics = Metrics::scrape(rig, gateway)?;
        Ok(Self(metrics.series("portico_requests_total").map(|(labels, count)| (labels.into(), count)).collect()))
    }
}

/// Portico counted the requests as successes in the scenario's lane, and nothing else but hang-ups at the end.
pub fn lane(scenario: &Scenario, load: &Load, before: &Counted, after: &Counted) -> Result {
    let wanted = scenario.labels().map(|(name, value)| format!("{name}=\"{value}\""));
    // What is counted beside each call.
    let companion = match (scenario.work, scenario.client) {
        (Work::Question, Era::Stateless) => Some(r#"outcome="input_required""#),
        (Work::Question, Era::Session) => Some(r#"method="other",outcome="ok""#),
        (Work::Task, _) => Some(r#"method="tasks/get",outcome="ok""#),
        _ => None,
    };
    let (mut intended, mut cancelled, mut other, mut seen) = (0, 0, 0, String::new());
    for (labels, count) in &after.0 {
        let count = count.saturating_sub(before.0.get(labels).copied().unwrap_or(0));
        if wanted.iter().all(|label| labels.contains(label)) {
            intended += count;
        } else if labels.contains(r#"outcome="cancelled""#) || (scenario.large && labels.contains(CUT_SHORT)) {
            cancelled += count;
        } else if companion.is_none_or(|companion| !labels.contains(companion)) {
            other += count;
        }
        seen += &format!("\n  {labels} +{count}");
    }
    let holds = agrees(scenario, load, intended) && cancelled <= slack(scenario) && other == 0;
    ensure(holds, format!("expected {} requests with {}, but counted:{seen}", load.requests, wanted.join(",")))
}

/// The replicas told each other of the calls, and passed each one there and back where they had to.
pub fn shared(scenario: &Scenario, load: &Load, messages: u64) -> Result {
    let least = match scenario.fleet {
        Fleet::None => 0,
        Fleet::Sharing => 1,
        Fleet::Crossing => 2 * load.requests,
    };
    ensure(messages >= least, format!("the replicas sent {messages} messages for {} requests", load.requests))
}

pub fn needs_token(rig: &Rig, request: &Request) -> Result {
    let status = rig.client.post(request)?.status;
    ensure(status == 401, format!("a request with no token got status {status}, not 401"))
}

/// The audit log has a line for each request that was counted.
pub fn audited(rig: &Rig, counted: &Counted) -> Result {
    // The log is written behind the requests.
    std::thread::sleep(Duration::from_millis(500));
    let lines = BufReader::new(File::open(rig.path(AUDIT_FILE))?).split(b'\n').map_while(|line| line.ok()).count();
    let requests: u64 = counted.0.values().sum();
    ensure(lines as u64 >= requests, format!("the audit log has {lines} lines for {requests} requests"))
}

/// How many spans the receiver has been sent.
pub fn spans(rig: &Rig) -> Result<u64> {
    Ok(rig.client.get(&rig.upstream_url("v1/traces"))?.body.parse()?)
}

pub fn traced(rig: &Rig, load: &Load, before: u64) -> Result {
    // Spans are exported behind the requests.
    std::thread::sleep(Duration::from_secs(1));
    let spans = spans(rig)? - before;
    ensure(spans >= load.requests, format!("{spans} spans were exported for {} requests", load.requests))
}
