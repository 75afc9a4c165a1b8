//! A Deployment in the canary style: it stays paused on its old pods, while a temporary copy
//! runs the new ones.

pub(crate) mod copy;

use tranche_cluster::json::count;
use tranche_cluster::role::{Reaction, Scene, not_yet};
use tranche_cluster::workloads::deployment::{self, replicas};
use tranche_cluster::workloads::{Subject, is_observed};
use tranche_cluster::{Kind, Object, Sighting, Write, names, pod};
use tranche_domain::{Amount, Facts};

use crate::batch::{self, NewPods};
use crate::driver::{Driver, Leave};
use crate::{claim, labels, sighting};

pub(crate) struct Canary;

impl Driver for Canary {
    fn sync(&self, scene: &Scene, subject: &Subject) -> Sighting {
        let stable = deployment::stable(scene.view, &subject.object);
        let mut seen = sighting::plain(scene, subject, stable);
        seen.workload.bypassed = sighting::runs_only_its_template(scene, subject);
        if let Some(copy) = copy::find(scene, &subject.revision) {
            seen.new_pods = count(&copy["status"]["replicas"]);
            seen.ready_new_pods = available(&copy);
        }
        seen
    }

    fn prepare(&self, scene: &Scene) -> Reaction<String> {
        let copy = copy::keep(scene, &hold(scene)?.object, 0)?;
        copy::pod_hash(scene, &copy)
    }

    fn upgrade_batch(&self, scene: &Scene, size: Amount) -> Reaction<()> {
        let subject = hold(scene)?;
        copy::keep(scene, &subject.object, size.of(subject.replicas())).map(drop)
    }

    fn finalize_batch(&self, scene: &Scene) -> Reaction<String> {
        let subject = claim::get(scene)?;
        let copy = Subject::deployment(scene.view, copy::get(scene)?);
        labels::by_batch(scene, &subject, &copy.pods())
    }

    fn check_batch(&self, scene: &Scene, size: Amount) -> Reaction {
        let (wanted, copy) = (size.of(claim::get(scene)?.replicas()), copy::get(scene)?);
        let found = NewPods {
            updated: count(&copy["status"]["updatedReplicas"]),
            ready: available(&copy),
            is_current: is_observed(&copy),
            trouble: pod::first_trouble(&Subject::deployment(scene.view, copy.clone()).pods()),
        };
        Ok(Facts {
            pods: batch::judge(scene, &copy, wanted, found)?,
            pod_hash: Some(copy::pod_hash(scene, &copy)?),
            labelled: None,
        })
    }

    fn retreat(&self, scene: &Scene) -> Reaction<()> {
        copy::all(scene).iter().try_for_each(|copy| {
            spare_the_last_pods(scene, copy)?;
            copy::empty(copy)
        })
    }

    fn finalize(&self, scene: &Scene, leave: Leave) -> Reaction<()> {
        if let Some(subject) = Subject::find(scene) {
            claim::let_go(scene, &subject, leave)?;
        }
        copy::all(scene).iter().try_for_each(|copy| {
            spare_the_last_pods(scene, copy)?;
            copy::remove(copy)
        })
    }
}

/// A copy that came after its release. Its owner is gone, so only our finalizer keeps it.
pub fn remove_stray(scene: &Scene) -> Option<Write> {
    let collected = copy::all(scene).into_iter().find(Object::is_deleting)?;
    Write::drop_finalizer(Kind::Deployment, &collected, names::CANARY_FINALIZER)
}

fn hold<'a>(scene: &Scene<'a>) -> Reaction<Subject<'a>> {
    let subject = claim::held(scene)?;
    claim::claim(scene, &subject, |edited| subject.shape.hold(edited))?;
    Ok(subject)
}

/// While the workload has no available pod, the copy's are all that serve. Deleting the copy
/// is how a user says that they may go all the same.
fn spare_the_last_pods(scene: &Scene, copy: &Object) -> Reaction<()> {
    let down = |found: &Subject| {
        found.replicas() > 0 && (available(&found.object) == 0 || is_losing_all_pods(found))
    };
    match Subject::find(scene).filter(down) {
        Some(subject) if replicas(copy) > 0 && available(copy) > 0 && !copy.is_deleting() => {
            let way_out = scene.release.map(|at| subject.way_past_old_pods(at));
            not_yet(format!(
                "{subject} has no available pod that stays, to take over from the canary{}",
                way_out.unwrap_or_default()
            ))
        }
        _ => Ok(()),
    }
}

/// Whether it is rolling, within bounds that let every old pod go first.
fn is_losing_all_pods(subject: &Subject) -> bool {
    let object = &subject.object;
    let [total, updated, _] = subject.shape.counts(object);
    let takes_all = object["spec"]["strategy"]["type"] == "Recreate"
        || subject.shape.max_unavailable(object) >= subject.replicas();
    object["spec"]["paused"] != true && takes_all && (!is_observed(object) || updated < total)
}

fn available(deployment: &Object) -> u32 {
    count(&deployment["status"]["availableReplicas"])
}
