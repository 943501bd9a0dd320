//! Waits that double from a quarter of a second, with jitter so that replicas do not retry in step.

use std::time::{Duration, Instant};

use crate::call::random_id;

const FIRST: Duration = Duration::from_millis(250);
/// An attempt that lasted this long did not fail at its start.
const STABLE_AFTER: Duration = Duration::from_secs(5);

pub struct Backoff {
    next: Duration,
    most: Duration,
    attempt_began: Instant,
}

impl Backoff {
    pub fn up_to(most: Duration) -> Self {
        Self { next: FIRST, most, attempt_began: Instant::now() }
    }

    pub fn reset(&mut self) {
        self.next = FIRST;
    }

    pub fn step(&mut self) -> Duration {
        let wait = self.next.mul_f32(0.8 + f32::from(random_id() as u8) / 1280.0);
        self.next = (self.next * 2).min(self.most);
        wait
    }

    /// Waits between attempts at something long-lived, starting over after one that lasted.
    pub async fn wait(&mut self) {
        if self.attempt_began.elapsed() > STABLE_AFTER {
            self.reset();
        }
        tokio::time::sleep(self.step()).await;
        self.attempt_began = Instant::now();
    }
}
