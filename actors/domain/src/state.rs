//! Where a rollout stands: the fold of its events.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::decide::after;
use crate::{
    Check, CheckRole, Ending, Finding, Mark, Mode, OnFailure, Overruled, Plan, Pods, Policy,
    Problem, Reach, Rounds, Routes, Style, Tally, Task, TaskList, Weight, Wish, Worker, is_default,
};

/// It is part of an event, so like one it only gains fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The number of events folded so far.
    pub seq: u64,
    pub plan: Option<Arc<Plan>>,
    pub mode: Mode,
    pub problem: Option<Problem>,
    pub progress: Progress,
    /// The checkpoint last adopted, which stays on the object until status is next written.
    pub adopted: Option<Mark>,
    /// The event that adopted it, if it was a peer's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_over_at: Option<u64>,
    /// The newest commands, oldest first.
    pub answers: VecDeque<Answer>,
}

/// The part of the state that cannot be read off the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub set_up: bool,
    /// The running release, or else the last one.
    pub release: Option<Release>,
    pub stage: Stage,
    /// The event that entered the stage.
    pub stage_seq: u64,
    pub pods: Wish<Option<Pods>>,
    pub routes: Wish<Routes>,
    /// The new version's share of traffic, as last confirmed.
    pub weight: Weight,
    /// Traffic has moved since the last drain.
    pub undrained: bool,
    /// The proxies were given up on: see [`Event::ConfirmationWaived`](crate::Event).
    pub waived: bool,
    /// The workload's template, as last recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<Revision>,
    /// The last one on record, while the workload is held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overruled: Option<Overruled>,
    /// The revisions that were stable before the present one, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub once_stable: Vec<Revision>,
    /// Up to this release, a lost log may have had changes to the routes that are not known here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_doubt_through: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Idle,
    /// Before the task at `next`, or at the end of the list.
    Between {
        list: TaskList,
        next: usize,
    },
    Working {
        list: TaskList,
        index: usize,
        task: Task,
        until: Option<Timestamp>,
    },
    Upgrading,
    Routing,
    Routed,
    Checking,
    Checked,
    Paused {
        since: Timestamp,
        until: Option<Timestamp>,
    },
    Passed,
    /// The old routes are left, and the new plan can be taken.
    Rerouted,
}

impl Stage {
    pub fn list(&self) -> Option<TaskList> {
        match self {
            Stage::Between { list, .. } | Stage::Working { list, .. } => Some(*list),
            _ => None,
        }
    }

    pub(crate) fn is_rerouting(&self) -> bool {
        matches!(self.list(), Some(TaskList::Rerouting { .. }))
    }

    /// Whose answer ends this stage.
    pub fn awaits(&self) -> Option<Worker> {
        match self {
            Stage::Working { task, .. } => task.worker(),
            Stage::Upgrading => Some(Worker::Workload),
            Stage::Routing => Some(Worker::Routing),
            Stage::Checking => Some(Worker::Analysis),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// Counts the rollout's releases from 1.
    pub number: u32,
    pub revision: Revision,
    pub stable: Option<Stable>,
    pub pod_hash: Option<String>,
    /// The step reached; 0 before the first.
    pub step: usize,
    /// Going back a step takes no new pod away.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reach: Reach,
    /// At some size of the workload, a batch has taken every pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub took_all: bool,
    /// The name that its user gave it, for its pods to carry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout_id: Option<String>,
    /// In a rollback by batches: the pods that had never left this revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<u32>,
    /// The ready pods that the last ready batch had to have.
    pub required_pods: u32,
    pub promotion: Promotion,
    /// The workload's size, as last recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: Requests,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tally: Tally,
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_rollback_window: bool,
    /// A peer began it, so its objects may have the peer's names and none of our notes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_inherited: bool,
    /// The most new pods that were on record as ready at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub most_ready: u32,
    /// When that last rose, or the release was let go on. Deadlines count from then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progressed_at: Option<Timestamp>,
    pub ending: Option<Ending>,
    /// Why it takes that ending.
    pub reason: Option<String>,
    /// The stable template was put back by us, not by its user.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reverted: bool,
    /// The revision that a hand-back lets go.
    pub handed_back: Option<Revision>,
    pub started_at: Timestamp,
    pub changed_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

/// What users have asked of a release by command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    pub pause: bool,
    pub promote: bool,
    pub retry: bool,
    pub undo: bool,
    /// By its policy. That is tried once.
    #[serde(skip_serializing_if = "is_default")]
    pub rollback: bool,
}

impl Release {
    pub(crate) fn note_reach(&mut self) {
        let replicas = self.replicas.unwrap_or_default();
        self.took_all |= replicas > 0 && self.reach.of(replicas) == replicas;
    }

    pub(crate) fn skips_checks(&self) -> bool {
        self.requests.promote || self.in_rollback_window
    }

    /// Whether its workload is ours for now: it runs, or has left a hold.
    pub fn has_claim(&self) -> bool {
        self.ended_at.is_none() || self.ending.is_some_and(Ending::keeps_hold)
    }

    /// Whether its ending keeps this revision from being released again.
    pub(crate) fn rejects(&self, revision: &Revision) -> bool {
        self.revision == *revision
            && !self.requests.retry
            && self.ending.is_some_and(Ending::rejects_revision)
    }

    /// Whether Flagger had replaced the stable template, of which it keeps no record.
    pub fn has_no_way_back(&self) -> bool {
        self.is_inherited && self.stable.iter().any(Stable::is_unrecorded)
    }

    pub fn is_stable(&self, revision: &Revision) -> bool {
        self.stable.as_ref().map(|stable| &stable.revision) == Some(revision)
    }
}

/// How far the workload itself has been moved to the release's revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Promotion {
    NotStarted,
    Started,
    Done,
}

/// Our own identity of a pod template.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision(pub String);

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stable {
    pub revision: Revision,
    /// The label value that Kubernetes gave its pods.
    pub pod_hash: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub command: String,
    pub refusal: Option<String>,
}

impl State {
    /// How many commands the state remembers. Fewer than this may await their answer at a time.
    pub const REMEMBERED_COMMANDS: usize = 32;

