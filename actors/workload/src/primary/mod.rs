//! A Canary's two workloads. The user's own, the target, runs only a revision under test. A
//! permanent copy, the primary, runs the stable one.

mod cautions;
mod configs;
mod copy;
mod inherited;
mod metadata;
mod scaler;
mod size;
mod snapshot;
mod target;

use tranche_cluster::flagger::{self, Pair, primary_of};
use tranche_cluster::role::{Reaction, Scene, Unfinished, ensure, not_yet};
use tranche_cluster::workloads::{Subject, is_observed};
use tranche_cluster::{Object, Sighting, Write, json, pod};
use tranche_domain::{
    Amount, Ending, Facts, PodCount, Problem, ProblemKind, Promotion, Revision, Stable,
};

use self::snapshot::Snapshot;
use crate::batch::trouble;
use crate::driver::{Driver, Leave};
use crate::{claim, origin, sighting};

pub(crate) struct Primary;

impl Driver for Primary {
    fn verify(&self, scene: &Scene, subject: &Subject) -> Result<(), Problem> {
        let (pair, name) = (Pair::of(scene), primary_of(subject.object.name()));
        let check = || {
            if scene.owner.is_taken(scene.view, subject.kind(), &name) {
                return Err(format!(
                    "{} {name} exists, and was not made for this Canary",
                    subject.kind()
                ));
            }
            let is_on_delete = subject.object["spec"]["updateStrategy"]["type"] == "OnDelete";
            if is_on_delete && !flagger::target::is_held(&subject.object) {
                return Err(format!(
                    "{subject} has the update strategy OnDelete; a release needs RollingUpdate"
                ));
            }
            pair.label()?;
            scaler::verify(&pair)?;
            Snapshot::of_target(&pair, subject).transpose().map(drop)
        };
        check().map_err(|why| ProblemKind::WorkloadUnusable.because(why))
    }

    fn sync(&self, scene: &Scene, subject: &Subject) -> Sighting {
        let pair = Pair::of(scene);
        let (stable, live) = (snapshot::stable(&pair), target::live(&pair).ok());
        let mut seen = sighting::plain(scene, subject, None);
        let workload = &mut seen.workload;
        // A ConfigMap that cannot be read for a moment is no new revision.
        let claimed = scene.release.filter(|release| release.has_claim());
        let serving = (stable.as_ref().map(|stable| stable.revision.clone()))
            .or_else(|| copy::revision(&pair));
        let known = (live.as_ref().map(|live| &live.revision))
            .or(claimed.map(|release| &release.revision))
            .or(serving.as_ref());
        workload.revision = known.unwrap_or(&subject.revision).clone();
        workload.held = serving
            .as_ref()
            .is_some_and(|serving| *serving != workload.revision);
        // Flagger has kept nothing of what the primary ran before that.
        workload.held |= claimed.is_some_and(|release| {
            release.is_inherited && release.ending == Some(Ending::PromotionFailed)
        });
        workload.stable = serving.map(|revision| Stable {
            pod_hash: revision.to_string(),
            revision,
        });
        workload.stable_is_unseen = false;
        workload.available = pair.primary.as_ref().is_some_and(copy::serves);
        workload.replicas = pair.primary.as_ref().map_or(0, Subject::replicas).max(1);
        (workload.rollout_id, workload.overruled) = (None, None);
        if let (Some(old), Some(new)) = (&stable, &live)
            && sighting::is_between_releases(scene)
        {
            let templates = [&old.template, &new.template];
            workload.changes = origin::changes(templates, [&old.configs, &new.configs]);
        }

        seen.is_in_doubt = live.is_none();
        let counts = |primary: &Subject| primary.shape.counts(&primary.object);
        [seen.stable_pods, _, seen.ready_stable_pods] =
            pair.primary.as_ref().map_or([0; 3], counts);
        let pods = growing_pods(&pair, subject);
        (seen.new_pods, seen.ready_new_pods) = (json::length(&pods), pod::count_ready(&pods));
        seen.caution = cautions::of(&pair, subject, stable.as_ref(), live.as_ref());
        seen.overruled_size = size::overruled(&pair, subject);
        let shown = live
            .or(stable)
            .filter(|_| scene.view.settings().tracks_configs);
        seen.configs = shown.map(|snapshot| snapshot.configs);
        seen
    }

