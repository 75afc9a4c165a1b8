//! The blue-green style: new pods run in the workload, beside all the old ones. Its own controller
//! starts them as a surge that never ends.

mod autoscaler;

use tranche_cluster::json;
use tranche_cluster::role::{Reaction, Scene, ensure, not_yet};
use tranche_cluster::workloads::deployment::{replica_sets, replicas};
use tranche_cluster::workloads::{Subject, is_held, is_observed, surge};
use tranche_cluster::{Kind, Object, Sighting, Write, pod};
use tranche_domain::{Amount, Ending, Problem, ProblemKind, Promotion, Release};

use crate::driver::{Driver, Leave};
use crate::{batch, claim, replica_sets as sets, sighting};

const MIN_READY: [&str; 2] = ["spec", "minReadySeconds"];

pub(crate) struct BlueGreen;

impl Driver for BlueGreen {
    fn verify(&self, _: &Scene, subject: &Subject) -> Result<(), Problem> {
        match subject.object["spec"]["updateStrategy"]["type"].as_str() {
            None | Some("" | "ReCreate") => Ok(()),
            Some(other) => Err(ProblemKind::WorkloadUnusable.because(format!(
                "{subject} has the update strategy {other}; blue-green needs ReCreate"
            ))),
        }
    }

    fn sync(&self, scene: &Scene, subject: &Subject) -> Sighting {
        let mut seen = sighting::by_pods(scene, subject);
        if subject.kind() == Kind::CloneSet {
            seen.caution = scene
                .release
                .and_then(|release| lost_pods(subject, release, &seen));
        }
        seen
    }

    fn prepare(&self, scene: &Scene) -> Reaction<String> {
        let subject = claim::held(scene)?;
        autoscaler::detach(scene)?;
        claim::claim(scene, &subject, |edited| {
            surge::impose(subject.kind(), edited, 1.into());
            subject.shape.hold(edited);
        })?;
        claim::pod_hash(&subject)
    }

    fn upgrade_batch(&self, scene: &Scene, _: Amount) -> Reaction<()> {
        let subject = claim::held(scene)?;
        autoscaler::detach(scene)?;
        let may_open = subject.replicas() > 0 && ready_replica_sets(scene, &subject)?;
        let size = scene.release()?.reach.at(subject.replicas());
        claim::claim(scene, &subject, |edited| {
            surge::impose(subject.kind(), edited, json::from_amount(size));
            if may_open {
                subject.shape.lift_hold(edited);
                json::switch_off(edited, &["spec", "updateStrategy", "paused"]);
            } else {
                subject.shape.hold(edited);
            }
        })
    }

    fn check_batch(&self, scene: &Scene, size: Amount) -> Reaction {
        let subject = claim::at_revision(scene)?;
        if !is_stalled(&subject, size) {
            return batch::check(scene, &subject, size);
        }
        let ([all, new, _], total) = (subject.shape.counts(&subject.object), subject.replicas());
        let starts_small = (scene.plan.step(1)).is_some_and(|step| step.replicas.of(total) < total);
        let remedy = match new > 0 && starts_small {
            true => "abort, and retry with a first step of 100%",
            false => "abort, and retry",
        };
        not_yet(match new {
            0 => format!("{subject} adds no pod to its {all} old ones; {remedy}"),
            _ => format!("{subject} adds no pod to its {new} new ones; {remedy}"),
        })
    }

    fn promote(&self, scene: &Scene) -> Reaction<()> {
        restore_replica_sets(scene, &claim::at_revision(scene)?)?;
        claim::promote(scene)
    }

