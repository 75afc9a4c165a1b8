//! The status of `rollouts.kruise.io/v1beta1`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::api::is_default;
pub use crate::own_status::{TrancheStatus, WorkloadStatus};

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Initial, Healthy, Progressing, Disabling, Disabled or Terminating.
    #[serde(default, skip_serializing_if = "is_default")]
    pub phase: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    pub current_step_index: i32,
    pub current_step_state: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary_status: Option<CanaryStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blue_green_status: Option<BlueGreenStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tranche: Option<TrancheStatus>,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CanaryStatus {
    #[serde(flatten)]
    pub steps: StepStatus,
    /// The identity of the template being released.
    pub canary_revision: String,
    pub canary_replicas: i32,
    pub canary_ready_replicas: i32,
}

/// [`CanaryStatus`] under other names.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "Where a blue-green release stands.")]
pub struct BlueGreenStatus {
    #[serde(flatten)]
    pub steps: StepStatus,
    /// The identity of the template being released.
    pub updated_revision: String,
    pub updated_replicas: i32,
    pub updated_ready_replicas: i32,
}

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StepStatus {
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_workload_generation: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "observedRolloutID")]
    pub observed_rollout_id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout_hash: String,
    /// The revision label of the old pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stable_revision: String,
    /// The revision label of the new pods.
    pub pod_template_hash: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub current_step_index: i32,
    pub next_step_index: i32,
    /// Setting it to StepReady approves a paused step.
    pub current_step_state: String,
    pub finalising_step: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

impl From<CanaryStatus> for BlueGreenStatus {
    fn from(status: CanaryStatus) -> BlueGreenStatus {
        BlueGreenStatus {
            steps: status.steps,
            updated_revision: status.canary_revision,
            updated_replicas: status.canary_replicas,
            updated_ready_replicas: status.canary_ready_replicas,
        }
    }
}

impl RolloutStatus {
    /// The status of its style, whichever that is.
    pub fn of_style(&self) -> Option<CanaryStatus> {
        let blue_green = self.blue_green_status.clone().map(|status| CanaryStatus {
            steps: status.steps,
            canary_revision: status.updated_revision,
            canary_replicas: status.updated_replicas,
            canary_ready_replicas: status.updated_ready_replicas,
        });
        blue_green.or_else(|| self.canary_status.clone())
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|found| found.r#type == kind)
    }
}
