//! A namespace's objects at one resourceVersion.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::history::{Change, Kind};
use crate::json::{self, entries, items};

pub(super) const TEMPLATE_HASH: &str = "pod-template-hash";
pub(super) const IN_PROGRESS: &str = "rollouts.kruise.io/in-progressing";
pub(super) const COPY_OF: &str = "rollouts.kruise.io/canary-deployment";

#[derive(Clone, Default)]
pub(super) struct World<'h> {
    objects: BTreeMap<(Kind, &'h str), &'h Value>,
}

impl<'h> World<'h> {
    pub(super) fn after(&self, change: &'h Change) -> Self {
        let mut world = self.clone();
        if change.deleted {
            world.objects.remove(&(change.kind, change.name()));
        } else {
            world
                .objects
                .insert((change.kind, change.name()), &change.object);
        }
        world
    }

    /// Null if there is none.
    pub(super) fn get(&self, kind: Kind, name: &str) -> &'h Value {
        self.objects
            .get(&(kind, name))
            .copied()
            .unwrap_or(&Value::Null)
    }

    pub(super) fn routes(&self) -> impl Iterator<Item = &'h Value> {
        self.all(Kind::HttpRoute).chain(self.all(Kind::Ingress))
    }

    pub(super) fn all(&self, kind: Kind) -> impl Iterator<Item = &'h Value> {
        self.objects
            .iter()
            .filter(move |((k, _), _)| *k == kind)
            .map(|(_, object)| *object)
    }

    /// The Deployments that run the new version of `workload` beside it. One that is being deleted
    /// counts while a finalizer of ours keeps it.
    pub(super) fn copies_of(&self, workload: &str) -> impl Iterator<Item = &'h Value> {
        let stays = |copy: &Value| {
            let finalizers = items(&copy["metadata"]["finalizers"]);
            is_live(copy) || finalizers.iter().any(|name| json::text(name).contains('/'))
        };
        self.all(Kind::Deployment)
            .filter(move |copy| is_copy_of(copy, workload) && stays(copy))
    }

    pub(super) fn replica_sets_of(&self, deployment: &Value) -> impl Iterator<Item = &'h Value> {
        self.all(Kind::ReplicaSet)
            .filter(|set| is_owned_by(set, deployment))
    }

    pub(super) fn pods_of(&self, deployment: &Value) -> Vec<&'h Value> {
        let sets: Vec<_> = self.replica_sets_of(deployment).collect();
        let is_its = |pod: &&Value| is_live(pod) && sets.iter().any(|set| is_owned_by(pod, set));
        self.all(Kind::Pod).filter(is_its).collect()
    }

    /// The ready pods that a Service selects, which its endpoints follow a moment later.
    pub(super) fn ready_pods_behind(&self, service: &str) -> Vec<&'h Value> {
        let service = self.get(Kind::Service, service);
        let selector = &service["spec"]["selector"];
        let is_selected =
            |pod: &Value| entries(selector).all(|(k, v)| pod["metadata"]["labels"][k] == *v);
        let serves = |pod: &&Value| json::is_ready_pod(pod) && is_selected(pod);
        let has_selector = is_live(service) && selector.is_object();
        self.all(Kind::Pod)
            .filter(|pod| has_selector && serves(pod))
            .collect()
    }

    pub(super) fn has_ready_endpoints(&self, service: &str) -> bool {
        self.all(Kind::EndpointSlice)
            .filter(|slice| slice["metadata"]["labels"]["kubernetes.io/service-name"] == service)
            .flat_map(|slice| items(&slice["endpoints"]))
            .any(|endpoint| endpoint["conditions"]["ready"] != false)
    }
}

/// It exists, and its deletion has not begun.
pub(super) fn is_live(object: &Value) -> bool {
    !object.is_null() && !json::is_being_deleted(object)
}

/// The pods that a Deployment or ReplicaSet asks for; none once it is deleted.
pub(super) fn replicas(workload: &Value) -> u64 {
    workload["spec"]["replicas"]
        .as_u64()
        .filter(|_| is_live(workload))
        .unwrap_or(0)
}

pub(super) fn is_copy(deployment: &Value) -> bool {
    !deployment["metadata"]["labels"][COPY_OF].is_null()
}

pub(super) fn is_copy_of(deployment: &Value, workload: &str) -> bool {
    // A label's value holds at most 63 characters, and ends in a letter or a digit.
    let label = workload
        .get(..63)
        .unwrap_or(workload)
        .trim_end_matches(['-', '.']);
    deployment["metadata"]["labels"][COPY_OF] == label
}

pub(super) fn is_paused(deployment: &Value) -> bool {
    deployment["spec"]["paused"] == true
}

/// Whether admission has claimed it for a release.
pub(super) fn is_held(deployment: &Value) -> bool {
    !deployment["metadata"]["annotations"][IN_PROGRESS].is_null()
}

pub(super) fn template(workload: &Value) -> &Value {
    &workload["spec"]["template"]
}

pub(super) fn runs_template(replica_set: &Value, deployment_template: &Value) -> bool {
    let mut own = template(replica_set).clone();
    json::remove(&mut own["metadata"]["labels"], TEMPLATE_HASH);
    own == *deployment_template
}

fn is_owned_by(object: &Value, owner: &Value) -> bool {
    let owners = items(&object["metadata"]["ownerReferences"]);
    owners
        .iter()
        .any(|reference| reference["uid"] == json::uid(owner))
}
