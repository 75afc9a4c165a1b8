//! The workload actor, and one driver for each kind and style.

mod canary;
mod driver;

use tranche_cluster::Sighting;
use tranche_cluster::reactor::Reactor;
use tranche_cluster::role::{Reaction, Role, Scene, Unfinished};
use tranche_domain::{
    Ending, Facts, Plan, Pods, Problem, ProblemKind, Release, Revision, Style, Wanted, Wish, Worker,
};

use crate::driver::Driver;

pub type WorkloadActor = Reactor<Workloads>;

pub struct Workloads;

impl Role for Workloads {
    type Wish = Pods;
    const WORKER: Worker = Worker::Workload;

    fn wish(wanted: &Wanted) -> Option<&Wish<Pods>> {
        wanted.pods.as_ref()
    }

    fn react(scene: &Scene, wish: &Pods) -> Reaction {
        let driver = driver(scene.plan).map_err(|problem| Unfinished::Failed(problem.message))?;
        match *wish {
            Pods::Prepared => return driver.prepare(scene),
            Pods::Batch(size) => {
                driver.upgrade_batch(scene, size)?;
                return driver.check_batch(scene, size);
            }
            Pods::Established => driver.establish(scene)?,
            Pods::Promoted => driver.promote(scene)?,
            Pods::Retreated => driver.retreat(scene)?,
            Pods::Reverted => driver.revert(scene)?,
            Pods::CleanedUp => driver.finalize(scene, None)?,
            Pods::Finalized => driver.finalize(scene, may_roll(scene.release()?))?,
        }
        Ok(Facts::default())
    }
}

/// Whether the plan's workload exists and can follow it.
pub fn verify(scene: &Scene) -> Result<(), Problem> {
    driver(scene.plan)?.verify(scene)
}

/// The plan's workload as it is now, unless it is gone.
pub fn sync(scene: &Scene) -> Option<Sighting> {
    driver(scene.plan).ok()?.sync(scene)
}

fn driver(plan: &Plan) -> Result<&'static dyn Driver, Problem> {
    match (plan.style, plan.workload.kind.as_str()) {
        (Style::Canary, "Deployment") => Ok(&canary::CanaryDeployment),
        (style, kind) => {
            let message = format!("a {kind} cannot be released in the {style:?} style");
            Err(ProblemKind::WorkloadUnusable.because(message))
        }
    }
}

/// A revision that arrived during the ending has passed no gate, and stays held.
fn may_roll(release: &Release) -> Option<&Revision> {
    match release.ending? {
        Ending::Promoted => Some(&release.revision),
        Ending::RolledBack => Some(&release.stable.as_ref()?.revision),
        Ending::HandedBack => release.handed_back.as_ref(),
        _ => None,
    }
}
