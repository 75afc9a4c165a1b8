//! What admission, drivers and providers all need to know about a Deployment.

use serde_json::{Value, json};
use tranche_domain::{Revision, Stable};

use crate::json::{self, count};
use crate::{Kind, Object, View, names};

/// A Deployment's or a ReplicaSet's pod template, without the label that Kubernetes adds.
pub fn template(workload: &Value) -> Value {
    let mut template = workload["spec"]["template"].clone();
    json::remove(
        &mut template,
        &["metadata", "labels", names::POD_HASH_LABEL],
    );
    template
}

pub fn revision(workload: &Value) -> Revision {
    Revision(json::fingerprint(&template(workload)))
}

pub fn replicas(workload: &Value) -> u32 {
    count(&workload["spec"]["replicas"])
}

pub fn is_held(deployment: &Object) -> bool {
    deployment.annotation(names::IN_PROGRESS).is_some()
}

/// The value of [`names::IN_PROGRESS`] that holds a workload for a rollout.
pub fn hold_for(rollout: &str) -> String {
    json!({ "rolloutName": rollout }).to_string()
}

/// The `Rollout` in charge of a Deployment. Should two get past admission, it is the older.
pub fn rollout_of(view: &View, namespace: &str, name: &str) -> Option<Object> {
    let mut rollouts = view.children(Kind::Rollout, namespace, name);
    rollouts.retain(|rollout| {
        let target = &rollout["spec"]["workloadRef"];
        target["apiVersion"] == "apps/v1" && target["kind"] == "Deployment"
    });
    rollouts
        .into_iter()
        .min_by(|a, b| a.created().cmp(b.created()))
}

/// Whether its status describes its present spec.
pub fn is_observed(workload: &Object) -> bool {
    workload["status"]["observedGeneration"].as_i64() >= Some(workload.generation())
}

pub fn replica_sets(view: &View, deployment: &Object) -> Vec<Object> {
    let mut sets = view.children(Kind::ReplicaSet, deployment.namespace(), deployment.uid());
    sets.retain(|set| !set.is_deleting());
    sets
}

/// The revision that serves. Part-way through a rolling update that is the one with the most
/// available pods, because a Service can be pinned to only one.
pub fn stable(view: &View, deployment: &Object) -> Option<Stable> {
    let recorded = deployment.label(names::STABLE_REVISION_LABEL);
    let recorded = recorded.filter(|_| is_held(deployment));
    let sets = replica_sets(view, deployment);
    let is_recorded =
        |set: &Object| recorded.is_some() && set.label(names::POD_HASH_LABEL) == recorded;
    let set = (sets.iter())
        .filter(|set| replicas(set) > 0 || is_recorded(set))
        .max_by_key(|set| {
            let available = count(&set["status"]["availableReplicas"]);
            (available, replicas(set), std::cmp::Reverse(set.created()))
        })?;
    Some(Stable {
        revision: revision(set),
        pod_hash: set.label(names::POD_HASH_LABEL)?.to_owned(),
    })
}