    fn retreat(&self, scene: &Scene) -> Reaction<()> {
        let subject = Subject::find(scene).filter(|subject| is_held(&subject.object));
        let Some((subject, stable)) = subject.zip(scene.release()?.stable.as_ref()) else {
            return Ok(());
        };
        claim::edit(&subject, "hold", |edited| subject.shape.hold(edited))?;
        claim::await_observed(&subject)?;
        if subject
            .fallback_hash()
            .is_some_and(|hash| hash != stable.pod_hash)
        {
            return claim::stranded(scene, &subject);
        }
        let (old, new) = subject.pods_by(&stable.pod_hash);
        // These have taken the places of old pods, so they go in the next rolling update.
        let has_rolled = scene.release()?.promotion != Promotion::NotStarted;
        if has_rolled && pod::count_ready(&old) < subject.replicas() {
            return Ok(());
        }
        if subject.replicas() > 0 && pod::count_ready(&old) == 0 && pod::count_ready(&new) > 0 {
            let is_full = old.is_empty() && json::length(&new) >= subject.replicas();
            let in_the_way = new
                .first()
                .filter(|_| is_full && subject.kind() == Kind::CloneSet);
            let way_out = in_the_way
                .map(|pod| format!(", and no room for one: delete Pod {} to go on", pod.name()));
            let way_out = way_out.unwrap_or(subject.way_past_old_pods(scene.release()?).into());
            return not_yet(format!(
                "{subject} has no ready old pod to take over{way_out}"
            ));
        }
        remove_surge(scene, &subject, &old, &new)
    }

    fn finalize(&self, scene: &Scene, leave: Leave) -> Reaction<()> {
        if let Some(subject) = Subject::find(scene) {
            restore_replica_sets(scene, &subject)?;
            claim::let_go(scene, &subject, leave)?;
        }
        autoscaler::attach(scene)
    }
}

/// What a CloneSet's user should know of pods that have gone while it has its surge.
fn lost_pods(subject: &Subject, release: &Release, seen: &Sighting) -> Option<String> {
    let has_surge = matches!(release.ending, None | Some(Ending::Promoted))
        && release.promotion == Promotion::NotStarted
        && release.step > 0;
    has_surge.then_some(())?;
    let (old, total) = (seen.workload.stable_pods, subject.replicas());
    let (new, required) = (seen.new_pods, release.required_pods);
    let lost = "and a CloneSet replaces none until the release ends";
    match (old < total, is_stalled(subject, release.reach.at(total))) {
        (true, false) => Some(format!("{old} of {total} old pods are left, {lost}")),
        (true, true) => Some(format!(
            "{old} of {total} old pods are left, {lost}, nor a new one: abort, and retry"
        )),
        (false, true) if new < required => Some(format!(
            "{new} of {required} new pods are left, {lost}: abort, and retry"
        )),
        (false, _) => None,
    }
}

/// What an interrupted promotion left has taken old pods' places, and stays while they are missed.
fn remove_surge(scene: &Scene, subject: &Subject, old: &[Object], new: &[Object]) -> Reaction<()> {
    let (stable, own) = (&scene.stable()?.pod_hash, &scene.release()?.pod_hash);
    let own = own.clone().or_else(|| subject.template_hash());
    let is_own = |pod: &&Object| subject.hash_of(pod) == own.as_deref();
    if subject.kind() != Kind::Deployment {
        let has_surge = json::length(old.iter().chain(new)) > subject.replicas();
        // Pods that are starting may be for replicas that the cache does not show yet.
        let is_spare = |pod: &Object| {
            !pod::is_ready(pod) || pod::count_ready(old.iter().chain(new)) > subject.replicas()
        };
        let extra = new
            .iter()
            .find(is_own)
            .or(new.first().filter(|pod| has_surge && is_spare(pod)));
        return ensure(extra.map(|pod| Write::delete(Kind::Pod, pod)));
    }
    let is_whole = pod::count_ready(old) >= subject.replicas();
    for set in replica_sets(scene.view, &subject.object) {
        let hash = sets::hash(&set);
        let is_idle = ready_counts(subject, &set) == [0, 0];
        if hash != stable && (is_whole || is_idle || Some(hash) == own.as_deref()) {
            sets::scale(&set, 0, |_| {})?;
        }
    }
    match new.iter().filter(|pod| is_whole || is_own(pod)).count() {
        0 => Ok(()),
        left => not_yet(format!("{left} new pods are left")),
    }
}

