//! S5: the copy never exceeds the batch that approvals and pauses have allowed so far, and we never
//! scale the user's Deployment.

use super::release::{Release, judge_our_writes};
use super::replay::{Moment, Replay};
use super::world::replicas;
use super::{Invariant, Violation};

pub(super) fn check(replay: &Replay) -> Vec<Violation> {
    judge_our_writes(replay, Invariant::S5, |moment, release| {
        let (from, to) = (replicas(moment.old), replicas(moment.new));
        if release.changes_workload(moment) && from != to {
            Some(format!(
                "the user's Deployment was scaled from {from} to {to}"
            ))
        } else if release.changes_copy(moment) && from < to {
            exceeds_batch(moment, release)
        } else {
            None
        }
    })
}

fn exceeds_batch(moment: &Moment, release: &Release) -> Option<String> {
    let step = release.steps_passed(moment.change.latest) + 1;
    let reached = release
        .plans
        .iter()
        .flat_map(|plan| plan.steps.iter().take(step));
    let allowed = reached
        .map(|step| step.batch(release.largest_size))
        .max()
        .unwrap_or(0);
    let size = replicas(moment.new);
    (size > allowed).then(|| {
        format!("the copy was raised to {size} pods in step {step}, which allows {allowed}")
    })
}
