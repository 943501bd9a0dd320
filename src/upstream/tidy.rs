//! Ends what has been idle for too long, and renews what the fleet must not forget.

use std::sync::Weak;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::Upstream;

const TIDY_EVERY: Duration = Duration::from_secs(2);

/// Outlives the upstream's retirement, for as long as calls are using it.
pub async fn tidy(upstream: Weak<Upstream>, mut connections: watch::Receiver<u64>) {
    let mut last_claimed = Instant::now();
    loop {
        let has_reconnected = tokio::time::timeout(TIDY_EVERY, connections.changed()).await.is_ok();
        let Some(upstream) = upstream.upgrade() else { return };
        if has_reconnected || last_claimed.elapsed() > upstream.claim_lifetime() / 3 {
            last_claimed = Instant::now();
            upstream.reclaim().await;
        }
        upstream.see_off();
        upstream.parking.reap();
        upstream.sessions.reap(&upstream.endpoints());
        upstream.endpoints.load().iter().filter_map(|endpoint| endpoint.http.as_ref()).for_each(|http| http.prune());
    }
}
