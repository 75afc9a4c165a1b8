//! What the machine is told. Any input may be repeated: only news makes an event.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Change, DirectAbort, Measurement, Plan, Policy, Progress, Revision, Stable, Via};

#[derive(Clone, Debug)]
pub enum Input {
    Observed(Box<Observation>),
    Commanded(Command),
    /// A reacting actor's answer to the wish with this `seq`.
    Answered {
        worker: Worker,
        seq: u64,
        outcome: Outcome,
    },
    /// A reacting actor changed an object for the wish with this `seq`.
    Wrote {
        worker: Worker,
        seq: u64,
        change: String,
        /// The field manager whose values it replaced.
        writer: Option<String>,
        /// It has had to make the same change before.
        again: bool,
    },
    Measured {
        round: Round,
        /// The workload actor's present answer is that the batch is ready.
        pods_are_ready: bool,
    },
    /// What the gate of the wish with this `seq` said.
    Gated {
        seq: u64,
        measurement: Measurement,
    },
    TimePassed,
}

/// Each of a step's checks, once.
#[derive(Clone, Debug)]
pub struct Round {
    pub seq: u64,
    pub measurements: Vec<Measurement>,
    pub began: Timestamp,
    /// Since when rounds have been made without a break.
    pub awake_since: Timestamp,
}

/// What Kubernetes holds for one rollout, at one moment.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// Absent if the spec is invalid.
    pub plan: Option<Plan>,
    pub mode: Mode,
    pub edited_by: Option<String>,
    pub workload: Option<Workload>,
    pub ready_new_pods: u32,
    pub problem: Option<Problem>,
    /// The object's checkpoint, if it comes from another log or is ahead of this one.
    pub checkpoint: Option<Checkpoint>,
    pub direct_abort: Option<DirectAbort>,
    /// If the workload's promotion is on record, no actor has been told to make it yet.
    pub promotion_is_untold: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    #[default]
    Active,
    Paused,
    Disabled,
    Deleted,
}

impl Mode {
    pub fn lets_go(self) -> bool {
        matches!(self, Mode::Disabled | Mode::Deleted)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    /// The revision of its template.
    pub revision: Revision,
    /// That revision is kept from serving until it is released.
    pub held: bool,
    /// Kubernetes has put that revision in the place of the stable one, in spite of the hold.
    pub bypassed: bool,
    /// What serves now.
    pub stable: Option<Stable>,
    /// Its own status says that something does, and the other watches do not show what.
    pub stable_is_unseen: bool,
    /// The stable side has a pod that can take requests.
    pub available: bool,
    /// A pod of another revision may be able to.
    pub new_pods_serve: bool,
    pub replicas: u32,
    /// How many pods run the stable revision. Counted only where new pods replace them.
    pub stable_pods: u32,
    pub images: Vec<String>,
    /// Against the stable template. Worked out only while no release runs.
    pub changes: Vec<Change>,
    /// Those that were chosen for the log.
    pub annotations: BTreeMap<String, String>,
    pub rollout_id: Option<String>,
    pub changed_by: Option<String>,
    pub overruled: Option<Overruled>,
}

/// An update to a held workload that would have reset what the release had set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overruled {
    pub fields: Vec<String>,
    pub by: String,
}

/// Something that only a user can mend. No step advances meanwhile; endings do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub reason: ProblemKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProblemKind {
    InvalidPlan,
    CheckpointUnreadable,
    NameTaken,
    PolicyConflict,
    InvalidPolicy,
    CheckUnusable,
    /// Found only in logs.
    Unsupported,
    WorkloadMissing,
    WorkloadUnusable,
    ServiceMissing,
    ServiceUnusable,
    RouteMissing,
    RouteUnusable,
}

impl Problem {
    /// Whether a message says no more than that an object is missing. Each such one ends alike.
    pub fn tells_of_absence(message: &str) -> bool {
        message.ends_with(" does not exist")
    }
}

impl ProblemKind {
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem {
            reason: self,
            message: message.into(),
        }
    }
}

/// A place in a log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub log: String,
    pub seq: u64,
}

/// Enough to go on from the same place without the log. Like an event, it only gains fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    #[serde(flatten)]
    pub mark: Mark,
    pub progress: Progress,
    /// The running release's, which may have been edited or deleted since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<Policy>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    /// A command is recorded once for each id.
    pub id: String,
    pub verb: Verb,
    pub revision: Option<Revision>,
    pub step: Option<usize>,
    /// A step can have several, one after another.
    pub gate: Option<String>,
    pub reason: Option<String>,
    pub by: String,
    pub via: Via,
    /// Why the sender cannot have meant what it would do now.
    pub objection: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    Approve,
    Abort,
    /// Release the aborted revision again, from its first step.
    Retry,
    /// Skip the remaining steps, but not the readiness of the present batch.
    Promote,
    Pause,
    Resume,
    /// Put the stable template back.
    Undo,
    /// Go to this step, forwards or backwards.
    Jump(usize),
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Verb::Approve => "approve",
            Verb::Abort => "abort",
            Verb::Retry => "retry",
            Verb::Promote => "promote",
            Verb::Pause => "pause",
            Verb::Resume => "resume",
            Verb::Undo => "undo",
            Verb::Jump(_) => "jump",
        })
    }
}

/// The actors that react to events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Worker {
    Workload,
    Routing,
    Analysis,
}

impl Worker {
    pub fn name(self) -> &'static str {
        match self {
            Worker::Workload => "workload",
            Worker::Routing => "routing",
            Worker::Analysis => "analysis",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done(Facts),
    NotYet(String),
    /// Written, at about this time, and not confirmed by whoever must carry it out.
    Unconfirmed(String, Option<Timestamp>),
    Failed(String),
}

/// What a driver learned on the way.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// The label value that tells new pods from old ones.
    pub pod_hash: Option<String>,
    pub pods: PodCount,
    /// The rollout id that the batch's pods carry.
    pub labelled: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodCount {
    pub wanted: u32,
    /// `wanted`, less the plan's tolerance.
    pub required: u32,
    pub ready: u32,
}
