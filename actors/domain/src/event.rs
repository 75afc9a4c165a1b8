//! What happened. These types are the log's format: add to them, never change them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Amount, Change, Check, Checkpoint, Counts, Ending, Finding, Measurement, Overruled, Plan,
    PodCount, Problem, Revision, Routing, Stable, State, Task, Traffic, Verb,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data", rename_all_fields = "camelCase")]
pub enum Event {
    PlanAccepted {
        plan: Box<Plan>,
        /// It asks less of the running release than the plan before did.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        eases: bool,
        by: Option<String>,
    },
    /// The log was lost or behind, or a peer had the rollout. What happened up to the checkpoint is
    /// not in it.
    Adopted {
        plan: Box<Plan>,
        checkpoint: Box<Checkpoint>,
    },
    /// It is as the peer's checkpoint says, and a further write to it is a repair.
    WorkloadTakenOver {},
    RoutesTakenOver {},
    Blocked(Problem),
    Unblocked {},
    RolloutPaused {
        by: Option<String>,
    },
    RolloutResumed {
        by: Option<String>,
    },
    RolloutDisabled {
        by: Option<String>,
    },
    RolloutDeleted {},

    SetupStarted {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        revision: Option<Revision>,
    },
    SetupCompleted {},
    TeardownStarted {},
    TeardownCompleted {},
    TaskStarted {
        task: Task,
        /// Its place in the plan's list, from 0.
        index: usize,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        until: Option<Timestamp>,
    },
    TaskCompleted {
        task: Task,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pod_hash: Option<String>,
    },
    /// It missed the progress deadline, and its list goes on without it.
    TaskWaived {
        task: Task,
        reason: String,
    },
    /// The proxies never confirmed the restored routes, and the ending goes on without that.
    ConfirmationWaived {},

    ReleaseStarted {
        release: u32,
        revision: Revision,
        stable: Option<Stable>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replicas: Option<u32>,
        images: Vec<String>,
        /// Against the stable template.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        changes: Vec<Change>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        annotations: BTreeMap<String, String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rollout_id: Option<String>,
        /// In a rollback by batches: the pods that had never left this revision.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        kept: Option<u32>,
        /// It came before the last release's rollback had brought a stable pod back.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        cuts_rollback_short: bool,
        plan: Box<Plan>,
        by: Option<String>,
    },
    /// The template changed and was not held, so the workload took it up by itself.
    ReleaseSkipped {
        revision: Revision,
        replicas: u32,
        images: Vec<String>,
        /// Against the stable template.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        changes: Vec<Change>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        annotations: BTreeMap<String, String>,
    },
    RolloutIdChanged {
        rollout_id: Option<String>,
    },
    StepStarted {
        step: usize,
    },
    BatchStarted {
        step: usize,
        replicas: Amount,
    },
    /// More new pods are ready than ever before. Recorded only under a progress deadline.
    BatchProgressed {
        step: usize,
        ready: u32,
    },
    BatchReady {
        step: usize,
        pods: PodCount,
        pod_hash: Option<String>,
        /// The rollout id that its pods were given.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        labelled: Option<String>,
    },
    /// After the gates that come before a step's traffic.
    RoutingStarted {
        step: usize,
    },
    RoutesEnsured {
        step: usize,
        traffic: Traffic,
    },
    /// The shared routes of this name are in force, with this release among their users.
    RoutesShared {
        step: usize,
        name: String,
    },
    ChecksStarted {
        step: usize,
        checks: Vec<Check>,
    },
    ChecksMeasured {
        step: usize,
        finding: Finding,
        measurements: Vec<Measurement>,
        /// With this round.
        counts: Counts,
    },
    GateRefused {
        measurement: Measurement,
        /// The release's failed rounds, with this one if it counts.
        failed: u32,
    },
    /// A user has asked for promotion, or the policy only reports failures.
    GateSkipped {
        gate: String,
    },
    /// It opens by another definition than the release began with.
    GateRedefined {
        measurement: Measurement,
    },
    /// A user has opened a gate in its hook's stead.
    GateApproved {
        gate: String,
        revision: Revision,
        #[serde(flatten)]
        steered: Steered,
    },
    ChecksPassed {
        step: usize,
    },
    PauseStarted {
        step: usize,
        /// Absent if only an approval ends it.
        until: Option<Timestamp>,
    },
    PauseElapsed {
        step: usize,
    },
    StepApproved {
        step: usize,
        revision: Revision,
        command: String,
        via: Via,
        #[serde(default, skip_serializing_if = "crate::is_default")]
        cuts_pause_short: bool,
        reason: Option<String>,
        by: String,
    },
    StepJumped {
        from: usize,
        to: usize,
        #[serde(flatten)]
        steered: Steered,
    },
    ReleasePaused(Steered),
    ReleaseResumed(Steered),
    PromotionRequested(Steered),
    RetryRequested(Steered),
    WorkloadScaled {
        from: u32,
        to: u32,
    },
    ReroutingStarted {
        /// Only the routes change, so the stable Service stays pinned meanwhile.
        keeps_services: bool,
    },
    ReroutingCompleted {},

