//! Reads every page of one of an upstream's lists.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::call::{Call, Failure, Kind, Origin, Sink};
use crate::protocol::{Json, ListKind, Object, Request, capabilities, code};
use crate::upstream::Upstream;

const MAX_PAGES: usize = 10_000;
const MAX_ITEMS: usize = 200_000;
/// No list is trusted for longer than this.
pub const MAX_TTL: Duration = Duration::from_secs(24 * 3600);

pub struct Walk {
    pub items: Vec<Json>,
    /// When the first of its pages goes stale.
    pub expires: Instant,
    pub is_public: bool,
    pub is_session_era: bool,
}

pub async fn walk(upstream: &Upstream, kind: ListKind, origin: &Origin) -> Result<Walk, Failure> {
    let profile = upstream.profile_for(origin).await?;
    let is_session_era = !profile.version.is_stateless();
    let mut walk = Walk { items: Vec::new(), expires: Instant::now() + MAX_TTL, is_public: true, is_session_era };
    // Tools are asked for in any case, since some servers forget to declare them.
    let is_declared = profile.offers(&[kind.capability()]);
    if !is_declared && kind != ListKind::Tools {
        return Ok(walk);
    }
    let (mut cursors, mut bytes) = (HashSet::new(), 0);
    let request = Request::own(kind.method(), Object::new(), capabilities::EVERYTHING);
    let mut call = Call::new(origin.clone(), request, Sink::default());
    loop {
        let page = match upstream.call(&call, None).await {
            Ok(served) => served.result,
            Err(failure)
                if cursors.is_empty()
                    && (failure.code() == code::METHOD_NOT_FOUND
                        || (!is_declared && failure.kind == Kind::Upstream)) =>
            {
                return Ok(walk);
            }
            Err(failure) => return Err(failure),
        };
        // Go servers write an empty list as null.
        let items = if page.has(kind.member()) && page.get(kind.member()).is_none() {
            Some(Vec::new())
        } else {
            // One too many is enough to refuse them.
            page.items(kind.member()).map(|items| items.take(MAX_ITEMS + 1).collect())
        };
        let items = items.ok_or_else(|| upstream.broken(format_args!("sent a list without `{}`", kind.member())))?;
        bytes += page.iter().map(|(_, value)| value.text().len()).sum::<usize>();
        if bytes > upstream.message_limit() || walk.items.len() + items.len() > MAX_ITEMS || cursors.len() == MAX_PAGES
        {
            let limits = format_args!("lists more than {MAX_ITEMS} items, {MAX_PAGES} pages or `caps.response_bytes`");
            return Err(upstream.broken(limits));
        }
        walk.items.extend(items.iter().map(Json::detached));
        let ttl = Duration::try_from_secs_f64(page.decode::<f64>("ttlMs").unwrap_or(0.0).clamp(0.0, 1e12) / 1000.0);
        walk.expires = walk.expires.min(Instant::now() + ttl.unwrap_or_default());
        walk.is_public &= page.string("cacheScope").is_some_and(|scope| scope == "public");
        let Some(cursor) = page.get("nextCursor").map(Json::detached) else { return Ok(walk) };
        if !cursors.insert(cursor.clone()) {
            return Err(upstream.broken("repeats a cursor, so its list never ends"));
        }
        call.request.params.set("cursor", cursor);
    }
}
