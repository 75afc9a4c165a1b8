//! Where a rollout stands, in one word: for people, and for a job that waits for its template.

use serde::{Deserialize, Serialize};

use crate::{CheckRole, Ending, OnFailure, Release, Stage, State, Style, Workload};

/// The one that needs a person most comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Standing {
    /// It has failed or was aborted, and the workload is held.
    Failed,
    Blocked,
    AwaitingApproval,
    /// It goes on, but its checks or its pods are in trouble.
    Doubtful,
    Paused,
    Progressing,
    Released,
    #[default]
    Idle,
}

/// What has become of the template that a workload has now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    #[default]
    Pending,
    Releasing,
    Released,
    Rejected,
    /// It is the stable one, which we may have put in the place of its user's.
    Reverted,
    Unmanaged,
}

impl State {
    pub fn standing(&self) -> Standing {
        let last = self.progress.release.as_ref();
        let ending = last.and_then(|release| release.ending);
        let stepping = self.running().filter(|_| ending.is_none());
        let tally = stepping.map(|release| &release.tally);
        let has_failed = tally.is_some_and(|tally| tally.failure.is_some());
        let refusing = (self.gate()).filter(|_| tally.is_some_and(|tally| tally.refusal.is_some()));
        let is_rejected = self.has_claim() && ending.is_some_and(Ending::rejects_revision);
        if self.problem.is_some() {
            Standing::Blocked
        } else if is_rejected || self.is_held_for_a_failure() {
            Standing::Failed
        } else if self.is_paused() || self.is_suspended() {
            Standing::Paused
        } else if has_failed
            || self.is_in_doubt()
            || refusing.is_some_and(|gate| gate.role == CheckRole::PreRollout)
        {
            Standing::Doubtful
        } else if refusing.is_some()
            || matches!(self.progress.stage, Stage::Paused { until: None, .. })
        {
            Standing::AwaitingApproval
        } else if self.progress.stage != Stage::Idle {
            Standing::Progressing
        } else if self.progress.set_up && ending == Some(Ending::Promoted) {
            Standing::Released
        } else {
            Standing::Idle
        }
    }

    pub(crate) fn is_held_for_a_failure(&self) -> bool {
        let is_held = |release: &Release| release.requests.pause && release.tally.failure.is_some();
        self.on_failure() == OnFailure::Hold && self.in_steps().is_some_and(is_held)
    }

    /// It holds only once every decision on this workload has been recorded.
    pub fn fate(&self, workload: &Workload) -> Fate {
        let last = self.progress.release.as_ref();
        let rejects = |release: &Release| release.rejects(&workload.revision);
        // A policy's revert is on record just as a user's is.
        let may_revert = (self.plan.as_ref()).is_some_and(|plan| {
            plan.policy.may_revert && matches!(plan.style, Style::Partition | Style::BlueGreen)
        });
        let reverts = |release: &Release| {
            release.ending == Some(Ending::RolledBack)
                && release.is_stable(&workload.revision)
                && (release.reverted || may_revert)
        };
        if self.mode.lets_go() {
            Fate::Unmanaged
        } else if last.is_some_and(rejects) {
            Fate::Rejected
        } else if self.running().is_some() {
            Fate::Releasing
        } else if workload.held || self.has_claim() || !self.progress.set_up {
            Fate::Pending
        } else if last.is_some_and(reverts) {
            Fate::Reverted
        } else {
            Fate::Released
        }
    }
}