    /// The revision was stable not long ago, so its pauses, gates and checks are skipped.
    RollbackWindowEntered {},
    /// The gates before promotion come next.
    StepsPassed {},
    PromotionStarted {},
    RollbackStarted {
        by: Option<String>,
    },
    ReleaseAborted(Steered),
    UndoStarted(Steered),
    /// The rollout was deleted, and its policy has the stable template put back.
    RollbackOrdered {},
    /// The rollout was deleted, and its policy keeps the held revision from shipping.
    ReleaseAbandoned {},
    ReleaseFailed {
        reason: String,
    },
    /// It has failed, and its policy has it wait for a user.
    ReleaseHeld {
        reason: String,
    },
    /// It has failed, and its policy lets it go on.
    FailureReported {
        reason: String,
    },
    PromotionFailed {
        reason: String,
    },
    ReleaseSuperseded {
        revision: Revision,
        by: Option<String>,
    },
    HandBackStarted {
        cause: HandBackCause,
        /// The one revision that this lets go. None if the workload is gone.
        revision: Option<Revision>,
        /// That revision will serve, and has not passed its gates.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        ungated: bool,
        /// Who disabled the rollout.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
    },
    ReleaseEnded {
        outcome: Ending,
    },

    CommandRefused {
        command: String,
        verb: Verb,
        why: String,
        by: String,
    },
    DriftRepaired {
        change: String,
        /// The field manager that had last written what was repaired.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        writer: Option<String>,
    },
    EditOverruled(Overruled),
    /// All that the earlier events come to, so that retention may remove them.
    StateRecorded(Box<State>),

    /// In the stream of a Deployment that has no rollout: what its annotation asks for.
    PartitionRequested {
        revision: Revision,
        images: Vec<String>,
        partition: Amount,
        paused: bool,
        replicas: u32,
    },
    PartitionReached {
        pods: u32,
    },
    PartitionLifted {},

    /// In the stream of routes that rollouts share: who uses them, and what they are to do.
    SharedRoutesRequested {
        rollouts: Vec<String>,
        routing: Routing,
        traffic: Traffic,
    },
    SharedRoutesEnsured {},
    SharedRoutesWithdrawn {
        reason: String,
    },
    SharedRoutesRestored {},

    /// In a listener's own stream: it has had the rollout's events up to this one.
    Delivered {
        through: u64,
        /// Why it did not take that one, which is not sent again.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        refusal: Option<String>,
    },
}

impl Event {
    /// The schema version that this code writes.
    pub const VERSION: u32 = 1;

    /// The Kubernetes user whose act this records, if it was not the controller's own.
    pub fn user(&self) -> Option<&str> {
        match self {
            Event::PlanAccepted { by, .. }
            | Event::RolloutPaused { by }
            | Event::RolloutResumed { by }
            | Event::RolloutDisabled { by }
            | Event::ReleaseStarted { by, .. }
            | Event::RollbackStarted { by }
            | Event::HandBackStarted { by, .. }
            | Event::ReleaseSuperseded { by, .. } => by.as_deref(),
            Event::StepApproved { by, .. }
            | Event::CommandRefused { by, .. }
            | Event::EditOverruled(Overruled { by, .. }) => Some(by),
            _ => self.steered().map(|steered| steered.by.as_str()),
        }
    }

    pub(crate) fn steered(&self) -> Option<&Steered> {
        match self {
            Event::StepJumped { steered, .. }
            | Event::GateApproved { steered, .. }
            | Event::ReleasePaused(steered)
            | Event::ReleaseResumed(steered)
            | Event::PromotionRequested(steered)
            | Event::RetryRequested(steered)
            | Event::ReleaseAborted(steered)
            | Event::UndoStarted(steered) => Some(steered),
            _ => None,
        }
    }
}

/// The command behind an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Steered {
    pub command: String,
    pub reason: Option<String>,
    pub by: String,
    /// It lets a release go on that was held for a failure.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub pardons: bool,
    /// Only of a direct abort, whose `by` is its sender's own word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<Via>,
    /// When its sender carried it out, by their clock.
    #[serde(default, rename = "doneAt", skip_serializing_if = "Option::is_none")]
    pub done_at: Option<Timestamp>,
}

/// How a command arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Via {
    ReleaseCommand,
    /// Admission cannot stamp it, so its sender is known only by field manager, or by their word.
    StatusPatch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HandBackCause {
    RolloutDisabled,
    RolloutDeleted,
    WorkloadGone,
    HoldRemoved,
    HoldBypassed,
    /// The held template is the one that serves, or nothing serves.
    NothingToRelease,
}
