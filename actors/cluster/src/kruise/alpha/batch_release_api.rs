//! `BatchRelease` in `rollouts.kruise.io/v1alpha1`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::api::Target;
use crate::kruise::batch_release_api::{BatchReleaseStatus, ReleasePlan};

#[derive(Clone, Debug, CustomResource, JsonSchema, Serialize, Deserialize)]
#[kube(
    group = "rollouts.kruise.io",
    version = "v1alpha1",
    kind = "BatchRelease",
    namespaced,
    status = "BatchReleaseStatus",
    doc = "Shows the batches of a running release. Tranche writes it, and takes no orders from it.",
    printcolumn = r#"{"name":"KIND","type":"string","jsonPath":".spec.targetReference.workloadRef.kind"}"#,
    printcolumn = r#"{"name":"PHASE","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"BATCH","type":"integer","jsonPath":".status.canaryStatus.currentBatch"}"#,
    printcolumn = r#"{"name":"BATCH-STATE","type":"string","jsonPath":".status.canaryStatus.batchState"}"#,
    printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct BatchReleaseSpec {
    pub target_reference: Target,
    pub release_plan: ReleasePlan,
}