    fn inherit(&self, scene: &Scene) -> Reaction<()> {
        inherited::take_over(scene)
    }

    fn establish(&self, scene: &Scene) -> Reaction<()> {
        let pair = Pair::of(scene);
        if !scene.is_set_up {
            claim::enrol(target::get(&pair)?)?;
            return copy::found(&pair);
        }
        upkeep(&pair)?;
        // After a failed promotion the target serves, until another release has brought the primary back.
        let is_at_rest = (scene.release).is_none_or(|release| {
            release.ended_at.is_some() && release.ending != Some(Ending::PromotionFailed)
        });
        if !is_at_rest || pair.target.is_none() {
            return Ok(());
        }
        rest(&pair, None)?;
        let target = target::get(&pair)?;
        scene.disown(target.kind(), &target.object)
    }

    fn prepare(&self, scene: &Scene) -> Reaction<String> {
        let (pair, revision) = (Pair::of(scene), &scene.release()?.revision);
        upkeep(&pair)?;
        rest(&pair, Some(revision))?;
        target::at_revision(&pair)?.keep(&pair)?;
        Ok(revision.to_string())
    }

    fn upgrade_batch(&self, scene: &Scene, size: Amount) -> Reaction<()> {
        let pair = Pair::of(scene);
        upkeep(&pair)?;
        target::run(&pair, size)
    }

    /// Its pods carry no labels of ours.
    fn finalize_batch(&self, _: &Scene) -> Reaction<String> {
        Ok(String::new())
    }

    fn check_batch(&self, scene: &Scene, _: Amount) -> Reaction {
        let pair = Pair::of(scene);
        let target = target::get(&pair)?;
        if target.replicas() == 0
            && pair
                .primary
                .as_ref()
                .is_some_and(|primary| primary.replicas() > 0)
        {
            return not_yet(format!("{target} wants no pod; does any node match it?"));
        }
        Ok(Facts {
            pods: await_ready(&pair, target, "canaryReadyThreshold")?,
            pod_hash: target
                .template_hash()
                .filter(|_| !flagger::target::is_held(&target.object)),
            labelled: None,
        })
    }

    fn promote(&self, scene: &Scene) -> Reaction<()> {
        let pair = Pair::of(scene);
        let passed = recorded(&pair, &scene.release()?.revision)?;
        copy::install(&pair, &passed)?;
        upkeep(&pair)?;
        await_ready(&pair, copy::get(&pair)?, "primaryReadyThreshold")?;
        passed.make_stable(&pair)
    }

    fn reinforce(&self, scene: &Scene) -> Reaction<()> {
        let pair = Pair::of(scene);
        let stable = recorded(&pair, &scene.stable()?.revision);
        // With nothing to go back to, or nobody to serve, the traffic must not wait.
        let (Ok(stable), Some(_)) = (stable, &pair.target) else {
            return Ok(());
        };
        copy::install(&pair, &stable)?;
        stable.make_stable(&pair)?;
        let primary = copy::get(&pair)?;
        size::raise_for_the_way_back(&pair, primary)?;
        if size::floor(primary).is_none() || scene.plan.policy.cuts_back_at_once {
            return Ok(());
        }
        scaler::keep_copy(&pair)?;
        await_ready(&pair, primary, "primaryReadyThreshold").map(drop)
    }

    fn retreat(&self, scene: &Scene) -> Reaction<()> {
        let pair = Pair::of(scene);
        if pair.target.is_none() {
            return Ok(());
        }
        if !scene.is_set_up {
            size::match_the_target(&pair)?;
        }
        upkeep(&pair)?;
        target::park(&pair)
    }

    fn revert(&self, scene: &Scene) -> Reaction<()> {
        let pair = Pair::of(scene);
        target::revert(&pair, &recorded(&pair, &scene.stable()?.revision)?)
    }

