//! Waiting for conditions.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, MissedTickBehavior};

/// How long anything is awaited unless the caller says otherwise. Generous, for a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Repeats `attempt` until it succeeds, for what offers no watch. After [`PATIENCE`] the error
/// names `what` was awaited, and the last failure.
pub async fn eventually<T, F>(what: &str, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + PATIENCE;
    let mut ticks = tokio::time::interval(Duration::from_millis(100));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut failure = "no answer".to_owned();
    while Instant::now() < deadline {
        ticks.tick().await;
        match tokio::time::timeout_at(deadline, attempt()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => failure = format!("{error:#}"),
            Err(_) => {}
        }
    }
    bail!("waited {PATIENCE:?} for {what}: {failure}")
}
