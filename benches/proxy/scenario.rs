//! What a measurement is made of.

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Plain,
    Tls,
    Http2,
    /// A new TLS connection for each request.
    Handshakes,
    ClientCertificate,
    /// The standard streams of `portico stdio`.
    Stdio,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Call,
    /// The arguments are large, and come before the name.
    NameLast,
    /// Through a search view's `call_tool`.
    Wrapped,
    Progress,
    Question,
    Task,
    List,
    Read,
    Prompt,
    Complete,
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
    Tls,
    CheckBodies,
    /// Portico signs a token for each caller.
    CallerJwt,
    Session,
    LegacySse,
    Stdio,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Open,
    Key,
    /// With a JWT, policy, a rate limit and the audit log.
    Guarded,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fleet {
    None,
    /// A second replica and Valkey, which hear of what the first one does.
    Sharing,
    /// The second replica holds the upstream session that every call needs.
    Crossing,
}

#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    pub about: &'static str,
    pub transport: Transport,
    pub work: Work,
    /// The result is 1 MB, as are a call's arguments.
    pub large: bool,
    pub client: Era,
    pub upstreams: Upstreams,
    pub access: Access,
    pub fleet: Fleet,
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
    work: Work::Call,
    large: false,
    client: Era::Stateless,
    upstreams: Upstreams::Prefixed,
    access: Access::Open,
    fleet: Fleet::None,
    traced: false,
    events: false,
    rate: None,
    two_cores: false,
};

impl Scenario {
    /// What nginx does for comparison: it relays the stateless exchange as it is, over the same transport.
    pub fn baseline(&self) -> Self {
        Self {
            transport: if self.transport == Transport::Stdio { Transport::Plain } else { self.transport },
            work: if matches!(self.work, Work::List | Work::Wrapped) { Work::Call } else { self.work },
            client: Era::Stateless,
            upstreams: if self.upstreams == Upstreams::Tls { Upstreams::Tls } else { Upstreams::Unprefixed },
            access: Access::Open,
            ..*self
        }
    }

    /// Where the rig's server has a service of this kind.
    pub fn path(&self, kind: &str, service: usize) -> String {
        let kind = if self.work == Work::Task { "tasks" } else { kind };
        format!("{}{kind}/{service}", if self.events { "events/" } else { "" })
    }

    pub fn prefix(&self, service: &str) -> String {
        if self.upstreams == Upstreams::Unprefixed { String::new() } else { format!("{service}_") }
    }

    /// Whether the client has to answer or ask again before it has the result.
    pub fn takes_turns(&self) -> bool {
        matches!(self.work, Work::Question | Work::Task)
    }

    pub fn has_large_messages(&self) -> bool {
        self.large || matches!(self.work, Work::NameLast | Work::List)
    }

    /// Requests in flight at once. Those that take turns spend most of their time waiting.
    pub fn concurrency(&self) -> u64 {
        match () {
            () if self.has_large_messages() => 8,
            () if self.takes_turns() => 256,
            () => 32,
        }
    }

    pub fn is_tls(&self) -> bool {
        !matches!(self.transport, Transport::Plain | Transport::Stdio)
    }

    pub fn url(&self, port: u16) -> String {
        let view = if self.work == Work::Wrapped { "/search" } else { "" };
        format!("{}://127.0.0.1:{port}/mcp{view}", if self.is_tls() { "https" } else { "http" })
    }

    pub fn method(&self) -> &'static str {
        match self.work {
            Work::List => "tools/list",
            Work::Read => "resources/read",
            Work::Prompt => "prompts/get",
            Work::Complete => "completion/complete",
            _ => "tools/call",
        }
    }

    /// The labels under which Portico must count the timed requests.
    pub fn labels(&self) -> [(&'static str, &'static str); 4] {
        let (era, lane) = match (self.client, self.upstreams) {
            (Era::Session, _) => ("session", "checked"),
            _ if self.method() != "tools/call" || self.work == Work::Wrapped => ("stateless", "checked"),
            (_, Upstreams::Unprefixed) => ("stateless", "direct"),
            (_, Upstreams::Prefixed | Upstreams::Tls | Upstreams::CallerJwt) => ("stateless", "splice"),
            _ => ("stateless", "checked"),
        };
        let outcome = if (self.work, self.client) == (Work::Task, Era::Stateless) { "task" } else { "ok" };
        [("method", self.method()), ("era", era), ("lane", lane), ("outcome", outcome)]
    }
}
