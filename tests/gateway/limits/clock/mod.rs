//! Lifetimes and long waits, on a clock that is put forward. `.ci/run` installs libfaketime and runs these.

mod access;
mod clients;
mod cluster;
mod pace;
mod retries;
mod upstreams;

use super::*;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// How far short of a limit a test stops, to see that it has not been reached.
const MARGIN: i64 = PATIENCE.as_secs() as i64;

/// Keeps a health check that is under way during a skip from counting as failed.
const UNHURRIED: &str = "timeouts = { connect = '9y', list = '9y', call = '9y', idle = '9y', keep_alive = '9y' }\n";

async fn start(era: Era, rest: &str) -> (Mock, Gateway) {
    let upstream = Mock::start(era, &["echo", "odd"]).await;
    let gateway = Clock::default().start(&(upstream.table("up") + UNHURRIED + rest)).await;
    (upstream, gateway)
}

fn count(upstream: &Mock, fits: impl Fn(&Seen) -> bool) -> usize {
    upstream.state().seen.iter().filter(|seen| fits(seen)).count()
}

/// Gives the gateway time to begin a wait, or to do what it should not do yet.
async fn linger() {
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
}

/// `count` must grow once `seconds` have passed, and not before.
async fn assert_grows_after(gateway: &Gateway, seconds: i64, count: impl AsyncFn() -> usize) {
    assert_grows_between(gateway, 1000 * (seconds - MARGIN), 1000 * seconds, count).await;
}

/// The same on a slow clock.
async fn assert_paced(gateway: &Gateway, milliseconds: i64, count: impl AsyncFn() -> usize) {
    assert_grows_between(gateway, milliseconds / 2, milliseconds, count).await;
}

async fn assert_grows_between(gateway: &Gateway, early_ms: i64, due_ms: i64, count: impl AsyncFn() -> usize) {
    let before = count().await;
    gateway.skip_ms(early_ms).await;
    count().await;
    linger().await;
    assert_eq!(count().await, before, "too early");
    gateway.skip_ms(due_ms - early_ms + 1).await;
    let mut overdue = Some(tokio::time::Instant::now() + PATIENCE / 3);
    eventually("the count to grow", async || {
        // On a busy machine the wait may have begun only after the first skip.
        if overdue.take_if(|at| *at < tokio::time::Instant::now()).is_some() {
            gateway.skip_ms(early_ms).await;
        }
        count().await > before
    })
    .await;
}
