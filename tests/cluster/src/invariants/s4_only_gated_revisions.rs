//! S4: we unpause a Deployment only on its stable template, or on the exact one that passed every
//! step, unless the user has skipped steps, or disabled or deleted the Rollout.

use super::release::{Release, judge_our_writes};
use super::replay::{Moment, Replay};
use super::world::{replicas, runs_template, template};
use super::{Invariant, Violation};

pub(super) fn check(replay: &Replay) -> Vec<Violation> {
    judge_our_writes(replay, Invariant::S4, |moment, release| {
        let lets_go = release.changes_workload(moment) && moment.unpauses();
        if !lets_go || release.overridden || is_stable(moment, release) {
            return None;
        }
        if release.tried_template != Some(template(moment.new)) {
            return Some("it was unpaused on a template that the copy did not run".into());
        }
        let passed = release.steps_passed(moment.change.latest);
        let steps = release.plans.iter().map(|plan| plan.steps.len()).min()?;
        (passed < steps && !release.hurried)
            .then(|| format!("it was unpaused after {passed} of {steps} steps had passed"))
    })
}

/// While Kubernetes is still rolling out a promotion, the template before it is stable too.
fn is_stable(moment: &Moment, release: &Release) -> bool {
    let unpaused = template(moment.new);
    let mut sets = moment.before.replica_sets_of(moment.old);
    release.stable_template == Some(unpaused)
        || sets.any(|set| replicas(set) > 0 && runs_template(set, unpaused))
}
