//! The spec of `rollouts.kruise.io/v1beta1`.
//!
//! The order of fields and which ones are left out when empty are part of the plan hash.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::matching::{HeaderModifier, RequestMatch};
use super::status_api::RolloutStatus;

#[derive(Clone, Debug, PartialEq, CustomResource, JsonSchema, Serialize, Deserialize)]
#[kube(
    group = "rollouts.kruise.io",
    version = "v1beta1",
    kind = "Rollout",
    namespaced,
    status = "RolloutStatus",
    selectable = ".spec.workloadRef.name",
    doc = "Releases each new version of a workload in steps.",
    printcolumn = r#"{"name":"STATUS","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"CANARY_STEP","type":"integer","jsonPath":".status.currentStepIndex"}"#,
    printcolumn = r#"{"name":"CANARY_STATE","type":"string","jsonPath":".status.currentStepState"}"#,
    printcolumn = r#"{"name":"MESSAGE","type":"string","jsonPath":".status.message"}"#,
    printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RolloutSpec {
    /// The workload to release, in the same namespace.
    pub workload_ref: ObjectRef,
    pub strategy: Strategy,
    /// Lets go of the workload, which then rolls to its template by itself.
    #[serde(default)]
    pub disabled: bool,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    /// Keeps a running release from going further.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary: Option<Canary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blue_green: Option<BlueGreen>,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Canary {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50))]
    pub steps: Vec<Step>,
    /// At most one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traffic_routings: Vec<TrafficRouting>,
    /// How many new pods, or what percentage of them, may be unready in a ready batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_threshold: Option<IntOrString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_pod_template_metadata: Option<PodMetadata>,
    /// Runs the new pods in a second Deployment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enable_extra_workload_for_canary: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub traffic_routing_ref: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_generate_canary_service: bool,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BlueGreen {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50))]
    pub steps: Vec<Step>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traffic_routings: Vec<TrafficRouting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_threshold: Option<IntOrString>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub traffic_routing_ref: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_generate_canary_service: bool,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
pub struct PodMetadata {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// The new version's share of requests, such as "20%". Without it the share stays as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_header_modifier: Option<HeaderModifier>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub matches: Vec<RequestMatch>,
    /// The new pods in all by this step: a number, or a percentage of the workload's replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<IntOrString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
}

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
pub struct Pause {
    /// Seconds. Without it the step waits for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TrafficRouting {
    /// The Service in front of the workload.
    pub service: String,
    /// How long proxies get to stop using the new pods before those go.
    #[serde(default = "default_grace", skip_serializing_if = "is_default")]
    pub grace_period_seconds: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingress: Option<Ingress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<Gateway>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub custom_network_refs: Vec<ObjectRef>,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ingress {
    #[serde(default, skip_serializing_if = "is_default")]
    pub class_type: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gateway {
    /// The HTTPRoute that sends requests to the Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_route_name: Option<String>,
}

fn default_grace() -> i32 {
    3
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
