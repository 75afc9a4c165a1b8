//! How long to wait before trying again.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

/// Doubles from 50 ms to 10 s, with jitter so that a fleet does not retry in step.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn next_delay(&mut self) -> Duration {
        let ceiling = (50u64 << self.failures.min(8)).min(10_000);
        self.failures = self.failures.saturating_add(1);
        let jitter = RandomState::new().hash_one(self.failures) % (ceiling / 4);
        Duration::from_millis(ceiling - jitter)
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}
