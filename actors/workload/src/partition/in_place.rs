//! Moves the pods of a workload that owns them itself: each new pod takes an old one's place.

use std::cmp::Reverse;

use serde_json::{Value, json};
use tranche_cluster::json::{self, count};
use tranche_cluster::role::{Reaction, Scene, ensure, not_yet};
use tranche_cluster::workloads::{Batch, Mover, Subject};
use tranche_cluster::{Kind, Object, Write, names, pod};

use crate::claim;

/// Has a CloneSet replace a pod within its own bounds.
const REPLACE_LABEL: &str = "apps.kruise.io/specified-delete";

/// Lets a batch move towards the template.
pub(super) fn open(subject: &Subject, stable: &str, hash: &str, batch: &Batch, edited: &mut Value) {
    if subject.kind() == Kind::DaemonSet {
        let revisions = json!({ "canary-revision": hash, "stable-revision": stable });
        let annotation = ["metadata", "annotations", names::DAEMON_SET_REVISIONS];
        json::set(edited, &annotation, revisions.to_string());
    }
    subject.shape.open(edited, batch);
}

/// Does what the workload's controller will not, once that knows of the batch.
pub(super) fn advance(scene: &Scene, subject: &Subject, batch: &Batch) -> Reaction<()> {
    claim::await_observed(subject)?;
    let (_, mut stale) = subject.pods_by(&claim::pod_hash(subject)?);
    match subject.shape.mover(&subject.object) {
        Mover::PodDeletion if json::length(&stale) > batch.old_pods() => {
            pod::sort_for_removal(&mut stale);
            // Pods left by an earlier release are behind neither Service, so they go first.
            let stable = scene.stable().ok().map(|stable| stable.pod_hash.as_str());
            stale.sort_by_key(|pod| (pod::is_ready(pod), subject.hash_of(pod) == stable));
            let next = stale.first().filter(|next| can_spare(subject, next));
            ensure(next.map(|pod| Write::delete(Kind::Pod, pod)))
        }
        Mover::ControllerInOrder => replace_stuck(scene, subject, batch, stale),
        _ => Ok(()),
    }
}

/// A controller that goes in order waits for ever for a broken pod of an earlier template. A stable
/// pod keeps its turn for as long as another shows that its template can run.
fn replace_stuck(
    scene: &Scene,
    subject: &Subject,
    batch: &Batch,
    mut stale: Vec<Object>,
) -> Reaction<()> {
    let stable = Some(scene.stable()?.pod_hash.as_str());
    let is_stable_broken = subject.is_stuck_on_stable(scene.release()?);
    let spared = stable.filter(|_| !is_stable_broken);
    stale.retain(|pod| {
        let hash = subject.hash_of(pod);
        let comes_back_mended = batch.old_pods() == 0 || hash != subject.fallback_hash();
        !pod::is_ready(pod) && hash != spared && comes_back_mended
    });
    let first = stale.iter().min_by_key(|pod| pod::ordinal(pod));
    first.map_or(Ok(()), |pod| replace(scene, subject, pod))
}

/// Why no pod of the batch can start, where the pod in its way is not the batch's to replace.
pub(super) fn obstacle(scene: &Scene, subject: &Subject) -> Option<String> {
    let release = scene.release?;
    if !subject.is_stuck_on_stable(release) || subject.reach(release).replaces_all() {
        return None;
    }
    let (broken, _) = subject.pods_by(&release.stable.as_ref()?.pod_hash);
    let first = broken.iter().min_by_key(|pod| pod::ordinal(pod))?.name();
    Some(format!(
        "no old pod is ready, and none starts after Pod {first}: `tranche promote` replaces them all"
    ))
}

