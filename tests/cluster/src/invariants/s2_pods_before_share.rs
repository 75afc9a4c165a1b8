//! S2: a side has the ready pods for its share before that share rises. The canary needs those of a
//! step with its new weight, or with matches; a stable side that a partition has shrunk, its part
//! of the workload.

use super::hold::{PARTITION_STRATEGY, saved};
use super::plan::Style;
use super::release::Release;
use super::replay::Moment;
use super::routing::Routing;
use super::world::{World, is_pinned, template};
use crate::history::Kind;
use crate::json::condition;

pub(super) fn judge(moment: &Moment, release: &Release) -> Option<String> {
    let routings = release.routings().filter(|_| moment.change.kind.is_route());
    routings
        .filter(|routing| routing.shows_weight())
        .find_map(|routing| {
            let [from, to] =
                [moment.before, moment.after].map(|world| routing.canary_percent(world));
            let by_weight = if from < to {
                rises_too_early(moment, release, routing, to)
            } else if to < from && must_wait_for_old_pods(moment, release, routing, to) {
                returns_too_early(moment, release, routing, 100 - to)
            } else {
                None
            };
            by_weight.or_else(|| matches_too_early(moment, release, routing))
        })
}

fn rises_too_early(
    moment: &Moment,
    release: &Release,
    routing: &Routing,
    weight: u64,
) -> Option<String> {
    let (size, new_pods) = (release.smallest_size, release.new_side_size(moment.before));
    let steps = release.plans.iter().flat_map(|plan| &plan.steps);
    let of_steps = steps
        .filter(|step| step.weight == Some(weight))
        .map(|step| step.ready_pods_needed(size, new_pods));
    let switches_over = release.style() == Style::BlueGreen
        && weight == 100
        && release.may_finish(moment.change.latest);
    let of_the_switch = switches_over.then(|| size.saturating_sub(release.tolerated_failures()));
    let Some(needed) = of_steps.chain(of_the_switch).min() else {
        return Some(format!(
            "the canary's weight rose to {weight}%, which no step has"
        ));
    };
    let ready = ready_canary_pods(moment, release, routing)?;
    (ready < needed).then(|| {
        format!(
            "the canary's weight rose to {weight}% with {ready} of the {needed} ready pods it needs"
        )
    })
}

fn matches_too_early(moment: &Moment, release: &Release, routing: &Routing) -> Option<String> {
    if routing.routes_with_matches(moment.after) <= routing.routes_with_matches(moment.before) {
        return None;
    }
    let (size, new_pods) = (release.smallest_size, release.new_side_size(moment.before));
    let steps = release.plans.iter().flat_map(|plan| &plan.steps);
    let of_steps = steps
        .filter(|step| step.has_matches)
        .map(|step| step.ready_pods_needed(size, new_pods));
    let Some(needed) = of_steps.min() else {
        return Some("the canary got a match, which no step has".into());
    };
    let ready = ready_canary_pods(moment, release, routing)?;
    (ready < needed)
        .then(|| format!("the canary got a match with {ready} of the {needed} ready pods it needs"))
}

/// The most that Tranche may have seen.
fn ready_canary_pods(moment: &Moment, release: &Release, routing: &Routing) -> Option<u64> {
    let count = |view| match &routing.canary_service {
        Some(service) => World::ready_pods_behind(view, service).len() as u64,
        None => release.ready_new_pods(view),
    };
    moment.possible_views().iter().map(count).max()
}

fn must_wait_for_old_pods(
    moment: &Moment,
    release: &Release,
    routing: &Routing,
    weight: u64,
) -> bool {
    let mut steps = release.plans.iter().flat_map(|plan| &plan.steps);
    let is_planned = !release.retreating && steps.any(|step| step.weight.unwrap_or(0) == weight);
    // Only the old template brings a DaemonSet's pods back, and a hand-back brings none.
    let none_will_return = (release.kind.is_daemon_set() || release.overridden)
        && !release.is_stable(template(release.workload_in(moment.before)), moment.before);
    let canary = routing.canary_service.as_deref();
    let has_no_new_pod =
        |view: &World| canary.is_some_and(|name| view.ready_pods_behind(name).is_empty());
    release.style() == Style::Partition
        && is_pinned(moment.before.get(Kind::Service, routing.stable_service))
        && !is_planned
        && !none_will_return
        && !moment.possible_views().iter().any(has_no_new_pod)
        && !moment.a_policy_says("/onAbort/traffic", "Immediate")
}

fn returns_too_early(
    moment: &Moment,
    release: &Release,
    routing: &Routing,
    share: u64,
) -> Option<String> {
    let size = release.smallest_size;
    let count = |view: &World| {
        let ready = view.ready_pods_behind(routing.stable_service).len() as u64;
        (ready + release.excused_pods(view), ready)
    };
    let (counted, ready) = moment.possible_views().iter().map(count).max()?;
    let full_size = size.saturating_sub(has_no_room(moment, release).into());
    (counted < full_size && share > (100 * counted).div_ceil(size)).then(|| {
        format!("the stable side's share rose to {share}% with {ready} of its {size} pods ready")
    })
}

/// Whether the last old pod cannot start until the last new one has gone.
fn has_no_room(moment: &Moment, release: &Release) -> bool {
    let workload = release.workload_in(moment.before);
    let is_refused = |view: &World| {
        let mut sets = view.replica_sets_of(workload);
        sets.any(|set| condition(set, "ReplicaFailure")["status"] == "True")
    };
    release.kind != Kind::Deployment
        || saved(workload, PARTITION_STRATEGY)["rollingUpdate"]["maxSurge"] == 0
        || moment.possible_views().iter().any(is_refused)
}
