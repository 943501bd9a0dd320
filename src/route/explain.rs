//! Why a caller can or cannot use a tool.

use super::{Entry, Scope};
use crate::call::Origin;
use crate::protocol::ListKind;

impl Scope {
    /// Whether the caller can use a tool, and sentences that say why or why not.
    pub fn explain(&self, name: &str, origin: &Origin) -> (bool, Vec<String>) {
        if self.builtin(name).is_some() {
            return (true, vec![format!("`{name}` is available: it is one of the gateway's own tools")]);
        }
        let (router, canonical) = (&self.router, self.canonical(ListKind::Tools, name, origin));
        let entries = router.entries(ListKind::Tools, origin);
        let qualified = |entry: &Entry| format!("{}_{}", entry.upstream, entry.own_name);
        let is_meant = |entry: &&Entry| {
            [&entry.name, &entry.own_name, &qualified(entry)].iter().any(|other| other.eq_ignore_ascii_case(name))
        };
        let (exact, near): (Vec<_>, Vec<_>) =
            entries.iter().filter(is_meant).partition(|entry| entry.name == canonical);

        let obstacle = |entry: &Entry| {
            let source = router.catalog.source(&entry.upstream)?;
            let outside_view = || {
                (!self.view.has_upstream(source) || !self.view.has_name(&entry.name))
                    .then(|| format!("the view `{}` leaves it out", self.view.name))
            };
            (entry.withheld.as_ref().map(|reason| reason.detail.clone()))
                .or_else(outside_view)
                .or_else(|| router.access.policy.explain(&self.identity.grant, &entry.name, &qualified(entry)))
                .or_else(|| source.upstream.is_down().then(|| "its upstream is down".into()))
        };
        let describe = |entry: &&Entry| {
            let verdict =
                obstacle(entry).map_or("is available".into(), |obstacle| format!("is not available: {obstacle}"));
            format!("`{}` (`{}` on upstream `{}`) {verdict}", entry.name, entry.own_name, entry.upstream)
        };
        let mut lines: Vec<_> = exact.iter().map(describe).collect();
        if exact.is_empty() {
            lines.push(format!("No upstream lists a tool that would be called `{name}`"));
            let failures =
                self.candidates(name, origin).iter().filter_map(|source| source.absence(ListKind::Tools, origin));
            lines.extend(failures.map(|failure| failure.to_string()).chain(near.iter().map(describe)));
        }
        (exact.iter().any(|entry| obstacle(entry).is_none()), lines)
    }
}