/// Done when no more than `spared` pods are on another revision than the stable one.
pub(super) fn retreat(scene: &Scene, subject: &Subject, spared: u32) -> Reaction<()> {
    let (stable, release) = (scene.stable()?, scene.release()?);
    let is_routed =
        |pod: &Object| spared > 0 && subject.hash_of(pod) == release.pod_hash.as_deref();
    let (_, mut strays) = subject.pods_by(&stable.pod_hash);
    strays.sort_by_key(|pod| {
        (
            is_routed(pod),
            pod::is_ready(pod),
            Reverse(pod::ordinal(pod)),
        )
    });
    // Left to choose, a controller could spare a pod of an earlier release, and none with traffic.
    let must_choose = strays.iter().any(is_routed)
        && !strays.iter().all(is_routed)
        && subject
            .fallback_hash()
            .is_none_or(|hash| hash == stable.pod_hash)
        && scene.plan.policy.replaces_pods != Some(false);
    let is_reverted = subject.revision == stable.revision;
    if is_reverted && !must_choose {
        let batch = all_but(subject, &strays, spared);
        claim::edit(subject, "roll back", |edited| {
            open(subject, &stable.pod_hash, &stable.pod_hash, &batch, edited);
        })?;
        advance(scene, subject, &batch)?;
    } else {
        replace_first(scene, subject, &strays, spared)?;
    }
    await_replaced(subject, &strays, spared, is_reverted)
}

/// Held again, the workload gives a deleted pod its stable template back.
fn replace_first(scene: &Scene, subject: &Subject, strays: &[Object], spared: u32) -> Reaction<()> {
    claim::edit(subject, "hold", |edited| subject.shape.hold(edited))?;
    claim::await_observed(subject)?;
    let (going, staying): (Vec<_>, Vec<_>) = strays
        .iter()
        .partition(|pod| pod.label(REPLACE_LABEL).is_some());
    // One at a time, but the one that is going may be waiting for the room of an unready one.
    let is_due = |next: &&Object| {
        json::length(&staying) > spared && (going.is_empty() || !pod::is_ready(next))
    };
    match (staying.first().copied()).filter(|next| is_due(next) && can_spare(subject, next)) {
        Some(next) if subject.revision == scene.stable()?.revision => remove(subject, next),
        Some(next) => replace(scene, subject, next),
        None => Ok(()),
    }
}

fn await_replaced(
    subject: &Subject,
    strays: &[Object],
    spared: u32,
    is_reverted: bool,
) -> Reaction<()> {
    // The watch of pods may not show one yet that the controller started before it was stopped.
    let [all, updated, _] = subject.shape.counts(&subject.object);
    let reported = if is_reverted {
        all.saturating_sub(updated)
    } else {
        updated
    };
    match strays.first() {
        Some(next) if json::length(strays) > spared => not_yet(format!(
            "{} new pods are left; Pod {} is next, once the others are ready",
            strays.len(),
            next.name()
        )),
        _ if reported > spared && subject.fallback_hash().is_some() => {
            not_yet(format!("{reported} new pods are left"))
        }
        _ => Ok(()),
    }
}

/// The batch that brings all but `spared` of these pods to the template.
fn all_but(subject: &Subject, strays: &[Object], spared: u32) -> Batch {
    let total = subject.replicas();
    let mut held = spared;
    if spared > 0 && subject.shape.mover(&subject.object) == Mover::ControllerInOrder {
        let start = count(&subject.object["spec"]["ordinals"]["start"]);
        let lowest = strays.iter().filter_map(pod::ordinal).min();
        held += lowest.unwrap_or(start).saturating_sub(start);
    }
    Batch::of(total.saturating_sub(held), total)
}

/// A pod that is not ready is never missed.
fn can_spare(subject: &Subject, pod: &Object) -> bool {
    let [_, _, available] = subject.shape.counts(&subject.object);
    let available = available.min(pod::count_ready(&subject.pods()));
    let missing = subject.replicas().saturating_sub(available);
    !pod::is_ready(pod) || missing < subject.shape.max_unavailable(&subject.object)
}

fn replace(scene: &Scene, subject: &Subject, pod: &Object) -> Reaction<()> {
    let release = scene.release()?;
    // Then nobody has told us to do anything, and its pod may be what they want to look at.
    let user_reverted = release.is_stable(&subject.revision) && !release.reverted;
    if !scene.plan.policy.replaces_pods.unwrap_or(!user_reverted) {
        let name = pod.name();
        return not_yet(format!(
            "delete Pod {name} to go on; a ReleasePolicy with onAbort.pods: Replace does that"
        ));
    }
    remove(subject, pod)
}

fn remove(subject: &Subject, pod: &Object) -> Reaction<()> {
    if subject.kind() != Kind::CloneSet {
        return Err(Write::delete(Kind::Pod, pod).into());
    }
    ensure(Write::edit(Kind::Pod, pod, "replace", |edited| {
        json::set(edited, &["metadata", "labels", REPLACE_LABEL], "true");
    }))
}
