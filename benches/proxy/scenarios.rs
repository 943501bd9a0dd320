//! The scenarios that are timed beside nginx.

use crate::scenario::{Access, Era, Fleet, SPLICE, Scenario, Transport, Upstreams, Work};

pub fn all() -> Vec<Scenario> {
    let over = |transport, base| Scenario { transport, ..base };
    let to = |upstreams, base| Scenario { upstreams, ..base };
    let doing = |work, base| Scenario { work, ..base };
    let large = |base| Scenario { large: true, ..base };
    let (splice, direct) = (SPLICE, to(Upstreams::Unprefixed, SPLICE));
    let session = Scenario { client: Era::Session, ..splice };
    let both = Scenario { events: true, ..to(Upstreams::Session, session) };
    let guarded = Scenario { access: Access::Guarded, ..splice };
    let (crossing, piped) = (Scenario { fleet: Fleet::Crossing, ..both }, over(Transport::Stdio, session));
    let (question, child) = (doing(Work::Question, splice), to(Upstreams::Stdio, splice));
    let table = [
        ("direct", "a small call, its name unchanged", direct),
        ("direct-tls", "`direct` over TLS", over(Transport::Tls, direct)),
        ("splice", "a small call, its name prefixed", splice),
        ("splice-tls", "`splice` over TLS", over(Transport::Tls, splice)),
        ("http2", "`splice` over HTTP/2 and TLS, on 4 connections", over(Transport::Http2, splice)),
        ("handshakes", "`splice` with a full TLS handshake for each call", over(Transport::Handshakes, splice)),
        ("upstream-tls", "`splice` to an `https` upstream", to(Upstreams::Tls, splice)),
        ("events", "`splice`, answered with an event stream", Scenario { events: true, ..splice }),
        ("checked", "a small call with `check_bodies = true`", to(Upstreams::CheckBodies, splice)),
        ("session-client", "a 2025-11-25 client of a stateless upstream", session),
        ("session-client-tls", "`session-client` over TLS", over(Transport::Tls, session)),
        ("session-upstream", "a stateless client of a 2025-11-25 upstream", to(Upstreams::Session, splice)),
        ("session-both", "2025-11-25 on both sides, answered with an event stream", both),
        ("http-sse", "`session-upstream` over the HTTP+SSE transport", to(Upstreams::LegacySse, splice)),
        ("stdio", "`session-upstream` over stdio; the child's CPU is left out", child),
        ("stdio-front", "a 2025-11-25 client of `portico stdio`", piped),
        ("stdio-front-stateless", "a stateless client of `portico stdio`", over(Transport::Stdio, splice)),
        ("api-key", "`splice` with an API key", Scenario { access: Access::Key, ..splice }),
        ("client-cert", "`splice-tls` with a client certificate", over(Transport::ClientCertificate, splice)),
        ("guarded", "`splice` with an RS256 JWT, 100 policy rules, a rate limit and the audit log", guarded),
        ("caller-jwt", "`guarded`, with a JWT for the caller sent upstream", to(Upstreams::CallerJwt, guarded)),
        ("traced", "`splice` with a span exported for each call", Scenario { traced: true, ..splice }),
        ("fleet-limit", "`guarded`, sharing its limit with a replica", Scenario { fleet: Fleet::Sharing, ..guarded }),
        ("crossing", "`session-both`, where another replica holds the session", crossing),
        ("large", "`splice` with 1 MB in and 1 MB out", large(splice)),
        ("http2-large", "`http2` with 1 MB in and 1 MB out", large(over(Transport::Http2, splice))),
        ("session-large", "`session-client` with 1 MB in and 1 MB out", large(session)),
        ("stdio-large", "`stdio` with 1 MB in and 1 MB out", large(child)),
        ("stdio-front-large", "`stdio-front` with 1 MB in and 1 MB out", large(piped)),
        ("crossing-large", "`crossing` with 1 MB in and 1 MB out", large(crossing)),
        ("name-last", "`splice` with `name` after 1 MB of arguments", doing(Work::NameLast, splice)),
        ("list", "`tools/list` of 1,000 tools; nginx relays one small call", doing(Work::List, splice)),
        ("list-filtered", "`list` as in `guarded`, where policy leaves 450 tools", doing(Work::List, guarded)),
        ("call-tool", "a small call through a search view's `call_tool`", doing(Work::Wrapped, splice)),
        ("resource", "`resources/read` of a URI that matches a template", doing(Work::Read, splice)),
        ("resource-guarded", "`resource` as in `guarded`", doing(Work::Read, guarded)),
        ("resource-large", "`resource` with 1 MB out", large(doing(Work::Read, splice))),
        ("prompt", "`prompts/get`", doing(Work::Prompt, splice)),
        ("completion", "`completion/complete` for a prompt", doing(Work::Complete, splice)),
        ("progress", "`splice` with 20 progress notifications", doing(Work::Progress, splice)),
        ("progress-session", "`progress` for a 2025-11-25 client", doing(Work::Progress, session)),
        ("question", "a call that asks the user one question", question),
        ("question-session-client", "`question` for a 2025-11-25 client", doing(Work::Question, session)),
        ("question-session-upstream", "`question` from a 2025-11-25 upstream", to(Upstreams::Session, question)),
        ("task", "a call that becomes a task, and one poll", doing(Work::Task, splice)),
        ("task-session-client", "`task`, which Portico polls for a 2025-11-25 client", doing(Work::Task, session)),
    ];
    table.into_iter().map(|(name, about, scenario)| Scenario { name, about, ..scenario }).collect()
}
