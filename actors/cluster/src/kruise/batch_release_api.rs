//! `BatchRelease` in `rollouts.kruise.io/v1beta1`.
//!
//! The order of the plan's fields and which ones are left out when empty are part of its hash.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::api::{ObjectRef, PodMetadata, is_default};
use super::status_api::Condition;

#[derive(Clone, Debug, CustomResource, JsonSchema, Serialize, Deserialize)]
#[kube(
    group = "rollouts.kruise.io",
    version = "v1beta1",
    kind = "BatchRelease",
    namespaced,
    status = "BatchReleaseStatus",
    doc = "Shows the batches of a running release. Tranche writes it, and takes no orders from it.",
    printcolumn = r#"{"name":"KIND","type":"string","jsonPath":".spec.workloadRef.kind"}"#,
    printcolumn = r#"{"name":"PHASE","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"BATCH","type":"integer","jsonPath":".status.canaryStatus.currentBatch"}"#,
    printcolumn = r#"{"name":"BATCH-STATE","type":"string","jsonPath":".status.canaryStatus.batchState"}"#,
    printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct BatchReleaseSpec {
    pub workload_ref: Option<ObjectRef>,
    pub release_plan: ReleasePlan,
}

#[derive(Clone, Debug, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleasePlan {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub batches: Vec<Batch>,
    /// The batch reached, from 0. Absent once the release is ending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_partition: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default", rename = "rolloutID")]
    pub rollout_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_threshold: Option<IntOrString>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub finalizing_policy: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_pod_template_metadata: Option<PodMetadata>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rolling_style: String,
    pub enable_extra_workload_for_canary: bool,
}

#[derive(Clone, Debug, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Batch {
    pub canary_replicas: IntOrString,
}

#[derive(Clone, Debug, Default, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BatchReleaseStatus {
    /// Preparing, Progressing or Finalizing.
    pub phase: Option<String>,
    pub stable_revision: Option<String>,
    pub update_revision: Option<String>,
    pub observed_generation: Option<i64>,
    #[serde(rename = "observedRolloutID")]
    pub observed_rollout_id: Option<String>,
    pub observed_workload_replicas: Option<i32>,
    pub observed_release_plan_hash: Option<String>,
    pub canary_status: Option<BatchStatus>,
    pub collision_count: Option<i32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BatchStatus {
    pub current_batch: i32,
    /// Upgrading or Ready.
    pub batch_state: Option<String>,
    pub batch_ready_time: Option<Time>,
    pub updated_replicas: Option<i32>,
    pub updated_ready_replicas: Option<i32>,
    pub no_need_update_replicas: Option<i32>,
}