/// By the ReplicaSet's status, and by its pods' own watch. Either may be behind.
fn ready_counts(subject: &Subject, set: &Object) -> [u32; 2] {
    [
        json::count(&set["status"]["readyReplicas"]),
        pod::count_ready(&subject.pods_by(sets::hash(set)).0),
    ]
}

/// A CloneSet counts its new pods against its surge, and never surges by more than the old ones left.
fn is_stalled(subject: &Subject, size: Amount) -> bool {
    let (total, [all, new, _]) = (subject.replicas(), subject.shape.counts(&subject.object));
    let most = total.saturating_add(total.saturating_sub(new));
    subject.kind() == Kind::CloneSet && new < size.of(total) && all >= most
}

/// Whether a Deployment may be resumed. With no old pod asked for, it would start only new ones.
fn ready_replica_sets(scene: &Scene, subject: &Subject) -> Reaction<bool> {
    if subject.kind() != Kind::Deployment {
        return Ok(true);
    }
    let mut old = old_replica_sets(scene, subject);
    old.retain(|set| replicas(set) > 0);
    // Resumed, it would make room by removing the oldest pods, which may be all that serve.
    let ready = |set: &Object| ready_counts(subject, set);
    let is_stable = |set: &&Object| {
        scene
            .stable()
            .is_ok_and(|stable| sets::hash(set) == stable.pod_hash)
    };
    if let Some(stable) = old.iter().find(is_stable) {
        let is_spare = |set: &&Object| {
            let is_whole = ready(stable).iter().all(|pods| *pods >= subject.replicas());
            !is_stable(set) && (ready(set) == [0, 0] || is_whole)
        };
        old.iter()
            .filter(is_spare)
            .try_for_each(|set| sets::scale(set, 0, |_| {}))?;
    }
    // Were they available, putting their template back would end the new pods before the drain.
    // But those that are not go first, and a paused Deployment fills several sets beyond its size.
    let may_be_trimmed = old.len() > 1
        && (subject.object["spec"]["paused"] == true
            || old.iter().map(|set| replicas(set)).sum::<u32>() > subject.replicas());
    for set in old.iter().filter(|set| !(may_be_trimmed && is_stable(set))) {
        sets::edit(set, "hold", |edited| {
            json::set(edited, &MIN_READY, surge::NEVER_AVAILABLE);
        })?;
    }
    if may_be_trimmed && !old.iter().all(is_observed) {
        return not_yet(format!(
            "the old ReplicaSets of {subject} have yet to see their settings"
        ));
    }
    // Made by us, its label is known before its pods are.
    if !old.is_empty() && subject.past(&claim::pod_hash(subject)?).is_none() {
        return Err(Write::create(Kind::ReplicaSet, sets::of_template(subject, 0)).into());
    }
    Ok(!old.is_empty())
}

/// Kubernetes itself keeps the ReplicaSet of the template in step with the Deployment.
fn restore_replica_sets(scene: &Scene, subject: &Subject) -> Reaction<()> {
    let mut held = old_replica_sets(scene, subject);
    held.retain(|set| set["spec"]["minReadySeconds"] == surge::NEVER_AVAILABLE);
    held.iter().try_for_each(|set| {
        sets::edit(set, "restore", |edited| {
            json::set(edited, &MIN_READY, surge::own_min_ready(&subject.object));
        })
    })
}

fn old_replica_sets(scene: &Scene, subject: &Subject) -> Vec<Object> {
    let (mut old, new) = (
        replica_sets(scene.view, &subject.object),
        subject.template_hash(),
    );
    old.retain(|set| Some(sets::hash(set)) != new.as_deref());
    old
}
