//! The labels, annotations and finalizers that users and their tools can see.

pub const FIELD_MANAGER: &str = "tranche";

pub const POD_HASH_LABEL: &str = "pod-template-hash";
pub const REVISION_HASH_LABEL: &str = "controller-revision-hash";
pub const PART_OF_LABEL: &str = "app.kubernetes.io/part-of";
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";

/// Admission is called only for workloads that carry it.
pub const WORKLOAD_TYPE_LABEL: &str = "rollouts.kruise.io/workload-type";
pub const STABLE_REVISION_LABEL: &str = "rollouts.kruise.io/stable-revision";
pub const CANARY_DEPLOYMENT_LABEL: &str = "rollouts.kruise.io/canary-deployment";
/// As an annotation it triggers a release; as a label it names one.
pub const ROLLOUT_ID: &str = "rollouts.kruise.io/rollout-id";
pub const BATCH_ID_LABEL: &str = "rollouts.kruise.io/rollout-batch-id";
/// On the pods that a rollback by batches found on its revision already.
pub const NO_NEED_UPDATE_LABEL: &str = "rollouts.kruise.io/no-need-update";
pub const ROLLBACK_IN_BATCH: &str = "rollouts.kruise.io/rollback-in-batch";
pub const SHARED_ROUTING: &str = "rollouts.kruise.io/trafficrouting";
pub const SHARED_ROUTING_FINALIZER: &str = "rollouts.kruise.io/trafficrouting";
/// On a `TrafficRouting`, followed by the name of a Rollout that uses it.
pub const MEMBER_FINALIZER: &str = "progressing.rollouts.kruise.io/";
pub const ORIGINAL_SPEC: &str = "rollouts.kruise.io/original-spec-configuration";
/// Marks a workload as held.
pub const IN_PROGRESS: &str = "rollouts.kruise.io/in-progressing";
pub const CONTROL_INFO: &str = "batchrelease.rollouts.kruise.io/control-info";
pub const PLAN_HASH: &str = "rollouts.kruise.io/hash";
pub const ROLLOUT_FINALIZER: &str = "rollouts.kruise.io/rollout";
pub const BATCH_RELEASE_FINALIZER: &str = "rollouts.kruise.io/batch-release-finalizer";
pub const CANARY_FINALIZER: &str = "finalizer.rollouts.kruise.io/batch-release";

pub const PARTITIONED_LABEL: &str =
    "rollouts.kruise.io/controlled-by-advanced-deployment-controller";
pub const DEPLOYMENT_STRATEGY: &str = "rollouts.kruise.io/deployment-strategy";
pub const DEPLOYMENT_EXTRA_STATUS: &str = "rollouts.kruise.io/deployment-extra-status";
pub const ORIGINAL_STRATEGY: &str = "rollouts.kruise.io/original-deployment-strategy";
pub const DAEMON_SET_STRATEGY: &str = "rollouts.kruise.io/daemonset-original-update-strategy";
pub const DAEMON_SET_REVISIONS: &str = "rollouts.kruise.io/daemonset-revision";
pub const DAEMON_SET_CONTROL: &str = "rollouts.kruise.io/daemonset-advanced-control";
/// Follows the name of an autoscaler's target, so that it finds none.
pub const DETACHED: &str = "-DisableByRollout";

/// A match on a header of this name selects by the cookie that its value names.
pub const COOKIE_MATCH: &str = "canary-by-cookie";

pub const ISTIO: &str = "networking.istio.io";
pub const CANARY_SUBSET: &str = "canary";
/// The ConfigMap of Lua scripts, and the namespace in which Kruise's users have it.
pub const SCRIPTS: &str = "kruise-rollout-configuration";
pub const KRUISE_NAMESPACE: &str = "kruise-rollout";

/// A workload's annotations with this prefix are recorded with each release.
pub const AUDIT_PREFIX: &str = "audit.tranche.dev/";
/// It holds the whole manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The name of an installation, and of its first daemon, unless they are given another.
pub const USUAL_NAME: &str = "tranche";
pub const USUAL_NAMESPACE: &str = "tranche-system";
/// On an `AccessTicket`: the daemon that it is for, unless that has the usual name.
pub const DAEMON_LABEL: &str = "tranche.dev/daemon";

/// On what the daemon is to leave alone. See [`Departure`](crate::departure::Departure).
pub const UNINSTALLED_LABEL: &str = "tranche.dev/uninstalled";

/// Written by admission alone.
pub const CHANGED_BY: &str = "tranche.dev/changed-by";
/// The same. It names the last update to a held workload that would have reset its settings.
pub const OVERRULED: &str = "tranche.dev/overruled";
/// The UID of the rollout that created an object. Unlike an owner reference, it survives
/// `kubectl delete --cascade=orphan`.
pub const CREATED_FOR: &str = "tranche.dev/created-for";
/// On a canary Ingress: what it was made from, and for which traffic.
pub const STEERED: &str = "tranche.dev/steered";
/// On a Rollout or a Canary that was handed to a peer: the revision that was not released.
pub const UNRELEASED: &str = "tranche.dev/unreleased";
/// On a Canary's primary: the revision that it was given.
pub const PRIMARY_REVISION: &str = "tranche.dev/revision";
pub const CANARY_RESOURCE_FINALIZER: &str = "finalizer.flagger.app";
pub const SCALE_TO_ZERO: &str = "flagger.app/scale-to-zero";
pub const CONFIG_TRACKING: &str = "flagger.app/config-tracking";
pub const ORIGINAL_CONFIGURATION: &str = "flagger.kubernetes.io/original-configuration";
/// On an object that a Canary's spec describes: what was last written to it.
pub const GENERATED: &str = "tranche.dev/generated";

/// Whether by this key a GitOps tool would take our copy for its own and prune it, or a DNS name
/// would move.
pub fn is_tracking(key: &str) -> bool {
    let parts = [
        "app.kubernetes.io/instance",
        "argocd.argoproj.io/",
        "external-dns.alpha.kubernetes.io/",
        "kubectl.kubernetes.io/",
        "meta.helm.sh/",
        "toolkit.fluxcd.io/",
    ];
    parts.iter().any(|part| key.contains(part))
}

/// These three are followed by a Service's name, because several rollouts can share a route.
pub const ORIGINAL_WEIGHTS: &str = "original-weights.tranche.dev/";
pub const ADDED_RULES: &str = "added-rules.tranche.dev/";
pub const APPLIED: &str = "applied.tranche.dev/";
