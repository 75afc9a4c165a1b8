//! S2: the canary has the ready pods of a step with its new weight before that weight rises.

use super::plan::Routing;
use super::release::{Release, judge_our_writes};
use super::replay::{Moment, Replay};
use super::{Invariant, Violation};

pub(super) fn check(replay: &Replay) -> Vec<Violation> {
    judge_our_writes(replay, Invariant::S2, |moment, release| {
        let mut routings = release.routings().filter(|_| moment.change.kind.is_route());
        routings.find_map(|routing| rises_too_early(moment, release, routing))
    })
}

fn rises_too_early(moment: &Moment, release: &Release, routing: &Routing) -> Option<String> {
    let weight = routing.canary_percent(moment.after);
    if weight <= routing.canary_percent(moment.before) {
        return None;
    }
    let steps = release.plans.iter().flat_map(|plan| &plan.steps);
    let needs = steps
        .filter(|step| step.weight == Some(weight))
        .map(|step| {
            step.ready_pods_needed(release.smallest_size, release.copy_size(moment.before))
        });
    let Some(needed) = needs.min() else {
        return Some(format!(
            "the canary's weight rose to {weight}%, which no step has"
        ));
    };
    let views = moment.possible_views().iter();
    let ready = views
        .map(|view| view.ready_pods_behind(&routing.canary_service).len())
        .max()?;
    ((ready as u64) < needed).then(|| {
        format!(
            "the canary's weight rose to {weight}% with {ready} of the {needed} ready pods it needs"
        )
    })
}
