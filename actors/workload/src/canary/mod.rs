//! A Deployment in the canary style: it stays paused on its old pods, while a temporary copy
//! runs the new ones.

mod copy;
mod original;

use tranche_cluster::deployment::{self, is_observed, replicas, revision};
use tranche_cluster::json::{count, items};
use tranche_cluster::role::{Reaction, Scene, not_yet};
use tranche_cluster::{Object, Sighting, names};
use tranche_domain::{Amount, Facts, PodCount, Problem, ProblemKind, Revision, Workload};

use crate::driver::Driver;

pub(crate) struct CanaryDeployment;

impl Driver for CanaryDeployment {
    fn verify(&self, scene: &Scene) -> Result<(), Problem> {
        let name = &scene.plan.workload.name;
        let unusable = |why: String| Err(ProblemKind::WorkloadUnusable.because(why));
        let Some(original) = original::find(scene) else {
            let message = format!("Deployment {name} does not exist");
            return Err(ProblemKind::WorkloadMissing.because(message));
        };
        if original.annotation(names::CREATED_FOR).is_some() {
            return unusable(format!("Deployment {name} is another release's canary"));
        }
        match original::rival(scene) {
            Some(rival) => unusable(format!(
                "Deployment {name} already belongs to Rollout {}",
                rival.name()
            )),
            None => Ok(()),
        }
    }

    fn sync(&self, scene: &Scene) -> Option<Sighting> {
        let original = original::find(scene)?;
        let revision = revision(&original);
        let copy = copy::find(scene, &revision);
        let pods = |field| {
            copy.as_ref()
                .map_or(0, |copy| count(&copy["status"][field]))
        };
        let containers = items(&original["spec"]["template"]["spec"]["containers"]);
        let images = containers.iter().filter_map(|c| c["image"].as_str());
        Some(Sighting {
            workload: Workload {
                bypassed: original::runs_only(scene, &original, &revision),
                available: available(&original) > 0,
                revision,
                held: deployment::is_held(&original) && original::rival(scene).is_none(),
                stable: deployment::stable(scene.view, &original),
                replicas: replicas(&original),
                images: images.map(str::to_owned).collect(),
                changed_by: original.annotation(names::CHANGED_BY).map(str::to_owned),
            },
            generation: original.generation(),
            rollout_id: original.label(names::ROLLOUT_ID).map(str::to_owned),
            new_pods: pods("replicas"),
            ready_new_pods: pods("availableReplicas"),
        })
    }

    fn establish(&self, scene: &Scene) -> Reaction<()> {
        original::enrol(&original::get(scene)?)
    }

    fn prepare(&self, scene: &Scene) -> Reaction {
        let copy = copy::keep(scene, &original::claim(scene)?, 0)?;
        Ok(Facts {
            pod_hash: Some(copy::pod_hash(scene, &copy)?),
            pods: PodCount::default(),
        })
    }

    fn upgrade_batch(&self, scene: &Scene, size: Amount) -> Reaction<()> {
        let original = original::claim(scene)?;
        copy::keep(scene, &original, size.of(replicas(&original))).map(drop)
    }

    fn check_batch(&self, scene: &Scene, size: Amount) -> Reaction {
        let original = original::get(scene)?;
        let wanted = size.of(replicas(&original));
        let Some(copy) = copy::find(scene, &scene.release()?.revision) else {
            return not_yet("the canary Deployment does not exist");
        };
        let status = &copy["status"];
        let (updated, ready) = (count(&status["updatedReplicas"]), available(&copy));
        let tolerated = scene.plan.tolerance.of(updated);
        let required = wanted.saturating_sub(tolerated).max(wanted.min(1));
        if !is_observed(&copy) || updated < wanted || ready < required {
            let trouble = trouble(&copy);
            return not_yet(format!("{ready} of {wanted} are ready{trouble}"));
        }
        Ok(Facts {
            pod_hash: Some(copy::pod_hash(scene, &copy)?),
            pods: PodCount {
                wanted,
                required,
                ready,
            },
        })
    }

    fn promote(&self, scene: &Scene) -> Reaction<()> {
        let original = original::at_revision(scene)?;
        original::release(&original)?;
        original::await_rolled_out(&original)
    }

    fn retreat(&self, scene: &Scene) -> Reaction<()> {
        copy::all(scene).iter().try_for_each(|copy| {
            spare_the_last_pods(scene, copy)?;
            copy::empty(copy)
        })
    }

    fn revert(&self, scene: &Scene) -> Reaction<()> {
        original::revert(scene)
    }

    fn finalize(&self, scene: &Scene, may_roll: Option<&Revision>) -> Reaction<()> {
        if let Some(original) = original::find(scene)
            && (may_roll == Some(&revision(&original)) || !deployment::is_held(&original))
        {
            original::release(&original)?;
        }
        copy::all(scene).iter().try_for_each(|copy| {
            spare_the_last_pods(scene, copy)?;
            copy::remove(copy)
        })
    }
}

/// While the workload has no available pod, the copy's are all that serve. Deleting the copy
/// is how a user says that they may go all the same.
fn spare_the_last_pods(scene: &Scene, copy: &Object) -> Reaction<()> {
    let down = original::find(scene).filter(|found| replicas(found) > 0 && available(found) == 0);
    match down {
        Some(original) if replicas(copy) > 0 && available(copy) > 0 && !copy.is_deleting() => {
            not_yet(format!(
                "Deployment {} has no available pod to take over from the canary",
                original.name()
            ))
        }
        _ => Ok(()),
    }
}

fn available(deployment: &Object) -> u32 {
    count(&deployment["status"]["availableReplicas"])
}

/// Why Kubernetes cannot create its pods, such as a quota.
fn trouble(deployment: &Object) -> String {
    items(&deployment["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == "ReplicaFailure" && condition["status"] == "True")
        .and_then(|condition| condition["message"].as_str())
        .map(|message| format!(": {message}"))
        .unwrap_or_default()
}
