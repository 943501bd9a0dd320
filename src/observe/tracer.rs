//! Sends spans to a receiver, as OTLP/HTTP with JSON.

use std::sync::{Arc, Weak};
use std::time::Duration;

use http::HeaderMap;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio::sync::Notify;

use super::METRICS;
use super::span::Attribute;
use crate::config;
use crate::protocol::headers;

const BATCH: usize = 1000;
/// Batches that wait for export. Further spans are dropped and counted.
const MAX_QUEUED: usize = 50;
const EXPORT_EVERY: Duration = Duration::from_millis(500);

pub struct Tracer {
    pub settings: config::Traces,
    client: reqwest::Client,
    url: url::Url,
    headers: HeaderMap,
    /// What comes before the first span in a request.
    opening: String,
    queue: Mutex<Vec<Batch>>,
    filled: Notify,
}

/// A request body, but for its closing brackets.
struct Batch {
    body: Vec<u8>,
    spans: usize,
}

impl Tracer {
    pub fn start(settings: &config::Traces, client: reqwest::Client, headers: HeaderMap) -> Arc<Self> {
        let mut url = settings.endpoint.0.clone();
        if url.path() == "/" {
            url.set_path("/v1/traces");
        }
        let service = settings.service_name.as_deref().unwrap_or("portico");
        let resource = json!({"attributes": Attribute::list([("service.name", Some(service)), ("service.version", Some(env!("CARGO_PKG_VERSION")))])});
        let opening = format!(
            r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"scope":{{"name":"portico"}},"spans":["#
        );
        let (queue, filled) = Default::default();
        let tracer = Arc::new(Self { settings: settings.clone(), client, url, headers, opening, queue, filled });
        tokio::spawn(keep_exporting(Arc::downgrade(&tracer)));
        tracer
    }

    pub(super) fn push(&self, span: &impl Serialize) {
        let mut queue = self.queue.lock();
        if queue.last().is_none_or(|batch| batch.spans == BATCH) {
            if queue.len() == MAX_QUEUED {
                return METRICS.spans_dropped.inc();
            }
            queue.push(Batch { body: self.opening.clone().into(), spans: 0 });
        }
        let Some(Batch { body, spans }) = queue.last_mut() else { return };
        body.extend((*spans > 0).then_some(b','));
        // Writing to a vector cannot fail.
        let _ = serde_json::to_writer(body, span);
        *spans += 1;
        if *spans == BATCH {
            self.filled.notify_one();
        }
    }

    /// Sends what is queued, and returns whether there was anything, or why it was dropped.
    pub async fn export(&self) -> Result<bool, String> {
        let mut batches = std::mem::take(&mut *self.queue.lock()).into_iter();
        let had_any = batches.len() > 0;
        while let Some(Batch { mut body, spans }) = batches.next() {
            body.extend(b"]}]}]}");
            let request = self.client.post(self.url.clone()).headers(self.headers.clone());
            let sent = request.header(http::header::CONTENT_TYPE, headers::JSON).body(body).send().await;
            if let Err(error) = sent.and_then(reqwest::Response::error_for_status) {
                METRICS.spans_dropped.inc_by((spans + batches.map(|batch| batch.spans).sum::<usize>()) as u64);
                return Err(error.without_url().to_string());
            }
        }
        Ok(had_any)
    }
}

async fn keep_exporting(tracer: Weak<Tracer>) {
    let mut is_failing = false;
    while let Some(tracer) = tracer.upgrade() {
        let _ = tokio::time::timeout(EXPORT_EVERY, tracer.filled.notified()).await;
        match tracer.export().await {
            Ok(had_any) => is_failing &= !had_any,
            Err(cause) if !std::mem::replace(&mut is_failing, true) => tracing::warn!(cause, "cannot export spans"),
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // It never yields, so nothing is exported.
    #[tokio::test]
    async fn a_span_past_the_backlog_is_dropped_and_counted() {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let settings = toml::from_str("endpoint = 'http://127.0.0.1:1'").unwrap();
        let client = reqwest::Client::builder().tls_certs_only([]).build().unwrap();
        let tracer = Tracer::start(&settings, client, HeaderMap::new());
        (0..50_001).for_each(|span| tracer.push(&span));
        let queued: usize = tracer.queue.lock().iter().map(|batch| batch.spans).sum();
        assert_eq!((queued, METRICS.spans_dropped.get()), (50_000, 1));
    }
}