    /// The release that has started and not ended.
    pub fn running(&self) -> Option<&Release> {
        let release = self.progress.release.as_ref();
        release.filter(|release| release.ended_at.is_none())
    }

    /// The running release, until it has taken an ending.
    pub fn in_steps(&self) -> Option<&Release> {
        self.running().filter(|release| release.ending.is_none())
    }

    /// Whether the plan's workload is ours for now: mid-release, or held after one.
    pub fn has_claim(&self) -> bool {
        (self.progress.release.as_ref()).is_some_and(Release::has_claim)
    }

    pub(crate) fn on_failure(&self) -> OnFailure {
        (self.plan.as_ref()).map_or_else(OnFailure::default, |plan| plan.policy.on_failure)
    }

    /// Whether everything is undone, so that the object may go.
    pub fn has_let_go(&self) -> bool {
        self.mode.lets_go() && self.progress.stage == Stage::Idle && !self.progress.set_up
    }

    /// Whether a user has paused the release, by its spec or by command. A later promotion beats both.
    pub fn is_paused(&self) -> bool {
        self.running().is_some_and(|release| {
            let asked = release.requests;
            let by_spec = self.mode == Mode::Paused && !asked.promote;
            release.ending.is_none() && (asked.pause || by_spec)
        })
    }

    pub(crate) fn has_primary(&self) -> bool {
        (self.plan.as_ref()).is_some_and(|plan| plan.style == Style::Primary)
    }

    /// Whether nothing is to be started, checked or repaired. An ending finishes all the same.
    pub fn is_suspended(&self) -> bool {
        let is_still = self.running().is_none() || self.is_paused();
        self.has_primary() && self.mode == Mode::Paused && is_still
    }

    /// Whether the release may not move towards more pods or traffic.
    pub fn is_halted(&self) -> bool {
        let going_forward = self.in_steps().is_some() && !self.progress.stage.is_rerouting();
        going_forward && (self.problem.is_some() || self.is_paused() || self.mode.lets_go())
    }

    /// The policy, once a release has come too far to take another.
    pub fn fixed_policy(&self) -> Option<&Policy> {
        let has_begun = self.running()?.step > 0 || self.gate().is_some();
        Some(&self.plan.as_ref()?.policy).filter(|_| has_begun)
    }

    /// When time alone will next make an event.
    pub fn deadline(&self) -> Option<Timestamp> {
        match self.progress.stage {
            _ if self.is_halted() || self.measured_pause().is_some() => None,
            Stage::Paused { since, until: None } => self.approval_deadline(since),
            Stage::Working {
                task: Task::Gate(_),
                until,
                ..
            } => {
                until?;
                until.max(self.approval_deadline(Timestamp::MIN))
            }
            _ if self.is_restoring_routes() => None,
            Stage::Working { until, .. } | Stage::Paused { until, .. } => until,
            _ => None,
        }
    }

