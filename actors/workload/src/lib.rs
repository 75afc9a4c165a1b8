//! The workload actor, and one driver for each style. What differs between kinds of workload is
//! in [`tranche_cluster::workloads`].

mod batch;
mod blue_green;
mod canary;
mod claim;
mod driver;
mod labels;
mod legacy;
mod origin;
mod partition;
mod primary;
mod replica_sets;
mod sighting;
mod stable;

use tranche_cluster::reactor::Reactor;
use tranche_cluster::role::{Reaction, Role, Scene, Unfinished};
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Sighting, names};
use tranche_domain::{
    Ending, Facts, Plan, Pods, Problem, ProblemKind, Release, Style, Wanted, Wish, Worker,
};

pub use crate::canary::remove_stray;
use crate::driver::{Driver, Leave};
pub use crate::legacy::legacy;
pub use crate::partition::follow_annotation;

pub type WorkloadActor = Reactor<Workloads>;

pub struct Workloads;

impl Role for Workloads {
    type Wish = Pods;
    const WORKER: Worker = Worker::Workload;

    fn wish(wanted: &Wanted) -> Option<&Wish<Pods>> {
        wanted.pods.as_ref()
    }

    fn react(scene: &Scene, wish: &Pods) -> Reaction {
        let mut facts = Facts::default();
        // Even a workload that no driver can release is let go of.
        if *wish == Pods::CaughtUp {
            return claim::catch_up(scene).map(|()| facts);
        }
        let driver = driver(scene.plan).map_err(|problem| Unfinished::Failed(problem.message))?;
        driver.inherit(scene)?;
        if *wish == Pods::Inherited {
            return Ok(facts);
        }
        replica_sets::prepare_to_wake(scene)?;
        match *wish {
            Pods::Established => driver.establish(scene)?,
            Pods::Prepared => facts.pod_hash = Some(driver.prepare(scene)?),
            Pods::Batch(size) => {
                driver.upgrade_batch(scene, size)?;
                // Pods are labelled while they start, not after.
                let labelled = Some(driver.finalize_batch(scene)?);
                facts = driver.check_batch(scene, size)?;
                facts.labelled = labelled.filter(|id| !id.is_empty());
            }
            Pods::Promoted => driver.promote(scene)?,
            Pods::Reinforced => driver.reinforce(scene)?,
            Pods::Retreated => driver.retreat(scene)?,
            Pods::Reverted => driver.revert(scene)?,
            Pods::CleanedUp => driver.finalize(scene, Leave::Held)?,
            Pods::Finalized => driver.finalize(scene, leave(scene.release()?))?,
            Pods::Restored => driver.restore(scene)?,
            Pods::Dismantled => driver.dismantle(scene)?,
            Pods::CaughtUp | Pods::Inherited => {}
        }
        Ok(facts)
    }
}

/// Whether the plan's workload exists and can follow it.
pub fn verify(scene: &Scene) -> Result<(), Problem> {
    let unusable = |why: String| Err(ProblemKind::WorkloadUnusable.because(why));
    let driver = driver(scene.plan)?;
    let Some(subject) = Subject::find(scene) else {
        return Err(ProblemKind::WorkloadMissing.because(claim::absence(scene)));
    };
    if subject.object.annotation(names::CREATED_FOR).is_some() {
        return unusable(format!("{subject} is another release's canary or primary"));
    }
    if let Some((kind, rival)) = claim::rival(scene, &subject) {
        let rival = rival.name();
        return unusable(format!("{subject} already belongs to {kind} {rival}"));
    }
    if !subject.shape.can_be_held(&subject.object) {
        return unusable(format!(
            "{subject} has the update strategy OnDelete; a release needs RollingUpdate"
        ));
    }
    driver.verify(scene, &subject)
}

/// The plan's workload as it is now, unless it is gone.
pub fn sync(scene: &Scene) -> Option<Sighting> {
    Some(driver(scene.plan).ok()?.sync(scene, &Subject::find(scene)?))
}

/// Leaves the workloads as a peer expects to find them, and changes no pod.
pub fn hand_over(scene: &Scene) -> Reaction<()> {
    driver(scene.plan).map_or(Ok(()), |driver| driver.hand_over(scene))
}

fn driver(plan: &Plan) -> Result<&'static dyn Driver, Problem> {
    match (plan.style, plan.workload.kind.as_str()) {
        (Style::Canary, "Deployment") => Ok(&canary::Canary),
        (Style::Partition, _) => Ok(&partition::Partition),
        (Style::BlueGreen, "Deployment" | "CloneSet") => Ok(&blue_green::BlueGreen),
        (Style::Primary, "Deployment" | "DaemonSet") => Ok(&primary::Primary),
        (style, kind) => {
            let message = format!("a {kind} cannot be released in the {style:?} style");
            Err(ProblemKind::WorkloadUnusable.because(message))
        }
    }
}

fn leave(release: &Release) -> Leave<'_> {
    let may_roll = match release.ending {
        Some(Ending::Abandoned) => return Leave::Paused,
        Some(Ending::Promoted) => Some(&release.revision),
        Some(Ending::RolledBack) => release.stable.as_ref().map(|stable| &stable.revision),
        Some(Ending::HandedBack) => release.handed_back.as_ref(),
        _ => None,
    };
    may_roll.map_or(Leave::Held, Leave::Rolling)
}
