//! The user's own workload. We label, hold and release it, and undo its template when told to.

use serde_json::Value;
use tranche_cluster::kruise::batch_release;
use tranche_cluster::role::{Reaction, Scene, Unfinished, ensure, not_yet};
use tranche_cluster::workloads::{self, Subject, is_held, is_observed, strategy};
use tranche_cluster::{Kind, Object, Owner, Write, departure, json, names, pod};
use tranche_domain::{Release, Style};

use crate::batch::trouble;
use crate::driver::Leave;
use crate::labels;
use crate::replica_sets;

const STABLE_LABEL: [&str; 3] = ["metadata", "labels", names::STABLE_REVISION_LABEL];

pub(crate) fn absence(scene: &Scene) -> String {
    let workload = &scene.plan.workload;
    format!("{} {} does not exist", workload.kind, workload.name)
}

pub(crate) fn get<'a>(scene: &Scene<'a>) -> Reaction<Subject<'a>> {
    Subject::find(scene).map_or_else(|| not_yet(absence(scene)), Ok)
}

/// The workload, as long as its template is the one being released.
pub(crate) fn at_revision<'a>(scene: &Scene<'a>) -> Reaction<Subject<'a>> {
    let subject = get(scene)?;
    if subject.revision != scene.release()?.revision {
        return not_yet(format!("the template of {subject} has changed"));
    }
    Ok(subject)
}

/// The same, as long as it is held.
pub(crate) fn held<'a>(scene: &Scene<'a>) -> Reaction<Subject<'a>> {
    let subject = at_revision(scene)?;
    if !is_held(&subject.object) {
        return not_yet(format!("{subject} is no longer held"));
    }
    Ok(subject)
}

pub(crate) fn pod_hash(subject: &Subject) -> Reaction<String> {
    let unknown = || {
        not_yet(format!(
            "the controller of {subject} has yet to see its template"
        ))
    };
    subject.template_hash().map_or_else(unknown, Ok)
}

pub(crate) fn await_observed(subject: &Subject) -> Reaction<()> {
    if is_observed(&subject.object) {
        return Ok(());
    }
    not_yet(format!("the controller of {subject} has yet to see it"))
}

/// Another Rollout or Canary that has the better claim to the workload.
pub(crate) fn rival(scene: &Scene, subject: &Subject) -> Option<(Kind, Object)> {
    let (namespace, name) = (subject.object.namespace(), subject.object.name());
    let first = workloads::manager_of(scene.view, subject.kind(), namespace, name);
    first.filter(|(_, first)| first.uid() != scene.owner.uid)
}

pub(crate) fn edit(subject: &Subject, verb: &str, edit: impl FnOnce(&mut Value)) -> Reaction<()> {
    ensure(match subject.kind() {
        // Its generation covers its annotations too, and so all that we go by.
        Kind::Deployment => Write::edit_busy(Kind::Deployment, &subject.object, verb, edit),
        kind => Write::edit(kind, &subject.object, verb, edit),
    })
}

/// An edit of our own notes, which repairs nothing.
pub(crate) fn note(subject: &Subject, verb: &str, change: impl FnOnce(&mut Value)) -> Reaction<()> {
    edit(subject, verb, change).map_err(|unfinished| match unfinished {
        Unfinished::Write(write) => write.routinely().into(),
        other => other,
    })
}

/// From here on, admission sees its updates.
pub(crate) fn enrol(subject: &Subject) -> Reaction<()> {
    edit(subject, "label", |edited| {
        let label = ["metadata", "labels", names::WORKLOAD_TYPE_LABEL];
        json::set(edited, &label, subject.shape.type_label());
    })
}

/// Kruise begins an ending by taking the mark of the hold away, and lifts the hold itself last.
pub(crate) fn has_lapsed_hold(scene: &Scene, subject: &Subject) -> bool {
    let is_ending = |it: &Release| it.is_inherited && it.ending.is_some() && it.ended_at.is_none();
    scene.release.is_some_and(is_ending)
        && subject.object.annotation(names::CONTROL_INFO).is_some()
        && !is_held(&subject.object)
}