    /// It counts anew when a halted release is let go on.
    fn approval_deadline(&self, since: Timestamp) -> Option<Timestamp> {
        let start = since.max(self.running()?.progressed_at.unwrap_or(since));
        Some(after(
            start,
            self.plan.as_ref()?.policy.approval_deadline_seconds?,
        ))
    }

    /// Whether the checks are running, and their last round was no pass.
    pub(crate) fn is_in_doubt(&self) -> bool {
        let last = self
            .rounds()
            .and(self.running())
            .and_then(|r| r.tally.last.as_ref());
        last.is_some_and(|last| last.finding != Finding::Passed)
    }

    /// When the wait for a batch, or for a primary, is given up.
    pub fn progress_deadline(&self) -> Option<Timestamp> {
        let release = self
            .running()
            .filter(|release| release.replicas != Some(0))?;
        let seconds = self.plan.as_ref()?.policy.progress_deadline_seconds?;
        let start = release
            .changed_at
            .max(release.progressed_at.unwrap_or(Timestamp::MIN));
        let awaits_pods = match &self.progress.stage {
            Stage::Working { task, .. } if self.has_primary() => matches!(
                task,
                Task::FillUp | Task::ShiftTraffic(Weight::ALL) | Task::Promote | Task::Reinforce
            ),
            stage => *stage == Stage::Upgrading,
        };
        awaits_pods.then(|| after(start, seconds))
    }

    /// The checks that are to be running.
    pub fn rounds(&self) -> Option<Rounds> {
        let release = self
            .running()
            .filter(|r| r.ending.is_none() && !r.skips_checks() && !self.is_suspended())?;
        let has_checks = |rounds: &Rounds| {
            let step = self.plan.as_ref().and_then(|plan| plan.step(rounds.step));
            step.is_some_and(|step| !step.checks.is_empty())
        };
        release.tally.running.filter(has_checks)
    }

    /// When the windows of the running checks hold nothing from before this time.
    pub(crate) fn settled_at(&self, start: Timestamp) -> Timestamp {
        let seconds = self.plan.as_ref().and_then(|plan| {
            let mut checks = plan.step(self.rounds()?.step)?.checks.iter();
            checks.find(|check| check.role == CheckRole::Metric)?;
            Some(plan.policy.analysis.as_ref()?.settle_seconds)
        });
        after(start, seconds.unwrap_or(0))
    }

    pub fn gate(&self) -> Option<&Check> {
        match &self.progress.stage {
            Stage::Working {
                task: Task::Gate(check),
                ..
            } => Some(check),
            _ => None,
        }
    }

    /// The start and the milliseconds of a timed pause with checks. Only measured time passes it.
    pub(crate) fn measured_pause(&self) -> Option<(Timestamp, i64)> {
        let Stage::Paused { since, until } = self.progress.stage else {
            return None;
        };
        self.rounds()
            .filter(|rounds| Some(rounds.step) == self.running().map(|r| r.step))?;
        Some((
            since,
            until?.duration_since(since).as_millis().try_into().ok()?,
        ))
    }

    /// When routes that were written at `since` are no longer waited for. Then a step fails, and
    /// a return of traffic goes on unconfirmed.
    pub fn route_deadline(&self, since: Option<Timestamp>) -> Option<Timestamp> {
        let seconds = self.plan.as_ref()?.policy.route_deadline();
        let earliest = match self.progress.stage {
            Stage::Working { until, .. } if self.is_restoring_routes() => until?,
            _ => after(self.running()?.changed_at, seconds),
        };
        since.map(|since| after(since, seconds)).max(Some(earliest))
    }

    pub(crate) fn is_restoring_routes(&self) -> bool {
        matches!(&self.progress.stage, Stage::Working { task, .. } if task.restores_routes())
    }

    /// The `seq` that a worker's answer must name to count.
    pub fn wish_seq(&self, worker: Worker) -> u64 {
        match worker {
            Worker::Workload => self.progress.pods.seq,
            Worker::Routing => self.progress.routes.seq,
            Worker::Analysis => self.progress.stage_seq,
        }
    }

    pub fn answer_to(&self, command: &str) -> Option<&Answer> {
        self.answers.iter().find(|answer| answer.command == command)
    }
}
