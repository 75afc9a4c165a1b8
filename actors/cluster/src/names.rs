//! The labels, annotations and finalizers that users and their tools can see.

pub const FIELD_MANAGER: &str = "tranche";

pub const POD_HASH_LABEL: &str = "pod-template-hash";
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";

/// Admission is called only for workloads that carry it.
pub const WORKLOAD_TYPE_LABEL: &str = "rollouts.kruise.io/workload-type";
pub const STABLE_REVISION_LABEL: &str = "rollouts.kruise.io/stable-revision";
pub const CANARY_DEPLOYMENT_LABEL: &str = "rollouts.kruise.io/canary-deployment";
/// As an annotation it triggers a release; as a label it names one.
pub const ROLLOUT_ID: &str = "rollouts.kruise.io/rollout-id";
/// Marks a workload as held.
pub const IN_PROGRESS: &str = "rollouts.kruise.io/in-progressing";
pub const CONTROL_INFO: &str = "batchrelease.rollouts.kruise.io/control-info";
pub const PLAN_HASH: &str = "rollouts.kruise.io/hash";
pub const ROLLOUT_FINALIZER: &str = "rollouts.kruise.io/rollout";
pub const BATCH_RELEASE_FINALIZER: &str = "rollouts.kruise.io/batch-release-finalizer";
pub const CANARY_FINALIZER: &str = "finalizer.rollouts.kruise.io/batch-release";

/// A match on a header of this name selects by the cookie that its value names.
pub const COOKIE_MATCH: &str = "canary-by-cookie";

/// Written by admission alone.
pub const CHANGED_BY: &str = "tranche.dev/changed-by";
/// The UID of the rollout that created an object. Unlike an owner reference, it survives
/// `kubectl delete --cascade=orphan`.
pub const CREATED_FOR: &str = "tranche.dev/created-for";
/// Followed by a Service's name, because several rollouts can share a route.
pub const ORIGINAL_WEIGHTS: &str = "original-weights.tranche.dev/";