pub(crate) fn renew_lapsed_hold(scene: &Scene) -> Reaction<()> {
    let is_inherited = scene.release.is_some_and(|release| release.is_inherited);
    let subject = is_inherited.then(|| Subject::find(scene)).flatten();
    let Some(subject) = subject.filter(|found| has_lapsed_hold(scene, found)) else {
        return Ok(());
    };
    note(&subject, "hold", |edited| {
        let mark = ["metadata", "annotations", names::IN_PROGRESS];
        json::set(edited, &mark, workloads::hold_for(&scene.owner.name));
    })
}

/// Done once the cache is known to show the workload's spec as it is.
pub(crate) fn catch_up(scene: &Scene) -> Reaction<()> {
    let subject = Subject::find(scene).filter(|_| scene.tidies);
    ensure(subject.map(|found| Write::probe(found.kind(), &found.object)))
}

/// Marks it as this release's, in one write with the style's own settings.
pub(crate) fn claim(
    scene: &Scene,
    subject: &Subject,
    settings: impl FnOnce(&mut Value),
) -> Reaction<()> {
    let (claimant, stable) = (claimant(scene)?, scene.stable()?);
    edit(subject, "claim", |edited| {
        mark_claimed(&claimant, edited);
        if subject.kind() == Kind::Deployment {
            json::set(edited, &STABLE_LABEL, stable.pod_hash.as_str());
        }
        settings(edited);
    })
}

/// As under Kruise, the `BatchRelease` stands for the release. The rollout actor creates it.
pub(crate) fn claimant(scene: &Scene) -> Reaction<Owner> {
    match batch_release::find(scene.view, scene.owner) {
        Some(found) => Ok(Owner::of(Kind::BatchRelease, &found)),
        None => not_yet(format!("BatchRelease {} is not ours yet", scene.owner.name)),
    }
}

pub(crate) fn mark_claimed(claimant: &Owner, workload: &mut Value) {
    let annotation = ["metadata", "annotations", names::CONTROL_INFO];
    json::set(workload, &annotation, claimant.reference().to_string());
}

/// Whether an ending takes our marks off the workload.
pub(crate) fn lets_go(subject: &Subject, leave: Leave) -> bool {
    !is_held(&subject.object)
        || leave == Leave::Paused
        || leave == Leave::Rolling(&subject.revision)
}

/// Restores, unmarks and resumes it in one write, so that it never rolls on our settings.
pub(crate) fn let_go(scene: &Scene, subject: &Subject, leave: Leave) -> Reaction<()> {
    replica_sets::forget_stale_totals(scene, subject)?;
    if !lets_go(subject, leave) {
        return edit(subject, "restore", |edited| {
            subject.shape.restore(edited);
            subject.shape.hold(edited);
        });
    }
    edit(subject, "release", |edited| {
        subject.shape.restore(edited);
        // Without the hold, a pause is the user's own.
        if is_held(&subject.object) && leave != Leave::Paused {
            subject.shape.lift_hold(edited);
        }
        for annotation in [
            names::IN_PROGRESS,
            names::CONTROL_INFO,
            names::CHANGED_BY,
            names::OVERRULED,
        ] {
            json::remove(edited, &["metadata", "annotations", annotation]);
        }
        if scene.plan.style != Style::Canary {
            json::remove(edited, &STABLE_LABEL);
        }
    })?;
    scene.disown(subject.kind(), &subject.object)
}

