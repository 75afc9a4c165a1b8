//! The user's own Deployment. We label, hold and release it, and undo its template when told to.

use serde_json::Value;
use tranche_cluster::deployment::{self, is_observed, replicas, revision};
use tranche_cluster::json::{self, count};
use tranche_cluster::kruise::batch_release;
use tranche_cluster::role::{Reaction, Scene, Unfinished, ensure, not_yet};
use tranche_cluster::{Kind, Object, Owner, Write, names};
use tranche_domain::{Revision, Weight};

use super::{available, trouble};

pub(super) fn find(scene: &Scene) -> Option<Object> {
    let found = scene.get(Kind::Deployment, &scene.plan.workload.name);
    found.filter(|original| !original.is_deleting())
}

pub(super) fn get(scene: &Scene) -> Reaction<Object> {
    let name = &scene.plan.workload.name;
    find(scene).map_or_else(|| not_yet(format!("Deployment {name} does not exist")), Ok)
}

/// The Deployment, as long as its template is the one being released.
pub(super) fn at_revision(scene: &Scene) -> Reaction<Object> {
    let original = get(scene)?;
    if revision(&original) != scene.release()?.revision {
        return not_yet("the Deployment's template has changed");
    }
    Ok(original)
}

/// Another Rollout that has the better claim to the Deployment.
pub(super) fn rival(scene: &Scene) -> Option<Object> {
    let owner = scene.owner;
    let first = deployment::rollout_of(scene.view, &owner.namespace, &scene.plan.workload.name);
    first.filter(|first| first.uid() != owner.uid)
}

/// Scaled up from zero, even a paused Deployment fills a ReplicaSet that has its template.
pub(super) fn runs_only(scene: &Scene, original: &Object, held: &Revision) -> bool {
    let mut active = deployment::replica_sets(scene.view, original);
    active.retain(|set| replicas(set) > 0);
    !active.is_empty() && active.iter().all(|set| revision(set) == *held)
}

/// From here on, admission sees its updates.
pub(super) fn enrol(original: &Object) -> Reaction<()> {
    ensure(Write::edit(Kind::Deployment, original, "label", |edited| {
        let label = ["metadata", "labels", names::WORKLOAD_TYPE_LABEL];
        json::set(edited, &label, "deployment");
    }))
}

pub(super) fn claim(scene: &Scene) -> Reaction<Object> {
    let original = at_revision(scene)?;
    if !deployment::is_held(&original) {
        return not_yet("the Deployment is no longer held");
    }
    let claimant = claimant(scene)?;
    ensure(Write::edit(
        Kind::Deployment,
        &original,
        "claim",
        |edited| {
            json::set(edited, &["spec", "paused"], true);
            mark_claimed(&claimant, edited);
        },
    ))?;
    Ok(original)
}

/// As under Kruise, the `BatchRelease` stands for the release. The rollout actor creates it.
pub(super) fn claimant(scene: &Scene) -> Reaction<Owner> {
    match batch_release::find(scene.view, scene.owner) {
        Some(found) => Ok(Owner::of(Kind::BatchRelease, &found)),
        None => not_yet(format!("BatchRelease {} is not ours yet", scene.owner.name)),
    }
}

pub(super) fn mark_claimed(claimant: &Owner, deployment: &mut Value) {
    let annotation = ["metadata", "annotations", names::CONTROL_INFO];
    json::set(deployment, &annotation, claimant.reference().to_string());
}

/// Unpauses and unmarks it in one write, so that it is never half released.
pub(super) fn release(original: &Object) -> Reaction<()> {
    ensure(Write::edit(
        Kind::Deployment,
        original,
        "release",
        |edited| {
            // Without the hold, a pause is the user's own.
            if deployment::is_held(original) {
                json::remove(edited, &["spec", "paused"]);
            }
            for annotation in [names::IN_PROGRESS, names::CONTROL_INFO, names::CHANGED_BY] {
                json::remove(edited, &["metadata", "annotations", annotation]);
            }
        },
    ))
}

/// The template comes from the stable ReplicaSet: the log never holds one.
pub(super) fn revert(scene: &Scene) -> Reaction<()> {
    let release = scene.release()?;
    let Some(original) = find(scene).filter(|found| revision(found) == release.revision) else {
        return Ok(());
    };
    let sets = deployment::replica_sets(scene.view, &original);
    let Some(stable) = sets.iter().find(|set| release.is_stable(&revision(set))) else {
        return Err(Unfinished::Failed(
            "no ReplicaSet has the stable template any more".into(),
        ));
    };
    ensure(Write::edit(
        Kind::Deployment,
        &original,
        "revert",
        |edited| {
            json::set(edited, &["spec", "template"], deployment::template(stable));
            // Left as it is, the id would let the same manifest through unheld.
            let id = ["metadata", "annotations", names::ROLLOUT_ID];
            let old_id = stable.annotation(names::ROLLOUT_ID);
            match old_id.filter(|_| old_id != original.annotation(names::ROLLOUT_ID)) {
                Some(old_id) => json::set(edited, &id, old_id),
                None => json::remove(edited, &id),
            }
        },
    ))
}

/// Done when every pod is new, and as many are available as its own strategy demands.
pub(super) fn await_rolled_out(original: &Object) -> Reaction<()> {
    let (wanted, status) = (replicas(original), &original["status"]);
    let updated = count(&status["updatedReplicas"]);
    let required = wanted.saturating_sub(max_unavailable(original));
    let rolled_out = is_observed(original)
        && updated >= wanted
        && updated == count(&status["replicas"])
        && available(original) >= required.max(wanted.min(1));
    if rolled_out {
        return Ok(());
    }
    let (name, trouble) = (original.name(), trouble(original));
    not_yet(format!("Deployment {name} is replacing its pods{trouble}"))
}

/// Kubernetes rounds a percentage down here. `Recreate` has no allowance.
fn max_unavailable(original: &Object) -> u32 {
    let allowance = &original["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"];
    match allowance
        .as_str()
        .and_then(|text| text.parse::<Weight>().ok())
    {
        Some(share) => replicas(original).saturating_mul(share.percent()) / 100,
        None => count(allowance),
    }
}