    /// A release leaves nothing that [`Driver::establish`] does not remove.
    fn finalize(&self, scene: &Scene, _: Leave) -> Reaction<()> {
        self.retreat(scene)
    }

    fn restore(&self, scene: &Scene) -> Reaction<()> {
        let pair = Pair::of(scene);
        let Some(target) = &pair.target else {
            return Ok(());
        };
        scaler::pause(&pair, false)?;
        if flagger::target::is_taken_over(&target.object) {
            copy::recover_record(&pair)?;
        }
        target::hand_back(&pair, target)?;
        scene.disown(target.kind(), &target.object)?;
        match pair
            .primary
            .as_ref()
            .filter(|primary| copy::serves(primary))
        {
            Some(_) if target.replicas() > 0 || !is_observed(&target.object) => {
                await_ready(&pair, target, "primaryReadyThreshold").map(drop)
            }
            _ => Ok(()),
        }
    }

    fn hand_over(&self, scene: &Scene) -> Reaction<()> {
        inherited::hand_over(&Pair::of(scene))
    }

    fn dismantle(&self, scene: &Scene) -> Reaction<()> {
        let pair = Pair::of(scene);
        // A Canary that is deleted takes it along.
        let copy = scaler::copy(&pair)?.filter(|_| pair.canary.leaves_its_address());
        ensure(copy.map(|(kind, copy)| Write::delete(kind, &copy)))?;
        let primary = pair.primary.as_ref();
        ensure(primary.map(|found| Write::delete(found.kind(), &found.object)))?;
        snapshot::prune(&pair, &[])
    }
}

/// What holds whatever a release is doing: there is a primary, of the size that its user asks for.
fn upkeep(pair: &Pair) -> Reaction<()> {
    let Some(target) = &pair.target else {
        return Ok(());
    };
    claim::enrol(target)?;
    copy::recover_record(pair)?;
    if let Some(stable) = snapshot::stable(pair) {
        stable.repair(pair)?;
        match &pair.primary {
            Some(primary) => pair.keep_with_the_target(primary.kind(), &primary.object)?,
            None => copy::install(pair, &stable)?,
        }
    }
    size::follow(pair, target)?;
    scaler::keep_copy(pair)
}

/// Leaves the target at zero, and only the stable revision's records and perhaps another's.
fn rest(pair: &Pair, coming: Option<&Revision>) -> Reaction<()> {
    size::drop_floor(pair)?;
    target::park(pair)?;
    let stable = snapshot::stable(pair).map(|stable| stable.revision);
    snapshot::prune(pair, &Vec::from_iter(stable.iter().chain(coming)))
}

/// The new pods that are waited for: the target's, and in promotion the primary's.
fn growing_pods(pair: &Pair, target: &Subject) -> Vec<Object> {
    let growing = match pair.scene.release {
        Some(release) if release.promotion == Promotion::Started => (pair.primary.as_ref())
            .filter(|_| copy::revision(pair).as_ref() == Some(&release.revision)),
        _ => Some(target),
    };
    growing.map(Subject::updated_pods).unwrap_or_default()
}

fn recorded(pair: &Pair, revision: &Revision) -> Reaction<Snapshot> {
    snapshot::find(pair, revision).ok_or_else(|| {
        Unfinished::Failed(format!(
            "the ControllerRevision with the template of revision {revision} is gone"
        ))
    })
}

/// Every pod has its template, and enough are available. One that is held keeps the pods that it has.
fn await_ready(pair: &Pair, subject: &Subject, threshold: &str) -> Reaction<PodCount> {
    let (object, wanted) = (&subject.object, subject.replicas());
    let [total, updated, ready] = subject.shape.counts(object);
    let required = pair.canary.required(threshold, wanted).min(wanted);
    let is_replaced = flagger::target::is_held(object) || (updated >= wanted && updated == total);
    if is_observed(object) && is_replaced && ready >= required {
        return Ok(PodCount {
            wanted,
            required,
            ready,
        });
    }
    let pods = subject.updated_pods();
    not_yet(format!(
        "{} of {wanted} are ready in {subject}{}{}",
        pod::count_ready(&pods),
        trouble(object),
        pod::first_trouble(&pods)
    ))
}