/// Our marks of a hold and of a claim are Kruise's too.
pub(crate) fn hand_over(scene: &Scene) -> Reaction<()> {
    for copy in batch_release::copies(scene.view, scene.owner) {
        ensure(departure::unmarking(Kind::Deployment, &copy))?;
        labels::leave_revisions_to_kruise(scene.view, &copy)?;
    }
    let Some(subject) = Subject::find(scene) else {
        return Ok(());
    };
    if subject.kind() == Kind::Deployment {
        labels::leave_revisions_to_kruise(scene.view, &subject.object)?;
    }
    edit(&subject, departure::UNMARK, |edited| {
        departure::unmark(edited);
        strategy::give_back_history(edited);
    })?;
    scene.disown(subject.kind(), &subject.object)
}

/// Lets it roll by its own strategy. Done when every pod is new, and enough are available.
pub(crate) fn promote(scene: &Scene) -> Reaction<()> {
    let subject = at_revision(scene)?;
    let_go(scene, &subject, Leave::Rolling(&subject.revision))?;
    let (object, wanted) = (&subject.object, subject.replicas());
    let [total, updated, available] = subject.shape.counts(object);
    // Elsewhere the allowance is at least one pod, and the last could be a broken one.
    let allowance = match subject.kind() {
        Kind::Deployment => subject.shape.max_unavailable(object),
        _ => 0,
    };
    let required = wanted.saturating_sub(allowance.max(scene.plan.tolerance.of(wanted)));
    let is_replaced = is_observed(object) && updated >= wanted && updated == total;
    if is_replaced && available >= required.max(wanted.min(1)) {
        return Ok(());
    }
    not_yet(format!(
        "{subject} is replacing its pods{}",
        trouble(object)
    ))
}

/// Only the old template can bring the old pods back.
pub(crate) fn stranded(scene: &Scene, subject: &Subject) -> Reaction<()> {
    edit(subject, "hold", |edited| subject.shape.hold(edited))?;
    let (stable_pods, strays) = subject.pods_by(&scene.stable()?.pod_hash);
    if subject.has_successor(scene.release()?) {
        return Ok(());
    }
    if strays.is_empty() && json::length(&stable_pods) >= subject.replicas() {
        // The watch of pods may not show yet that a batch has taken one.
        await_observed(subject)?;
        let [_, updated, available] = subject.shape.counts(&subject.object);
        // A DaemonSet does not count a pod that stays on a node that it no longer wants.
        let unwanted = json::count(&subject.object["status"]["numberMisscheduled"]);
        let ready = pod::count_ready(&stable_pods).saturating_sub(unwanted);
        let ready = ready.min(subject.replicas());
        return match updated == 0 && available >= ready {
            true => Ok(()),
            false => not_yet(format!("the status of {subject} and its pods disagree")),
        };
    }
    if scene.plan.policy.may_revert {
        revert(scene)?;
    }
    not_yet(format!(
        "only its old template can restore the pods of {subject}: run `tranche undo`"
    ))
}

/// The template comes from a ReplicaSet or a ControllerRevision: the log never holds one.
pub(crate) fn revert(scene: &Scene) -> Reaction<()> {
    let release = scene.release()?;
    let unreverted =
        |found: &Subject| found.revision == release.revision && !release.is_stable(&found.revision);
    let Some(subject) = Subject::find(scene).filter(unreverted) else {
        return Ok(());
    };
    let Some(stable) = subject.past(&scene.stable()?.pod_hash) else {
        let why = format!("{subject} has no record of its stable template any more");
        return Err(Unfinished::Failed(why));
    };
    edit(&subject, "revert", |edited| {
        json::set(edited, &["spec", "template"], stable.template);
        // Admission does not see our own writes.
        if is_held(&subject.object) {
            subject.shape.hold(edited);
        }
        json::remove(edited, &["metadata", "annotations", names::CHANGED_BY]);
        // Left as it is, the id would let the same manifest through unheld.
        let id = ["metadata", "annotations", names::ROLLOUT_ID];
        let old_id = stable.keeper.annotation(names::ROLLOUT_ID);
        match old_id.filter(|_| old_id != subject.object.annotation(names::ROLLOUT_ID)) {
            Some(old_id) => json::set(edited, &id, old_id),
            None => json::remove(edited, &id),
        }
    })
}
