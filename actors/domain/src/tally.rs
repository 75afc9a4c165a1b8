//! What a release's checks have shown so far.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Check, CheckRole, Finding, Measurement, Verdict};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tally {
    /// The checks that are running. They go on until the next step's start.
    pub running: Option<Rounds>,
    #[serde(flatten)]
    pub counts: Counts,
    /// When a step of this release first had metrics.
    pub metrics_since: Option<Timestamp>,
    /// The last round on record.
    pub last: Option<LastRound>,
    /// The first inconclusive round since one last passed.
    pub doubt_since: Option<Timestamp>,
    /// What the gate that is awaited last said.
    pub refusal: Option<String>,
    /// The gates that pass once, and have.
    pub passed_gates: Vec<String>,
    /// A failure that did not end the release: it is held for that, or goes on regardless.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rounds {
    pub seq: u64,
    pub step: usize,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Counts {
    /// In this step.
    pub passed: u32,
    /// In this release.
    pub failed: u32,
    /// How much of this step's pause has been spent with passing checks.
    pub paused_millis: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastRound {
    pub at: Timestamp,
    pub finding: Finding,
    pub verdicts: Vec<Verdict>,
    /// The measurements that were no pass, in words.
    pub concern: Option<String>,
}

impl Tally {
    pub(crate) fn start(&mut self, rounds: Rounds, checks: &[Check]) {
        let has_metrics = checks.iter().any(|check| check.role == CheckRole::Metric);
        self.metrics_since = self.metrics_since.or(has_metrics.then_some(rounds.since));
        self.running = Some(rounds);
        (self.counts.passed, self.counts.paused_millis) = (0, 0);
        (self.last, self.doubt_since) = (None, None);
    }

    pub(crate) fn note(
        &mut self,
        finding: Finding,
        measurements: &[Measurement],
        counts: Counts,
        at: Timestamp,
    ) {
        self.counts = counts;
        match finding {
            Finding::Passed => self.doubt_since = None,
            Finding::Inconclusive => self.doubt_since = self.doubt_since.or(Some(at)),
            Finding::Failed => {}
        }
        self.last = Some(LastRound {
            at,
            finding,
            verdicts: verdicts(measurements),
            concern: concern(measurements),
        });
    }

    /// A user has let a held release go on.
    pub(crate) fn pardon(&mut self) {
        (self.counts.failed, self.doubt_since, self.failure) = (0, None, None);
        // Or a doubt that goes on would be no news, and have no deadline.
        self.last = None;
    }
}

pub(crate) fn verdicts(measurements: &[Measurement]) -> Vec<Verdict> {
    measurements.iter().map(|one| one.verdict).collect()
}

pub(crate) fn concern(measurements: &[Measurement]) -> Option<String> {
    let others = measurements
        .iter()
        .filter(|one| one.verdict != Verdict::Pass);
    let told: Vec<_> = others.map(ToString::to_string).collect();
    (!told.is_empty()).then(|| told.join(", "))
}
