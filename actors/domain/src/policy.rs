//! What a `ReleasePolicy` chooses, and a Canary's own checks, listeners and deadline.

use serde::{Deserialize, Serialize};

use crate::{Analysis, Severity, is_default};

/// It is part of the plan, and fixed once a release has reached its first step or gate. Only what
/// comes from a Canary's spec follows edits after that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    /// The object that it comes from.
    pub name: Option<String>,
    pub on_deletion: OnDeletion,
    /// A template that arrives at zero replicas waits for pods, instead of passing ungated.
    pub gates_at_zero: bool,
    /// Traffic returns to the stable side at once, however few pods that has.
    pub cuts_back_at_once: bool,
    /// The stable template may be written where nothing else brings the old pods back.
    pub may_revert: bool,
    /// Whether a pod that must be deleted to go back is deleted, or named in status. Unset, it is
    /// named only after its user has put the stable template back.
    pub replaces_pods: Option<bool>,
    /// The canary Service selects by every patched label, not only by those that it has already.
    pub appends_pod_selector: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route_deadline_seconds: Option<u32>,
    /// How long a batch may go without one more of its pods getting ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_deadline_seconds: Option<u32>,
    /// How long a step or a gate may wait for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_deadline_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub analysis: Option<Analysis>,
    #[serde(skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    /// Going back to one of so many earlier stable revisions skips pauses and checks.
    #[serde(skip_serializing_if = "is_default")]
    pub rollback_window: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub listeners: Vec<Listener>,
}

/// What follows when checks fail, or a batch misses its deadline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnFailure {
    #[default]
    RollBack,
    Hold,
    Report,
}

/// A hook or a chat that is told of events. It has no say in the release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listener {
    pub name: String,
    pub digest: String,
    pub interest: Interest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Interest {
    /// Events of this severity and above.
    Alerts(Severity),
    Endings,
    Events,
}

impl Policy {
    pub const LARGEST_ROLLBACK_WINDOW: usize = 20;

    /// How many seconds the proxies have to confirm a route. Cloud load balancers take minutes.
    pub fn route_deadline(&self) -> u32 {
        self.route_deadline_seconds.unwrap_or(600)
    }
}

/// What becomes of a held revision when its rollout is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnDeletion {
    #[default]
    HandBack,
    Hold,
    RollBack,
}
