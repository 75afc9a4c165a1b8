//! The canary Deployment: the user's spec, copied as JSON, at the size of the batch.

use serde_json::{Value, json};
use tranche_cluster::json::{self, count};
use tranche_cluster::kruise::batch_release;
use tranche_cluster::role::{Reaction, Scene, ensure, not_yet};
use tranche_cluster::workloads::deployment::{self, replicas, revision_of};
use tranche_cluster::workloads::is_observed;
use tranche_cluster::{Kind, Object, Write, names};
use tranche_domain::Revision;

use crate::claim;

/// Leaves room in a name for our suffix and the ReplicaSet's.
const LONGEST_STEM: usize = 220;
const LONGEST_LABEL: usize = 63;

fn name(scene: &Scene, revision: &Revision) -> String {
    let stem = shorten(&scene.plan.workload.name, LONGEST_STEM);
    format!("{stem}-{}", revision.0)
}

/// Names and label values must end in a letter or a digit.
fn shorten(name: &str, longest: usize) -> &str {
    name.get(..longest)
        .unwrap_or(name)
        .trim_end_matches(['-', '.'])
}

pub(super) fn find(scene: &Scene, revision: &Revision) -> Option<Object> {
    let name = name(scene, revision);
    let ours = scene.owner.find(scene.view, Kind::Deployment, &name);
    ours.or_else(|| inherited(scene, revision))
}

/// Kruise's has a random name, and lacks the fields that are newer than Kruise.
fn inherited(scene: &Scene, revision: &Revision) -> Option<Object> {
    let release = scene.release?;
    let is_its = release.is_inherited && release.revision == *revision;
    let mut copies = is_its.then(|| batch_release::inherited_copies(scene.view, scene.owner))?;
    copies.retain(|copy| {
        let hash = pod_hash(scene, copy).ok();
        (hash.is_some() && hash == release.pod_hash) || is_of_the_template(scene, copy)
    });
    copies.into_iter().max_by_key(|copy| !copy.is_deleting())
}

pub(crate) fn is_of_the_template(scene: &Scene, copy: &Object) -> bool {
    let original = scene.get(Kind::Deployment, &scene.plan.workload.name);
    original.is_some_and(|original| copy["spec"]["template"] == template(scene, &original))
}

pub(super) fn get(scene: &Scene) -> Reaction<Object> {
    let found = find(scene, &scene.release()?.revision);
    found.map_or_else(|| not_yet("the canary Deployment does not exist"), Ok)
}

pub(crate) fn all(scene: &Scene) -> Vec<Object> {
    batch_release::copies(scene.view, scene.owner)
}

/// Creates or repairs the copy. It grows to `at_least` and never shrinks: its pods have traffic.
pub(super) fn keep(scene: &Scene, original: &Object, at_least: u32) -> Reaction<Object> {
    let revision = &scene.release()?.revision;
    let Some(copy) = find(scene, revision) else {
        let name = name(scene, revision);
        if scene.get(Kind::Deployment, &name).is_some() {
            return not_yet(format!("Deployment {name} is in the way of the canary"));
        }
        let copy = build(scene, original, &name, at_least)?;
        return Err(Write::create(Kind::Deployment, copy).into());
    };
    // A copy that somebody deleted gets no more pods, and no selector can be edited.
    let is_short = copy.is_deleting() && count(&copy["status"]["replicas"]) < at_least;
    if is_short || copy["spec"]["selector"] != selector(scene, original) {
        remove(&copy)?;
    }
    ensure(Write::edit(Kind::Deployment, &copy, "update", |edited| {
        json::set(edited, &["spec", "replicas"], replicas(&copy).max(at_least));
        // Kruise's keeps its pods, whichever fields they lack.
        if copy.name() == name(scene, revision) {
            json::set(edited, &["spec", "template"], template(scene, original));
        }
        json::remove(edited, &["spec", "paused"]);
    }))?;
    Ok(copy)
}

fn build(scene: &Scene, original: &Object, name: &str, replicas: u32) -> Reaction<Value> {
    let mut copy = scene.owner.new_object(Kind::Deployment, name);
    let label = ["metadata", "labels", names::CANARY_DEPLOYMENT_LABEL];
    json::set(&mut copy, &label, shorten(original.name(), LONGEST_LABEL));
    let finalizers = json!([names::CANARY_FINALIZER]);
    json::set(&mut copy, &["metadata", "finalizers"], finalizers);
    let claimant = claim::claimant(scene)?;
    claim::mark_claimed(&claimant, &mut copy);
    json::set(
        &mut copy,
        &["metadata", "ownerReferences"],
        json!([claimant.reference()]),
    );
    json::set(&mut copy, &["spec"], original["spec"].clone());
    json::set(&mut copy, &["spec", "replicas"], replicas);
    json::remove(&mut copy, &["spec", "paused"]);
    json::set(&mut copy, &["spec", "template"], template(scene, original));
    json::set(&mut copy, &["spec", "selector"], selector(scene, original));
    Ok(copy)
}

fn selector(scene: &Scene, original: &Object) -> Value {
    let mut selector = original["spec"]["selector"].clone();
    json::retarget(
        selector.get_mut("matchLabels"),
        &scene.plan.pod_metadata.labels,
    );
    selector
}

fn template(scene: &Scene, original: &Object) -> Value {
    let (mut template, patch) = (
        original["spec"]["template"].clone(),
        &scene.plan.pod_metadata,
    );
    for (field, entries) in [
        ("labels", &patch.labels),
        ("annotations", &patch.annotations),
    ] {
        for (key, value) in entries {
            json::set(&mut template, &["metadata", field, key], value.as_str());
        }
    }
    template
}

/// Kubernetes chooses the label, and shows it on the ReplicaSet even at zero replicas.
pub(crate) fn pod_hash(scene: &Scene, copy: &Object) -> Reaction<String> {
    let (sets, wanted) = (
        deployment::replica_sets(scene.view, copy),
        revision_of(copy),
    );
    let set = sets.iter().find(|set| revision_of(set) == wanted);
    match set.and_then(|set| set.label(names::POD_HASH_LABEL)) {
        Some(hash) => Ok(hash.to_owned()),
        None => not_yet("the canary Deployment has no ReplicaSet yet"),
    }
}

/// Done when all its pods are terminating or gone.
pub(super) fn empty(copy: &Object) -> Reaction<()> {
    if copy.is_deleting() {
        return remove(copy);
    }
    ensure(Write::edit(
        Kind::Deployment,
        copy,
        "scale down",
        |edited| {
            json::set(edited, &["spec", "replicas"], 0);
        },
    ))?;
    if is_observed(copy) && count(&copy["status"]["replicas"]) == 0 {
        return Ok(());
    }
    not_yet(format!("Deployment {} still has pods", copy.name()))
}

/// Never done: a removed copy is no longer found.
pub(super) fn remove(copy: &Object) -> Reaction<()> {
    ensure(Write::remove(
        Kind::Deployment,
        copy,
        names::CANARY_FINALIZER,
    ))?;
    not_yet(format!("Deployment {} is being deleted", copy.name()))
}
