//! What a release is to do. Every API and strategy is translated into a [`Plan`].

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::decide::after;
use crate::{Amount, Check, ObjectRef, Policy, Routing, Traffic, Weight, is_default};

pub type WorkloadRef = ObjectRef;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub workload: WorkloadRef,
    pub style: Style,
    /// Without it, tasks that concern Services and routes are passed over.
    pub routing: Option<Routing>,
    /// Routes that several rollouts have in common, by name. A release joins them with its first
    /// ready batch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_routes: Option<String>,
    /// How many new pods may be unready in a batch that counts as ready.
    pub tolerance: Amount,
    /// What new pods carry until they are promoted.
    #[serde(default, skip_serializing_if = "PodMetadata::is_empty")]
    pub pod_metadata: PodMetadata,
    /// Putting the stable template back is a release of its own, through the same steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rolls_back_in_batches: bool,
    /// Of the policy's checks, only the gates before the release are kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skips_analysis: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Policy,
    /// Builds what exists at rest.
    pub setup: Vec<Task>,
    /// Starts each release.
    pub opening: Vec<Task>,
    pub steps: Vec<Step>,
    /// After the last step. Unlike an ending, it can still be paused and is still checked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub before_promotion: Vec<Task>,
    pub endings: BTreeMap<Ending, Vec<Task>>,
    /// Leaves the old routes when the plan moves to other ones mid-release.
    pub rerouting: Vec<Task>,
    /// Undoes the set-up when the rollout is disabled or deleted.
    pub teardown: Vec<Task>,
}

impl Plan {
    /// Steps are numbered from 1.
    pub fn step(&self, number: usize) -> Option<&Step> {
        self.steps.get(number.checked_sub(1)?)
    }

    /// The traffic in force during a step. A step that names none keeps the previous one's.
    pub fn traffic_at(&self, number: usize) -> Option<&Traffic> {
        self.routing.as_ref()?;
        let so_far = self.steps.iter().take(number);
        let mut routed = so_far.rev().take_while(|step| !step.unrouted);
        routed.find_map(|step| step.traffic.as_ref())
    }

    pub fn tasks(&self, list: TaskList) -> &[Task] {
        match list {
            TaskList::Setup => &self.setup,
            TaskList::Opening => &self.opening,
            TaskList::BeforeStep(number) => self.step(number).map_or(&[], |step| &step.before),
            TaskList::BeforeTraffic(number) => {
                self.step(number).map_or(&[], |step| &step.before_traffic)
            }
            TaskList::BeforePromotion => &self.before_promotion,
            TaskList::Ending(ending) => self.endings.get(&ending).map_or(&[], Vec::as_slice),
            TaskList::Rerouting { .. } => &self.rerouting,
            TaskList::Teardown => &self.teardown,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodMetadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl PodMetadata {
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }
}

/// Where new pods run. It selects the workload driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Style {
    /// In a temporary copy of the workload.
    Canary,
    /// In the workload, replacing old pods.
    Partition,
    /// In the workload, beside all the old pods.
    BlueGreen,
    /// In the workload, while a permanent copy serves the stable version.
    Primary,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub before: Vec<Task>,
    pub replicas: Amount,
    /// Once the batch is ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub before_traffic: Vec<Task>,
    pub traffic: Option<Traffic>,
    /// Requests follow the pod counts, whatever earlier steps did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unrouted: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    pub pause: Pause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Pause {
    None,
    Seconds(u32),
    UntilApproved,
}

impl Pause {
    pub(crate) fn until(self, since: Timestamp) -> Option<Timestamp> {
        match self {
            Pause::None => Some(since),
            Pause::Seconds(seconds) => Some(after(since, seconds)),
            Pause::UntilApproved => None,
        }
    }
}

/// One change to what is wanted, done when the actor concerned confirms it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    /// Waits until the check passes.
    Gate(Check),
    Establish,
    Prepare,
    /// Brings the new pods to the workload's full size.
    FillUp,
    Promote,
    Retreat,
    /// Puts the stable template back, if a user has asked for that.
    Revert,
    /// Removes what the release created. The workload stays held.
    CleanUp,
    /// Removes what the release created, and lets the workload go.
    Finalize,
    /// Keeps new pods out of the stable Service.
    PinStableService,
    UnpinStableService,
    CreateCanaryService,
    RemoveCanaryService,
    /// Lets the proxies learn of the new version's backend while it has no traffic.
    IntroduceCanary,
    ShiftTraffic(Weight),
    /// Brings old pods back, and lowers the new version's share as they get ready. Done when they
    /// can take it all.
    ReturnTraffic,
    RestoreRoutes,
    /// Done when another rollout still uses them, or else they are restored and drained.
    LeaveSharedRoutes,
    /// Waits out the drain time, if traffic has moved since the last drain.
    Drain,
    /// Lets so many seconds pass.
    Wait(u32),
    /// Makes the primary run the stable revision, with the pods for all the traffic.
    Reinforce,
    /// Makes the workload serve by itself again.
    Restore,
    /// Removes what the set-up built.
    Dismantle,
    /// Makes sure that the workload has no hold which its watch has yet to show.
    CatchUp,
}

/// The ways in which a release ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ending {
    Promoted,
    /// The workload got its stable template back.
    RolledBack,
    Aborted,
    /// A check or a batch failed.
    Failed,
    /// The revision passed, but could not be made stable.
    PromotionFailed,
    /// A newer revision arrived.
    Superseded,
    /// The workload goes on without us.
    HandedBack,
    /// The rollout is gone, and the workload is left paused on what it runs.
    Abandoned,
}

impl Ending {
    /// Whether the workload still carries a revision that must not ship.
    pub fn keeps_hold(self) -> bool {
        self.rejects_revision() || self == Ending::Superseded
    }

    /// Whether the same revision stays unreleased afterwards.
    pub fn rejects_revision(self) -> bool {
        matches!(
            self,
            Ending::Aborted | Ending::Failed | Ending::PromotionFailed
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all_fields = "camelCase")]
pub enum TaskList {
    Setup,
    Opening,
    BeforeStep(usize),
    BeforeTraffic(usize),
    BeforePromotion,
    Ending(Ending),
    Rerouting { keeps_services: bool },
    Teardown,
}
