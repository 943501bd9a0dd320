//! Gauges that are read off the runtime and the upstreams at each scrape, and so cost nothing between scrapes.

use parking_lot::Mutex;

use crate::call::Origin;
use crate::observe::METRICS;
use crate::protocol::ListKind;
use crate::route::Router;

pub fn scrape(router: &Router) -> String {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let (metrics, origin) = (&*METRICS, Origin::gateway());
    metrics.tasks.set(tokio::runtime::Handle::current().metrics().num_alive_tasks() as i64);
    metrics.clear_upstreams();
    for source in &router.catalog.sources {
        let (name, upstream, endpoints) = (&*source.name, &source.upstream, source.upstream.endpoints());
        let up = endpoints.iter().filter(|endpoint| endpoint.is_up()).count();
        let parts = ListKind::ALL.map(|kind| (kind, source.part(kind, &origin).unwrap_or_default()));
        let by_upstream = [
            (&metrics.upstream_up, usize::from(up > 0)),
            (&metrics.upstream_verified, usize::from(upstream.is_verified())),
            (&metrics.upstream_sessions, upstream.open_sessions()),
            (&metrics.child_processes, upstream.processes()),
            (&metrics.parked_calls, upstream.parked_calls()),
            (&metrics.catalog_withheld, parts.iter().map(|(_, part)| part.faults().count()).sum()),
        ];
        for (gauges, value) in by_upstream {
            gauges.with_label_values(&[name]).set(value as i64);
        }
        // The fixed words are chosen so that no upstream's name joins with one to spell another pair.
        for (state, count) in [("up", up), ("down", endpoints.len() - up)] {
            metrics.upstream_endpoints.with_label_values(&[name, state]).set(count as i64);
        }
        for (kind, part) in parts {
            metrics.catalog_items.with_label_values(&[name, kind.noun()]).set(part.items.len() as i64);
        }
    }
    for (kind, source, _) in router.catalog.clashes(&origin) {
        metrics.catalog_withheld.with_label_values(&[&*source.name]).inc();
        metrics.catalog_items.with_label_values(&[&*source.name, kind.noun()]).dec();
    }
    metrics.render()
}
