//! Metrics, logs, traces and the audit trail.

pub mod activity;
mod audit;
pub mod logs;
mod metrics;
mod record;
mod series;
mod slot;
mod span;
mod tracer;

pub use audit::Audit;
pub use metrics::METRICS;
pub use record::{Details, Record};
pub use series::{Era, Lane, Outcome, Series};
pub use slot::Slot;
pub use tracer::Tracer;
