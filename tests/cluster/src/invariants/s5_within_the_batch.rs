//! S5: new pods never exceed the batch that approvals and pauses have allowed so far, we remove no
//! ready pod beyond the workload's `maxUnavailable`, and we never scale the user's workload.

use serde_json::Value;

use super::hold::admitted_pods;
use super::plan::Style;
use super::release::Release;
use super::removal::ready_pods_staying;
use super::replay::Moment;
use super::world::{World, replicas, runs_template};
use crate::history::Kind;
use crate::json;

pub(super) fn judge(moment: &Moment, release: &Release) -> Option<String> {
    let (from, to) = (replicas(moment.old), replicas(moment.new));
    if release.changes_workload(moment) && from != to {
        Some(format!(
            "the user's workload was scaled from {from} to {to}"
        ))
    } else if release.changes_copy(moment) && from < to {
        exceeds_batch(moment, release, to)
    } else if release.style() == Style::Canary {
        None
    } else {
        let raised = raises_new_pods_to(moment, release);
        let excess = raised.and_then(|pods| exceeds_batch(moment, release, pods));
        excess.or_else(|| removes_too_many(moment, release))
    }
}

fn exceeds_batch(moment: &Moment, release: &Release, pods: u64) -> Option<String> {
    let now = moment.change.latest;
    let mut allowed = release.highest_batch(now, release.largest_size);
    if moment.change.kind == Kind::ReplicaSet {
        // A Deployment that grows spreads its new pods over both sides, in proportion.
        let before = release.smallest_size.max(1);
        let grown = (release.highest_batch(now, before) * release.largest_size).div_ceil(before);
        allowed = allowed.max(grown);
    }
    let step = release.steps_passed(now) + 1;
    (pods > allowed).then(|| {
        format!("the new side was raised to {pods} pods in step {step}, which allows {allowed}")
    })
}

/// `None` if this write starts no pod that the steps have a say in.
fn raises_new_pods_to(moment: &Moment, release: &Release) -> Option<u64> {
    let workload = release.workload_in(moment.before);
    let tried = release.tried_template?;
    if release.may_finish(moment.change.latest) || release.is_stable(tried, moment.before) {
        return None;
    }
    if release.changes_workload(moment) {
        let is_tried = moment.new["spec"]["template"] == *tried;
        let pods = admitted_pods(moment.new);
        return (is_tried && pods > admitted_pods(moment.old)).then_some(pods);
    }
    if !json::is_owned_by(&moment.change.object, workload) {
        return None;
    }
    match moment.change.kind {
        Kind::ReplicaSet => {
            let is_raised =
                replicas(moment.old) < replicas(moment.new) && runs_template(moment.new, tried);
            // With no old pods there is nothing to hold back.
            let mut sets = moment.before.replica_sets_of(workload);
            let has_old_pods = sets.any(|set| replicas(set) > 0 && !runs_template(set, tried));
            (is_raised && has_old_pods).then(|| replicas(moment.new))
        }
        Kind::Pod if release.kind.is_daemon_set() && moment.begins_deletion() => {
            nodes_without_an_old_pod(moment, workload, tried)
        }
        _ => None,
    }
}

/// Each gets a new pod. `None` if the deleted pod was new already.
fn nodes_without_an_old_pod(moment: &Moment, workload: &Value, tried: &Value) -> Option<u64> {
    let old_pods =
        |world: &World| world.pods_of(workload).len() - world.pods_on(workload, tried).len();
    let views = moment.possible_views().iter();
    let left = views
        .map(|view| old_pods(&view.after(moment.change)))
        .max()?;
    (old_pods(moment.after) < old_pods(moment.before))
        .then(|| replicas(workload).saturating_sub(left as u64))
}

/// A pod that we label for deletion is not counted: its CloneSet keeps its own bounds.
fn removes_too_many(moment: &Moment, release: &Release) -> Option<String> {
    let workload = release.workload_in(moment.before);
    if !matches!(moment.change.kind, Kind::Pod | Kind::ReplicaSet) {
        return None;
    }
    // These come on top of the old ones, and a CloneSet refills no old one before they have gone.
    let is_extra = !release.is_on_the_stable_template(moment.old, moment.before);
    if release.style() == Style::BlueGreen && is_extra {
        return None;
    }
    let objection = |view: &World| {
        let left = ready_pods_staying(&view.after(moment.change), workload);
        let spare = release.max_unavailable + release.excused_pods(view);
        let needed = release.smallest_size.saturating_sub(spare);
        (left < ready_pods_staying(view, workload) && left < needed)
            .then(|| format!("this leaves {left} ready pods, and maxUnavailable asks for {needed}"))
    };
    let objections: Option<Vec<_>> = moment.possible_views().iter().map(objection).collect();
    let lagging = || moment.before_pods_got_ready();
    (objections?.pop()).filter(|_| lagging().is_none_or(|view| objection(&view).is_some()))
}
