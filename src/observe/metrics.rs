//! Every Prometheus metric.

use std::sync::LazyLock;

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder,
};

use super::Lane;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics::new().expect("metric names are valid and distinct"));

pub struct Metrics {
    registry: Registry,
    pub(super) requests: IntCounterVec,
    pub(super) duration: HistogramVec,
    pub(super) overhead: Vec<Histogram>,
    pub connections: IntGauge,
    pub in_flight: IntGauge,
    pub buffered_bytes: IntGauge,
    pub followed_bytes: IntGauge,
    pub streams: IntGauge,
    pub feeds: IntGauge,
    pub sessions: IntGauge,
    pub tasks: IntGauge,
    pub refused_connections: IntCounterVec,
    pub reloads: IntCounterVec,
    pub config_valid: IntGauge,
    pub certificate_expiry: IntGauge,
    pub fleet_up: IntGaugeVec,
    pub audit_backlog: IntGauge,
    pub audit_dropped: IntCounter,
    pub spans_dropped: IntCounter,
    pub upstream_up: IntGaugeVec,
    pub upstream_verified: IntGaugeVec,
    pub upstream_endpoints: IntGaugeVec,
    pub upstream_sessions: IntGaugeVec,
    pub child_processes: IntGaugeVec,
    pub parked_calls: IntGaugeVec,
    pub catalog_items: IntGaugeVec,
    pub catalog_withheld: IntGaugeVec,
}

fn add<C: Collector + Clone + 'static>(registry: &Registry, made: prometheus::Result<C>) -> prometheus::Result<C> {
    let collector = made?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}

impl Metrics {
    fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("portico");
        let gauge = |name, help| add(&registry, IntGauge::with_opts(opts(name, help)));
        let gauges = |name, help, labels: &[&str]| add(&registry, IntGaugeVec::new(opts(name, help), labels));
        let counters = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(opts(name, help), labels));
        let histograms = |name, help, labels: &[&str], buckets: &[f64]| {
            add(&registry, HistogramVec::new(HistogramOpts::from(opts(name, help)).buckets(buckets.into()), labels))
        };

        gauges("build_info", "The running version.", &["version"])?
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        let overhead = histograms(
            "overhead_seconds",
            "Time that a request spent in the gateway, waiting for neither upstream nor client.",
            &["lane"],
            &[5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 1e-3, 5e-3, 0.025, 0.1, 1.0],
        )?;
        Ok(Self {
            // The library joins label values with no separator before it hashes them. The method
            // stands between the two free-text labels, and its `/` cannot be part of an upstream's name.
            requests: counters(
                "requests_total",
                "Requests that have ended.",
                &["upstream", "method", "tool", "era", "lane", "outcome"],
            )?,
            duration: histograms(
                "request_duration_seconds",
                "Time from a request's headers to the end of its answer.",
                &["upstream", "method"],
                &[0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0],
            )?,
            overhead: Lane::ALL.iter().map(|lane| overhead.with_label_values(&[lane.label()])).collect(),
            connections: gauge("connections", "Open client connections.")?,
            in_flight: gauge("requests_in_flight", "Requests being served.")?,
            buffered_bytes: gauge("buffered_bytes", "Large request bodies held in memory.")?,
            followed_bytes: gauge("followed_bytes", "Resource URIs that session-era clients follow.")?,
            feeds: gauge("upstream_subscriptions", "Subscriptions to upstreams' resources and tasks.")?,
            streams: gauge("streams", "Open notification streams.")?,
            sessions: gauge("sessions", "Session-era clients held in memory.")?,
            tasks: gauge("async_tasks", "Tasks that are alive in the async runtime.")?,
            refused_connections: counters("connections_refused_total", "Connections turned away.", &["reason"])?,
            reloads: counters("reloads_total", "Configuration reloads.", &["outcome"])?,
            config_valid: gauge("config_valid", "0 while the configuration on disk is refused.")?,
            certificate_expiry: gauge(
                "certificate_expiry_timestamp_seconds",
                "When the served certificate expires; 0 without TLS.",
            )?,
            fleet_up: gauges("fleet_up", "Whether the store that replicas share is reachable.", &["store"])?,
            audit_backlog: gauge("audit_backlog_bytes", "Audit records not yet written.")?,
            audit_dropped: add(
                &registry,
                IntCounter::with_opts(opts("audit_dropped_total", "Audit records dropped.")),
            )?,
            spans_dropped: add(&registry, IntCounter::with_opts(opts("spans_dropped_total", "Spans not exported.")))?,
            upstream_up: gauges("upstream_up", "Whether any endpoint of the upstream is healthy.", &["upstream"])?,
            upstream_verified: gauges(
                "upstream_verified",
                "Whether calls to the upstream are streamed.",
                &["upstream"],
            )?,
            upstream_endpoints: gauges("upstream_endpoints", "Endpoints of the upstream.", &["upstream", "state"])?,
            upstream_sessions: gauges("upstream_sessions", "Open sessions on the upstream.", &["upstream"])?,
            child_processes: gauges("child_processes", "Running processes of the upstream.", &["upstream"])?,
            parked_calls: gauges("parked_calls", "Calls that wait for a client's answer.", &["upstream"])?,
            catalog_items: gauges(
                "catalog_items",
                "Items that the upstream adds to the catalog.",
                &["upstream", "kind"],
            )?,
            catalog_withheld: gauges(
                "catalog_withheld",
                "Items withheld: invalid, clashing or not pinned.",
                &["upstream"],
            )?,
            registry,
        })
    }

    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }

    /// Forgets the gauges that are set at each scrape, so that removed upstreams disappear.
    pub fn clear_upstreams(&self) {
        let health = [&self.upstream_up, &self.upstream_verified, &self.upstream_endpoints];
        let held = [&self.upstream_sessions, &self.child_processes, &self.parked_calls];
        health
            .into_iter()
            .chain(held)
            .chain([&self.catalog_items, &self.catalog_withheld])
            .for_each(|gauges| gauges.reset());
    }
}
