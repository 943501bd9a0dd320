//! What is measured.

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Plain,
    Tls,
    Http2,
    /// A new TLS connection for each request.
    Handshakes,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Small,
    Large,
    NameLast,
    List,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    Stateless,
    Session,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Upstreams {
    Unprefixed,
    Prefixed,
    CheckBodies,
    Session,
    Stdio,
}

#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    pub about: &'static str,
    pub transport: Transport,
    pub work: Work,
    pub client: Era,
    pub upstreams: Upstreams,
    /// With a JWT, policy, a rate limit and the audit log.
    pub guarded: bool,
    pub traced: bool,
    /// The upstream answers a call with an event stream, as the official SDKs can.
    pub events: bool,
    /// Calls a second, in place of as many as the proxy can take.
    pub rate: Option<u64>,
    /// Portico may use the load's core as well as its own.
    pub two_cores: bool,
}

/// A small call with a prefixed name, of which every other scenario is a variation.
pub const SPLICE: Scenario = Scenario {
    name: "splice",
    about: "",
    transport: Transport::Plain,
    work: Work::Small,
    client: Era::Stateless,
    upstreams: Upstreams::Prefixed,
    guarded: false,
    traced: false,
    events: false,
    rate: None,
    two_cores: false,
};

pub fn all() -> Vec<Scenario> {
    use {Transport::*, Upstreams::*, Work::*};

    let splice = SPLICE;
    let direct = Scenario { upstreams: Unprefixed, ..splice };
    let session = Scenario { client: Era::Session, ..splice };
    let guarded = Scenario { guarded: true, ..splice };
    let table = [
        ("direct", "a small call, its name unchanged", direct),
        ("direct-tls", "`direct` over TLS", Scenario { transport: Tls, ..direct }),
        ("splice", "a small call, its name prefixed", splice),
        ("splice-tls", "`splice` over TLS", Scenario { transport: Tls, ..splice }),
        ("http2", "`splice` over HTTP/2 and TLS, on 4 connections", Scenario { transport: Http2, ..splice }),
        ("events", "`splice`, answered with an event stream", Scenario { events: true, ..splice }),
        ("checked", "a small call with `check_bodies = true`", Scenario { upstreams: CheckBodies, ..splice }),
        ("session-client", "a 2025-11-25 client of a stateless upstream", session),
        ("session-client-tls", "`session-client` over TLS", Scenario { transport: Tls, ..session }),
        ("session-upstream", "a stateless client of a 2025-11-25 upstream", Scenario { upstreams: Session, ..splice }),
        (
            "session-both",
            "2025-11-25 on both sides, answered with an event stream",
            Scenario { upstreams: Session, events: true, ..session },
        ),
        (
            "stdio",
            "`session-upstream` over stdio; the child's CPU is left out",
            Scenario { upstreams: Stdio, ..splice },
        ),
        ("guarded", "`splice` with an RS256 JWT, 100 policy rules, a rate limit and the audit log", guarded),
        ("traced", "`splice` with a span exported for each call", Scenario { traced: true, ..splice }),
        ("large", "`splice` with 1 MB in and 1 MB out", Scenario { work: Large, ..splice }),
        ("session-large", "`session-client` with 1 MB in and 1 MB out", Scenario { work: Large, ..session }),
        ("name-last", "`splice` with `name` after 1 MB of arguments", Scenario { work: NameLast, ..splice }),
        ("list", "`tools/list` of 1,000 tools; nginx relays one small call", Scenario { work: List, ..splice }),
        ("list-filtered", "`list` as in `guarded`, where policy leaves 450 tools", Scenario { work: List, ..guarded }),
        (
            "handshakes",
            "`splice` with a full TLS handshake for each call",
            Scenario { transport: Handshakes, ..splice },
        ),
    ];
    table.into_iter().map(|(name, about, scenario)| Scenario { name, about, ..scenario }).collect()
}

impl Scenario {
    /// What nginx does for comparison: it relays a stateless call as it is, over the same transport.
    pub fn baseline(&self) -> Self {
        let work = if self.work == Work::List { Work::Small } else { self.work };
        Self { work, client: Era::Stateless, upstreams: Upstreams::Unprefixed, guarded: false, ..*self }
    }

    /// Where the rig's server has a service of this era.
    pub fn path(&self, era: &str, service: usize) -> String {
        format!("{}{era}/{service}", if self.events { "events/" } else { "" })
    }

    /// Requests in flight at once.
    pub fn concurrency(&self) -> u64 {
        if self.work == Work::Small { 32 } else { 8 }
    }

    pub fn is_tls(&self) -> bool {
        self.transport != Transport::Plain
    }

    pub fn url(&self, port: u16) -> String {
        format!("{}://127.0.0.1:{port}/mcp", if self.is_tls() { "https" } else { "http" })
    }

    pub fn method(&self) -> &'static str {
        if self.work == Work::List { "tools/list" } else { "tools/call" }
    }

    /// The labels under which Portico must count the timed requests.
    pub fn labels(&self) -> [(&'static str, &'static str); 4] {
        let (era, lane) = match (self.client, self.upstreams) {
            (Era::Session, _) => ("session", "checked"),
            _ if self.work == Work::List => ("stateless", "checked"),
            (_, Upstreams::Unprefixed) => ("stateless", "direct"),
            (_, Upstreams::Prefixed) => ("stateless", "splice"),
            _ => ("stateless", "checked"),
        };
        [("method", self.method()), ("era", era), ("lane", lane), ("outcome", "ok")]
    }
}
