//! Follows each user's workload through its releases, for the checks that need more than a moment.

mod copy;
mod own_pods;
mod steering;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::gates::{self, Approval, Standing};
use super::hold::is_claimed;
use super::plan::{Plan, Style};
use super::replay::{Moment, Replay};
use super::routing::Routing;
use super::world::{
    World, is_copy, is_copy_of, is_held, is_live, is_paused, replicas, runs_template, template,
};
use super::{Invariant, Violation};
use crate::history::{Change, Kind};
use crate::json;

/// Says why a write breaks an invariant, if it does.
pub(super) type Judge<'a> = &'a dyn Fn(&Moment, &Release) -> Option<String>;

/// Asks each judge about each of our writes, once for each workload that has had a Rollout. The
/// release is as it stood just before the write.
pub(super) fn judge_our_writes(replay: &Replay, judges: &[(Invariant, Judge)]) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut releases = BTreeMap::new();
    // Each user's change that may not have been seen yet, with a release as it stood before.
    let mut unseen: Vec<(&Change, Release)> = Vec::new();
    for moment in replay.moments() {
        let workload = match moment.change.kind {
            Kind::Rollout => Plan::of(&moment.change.object).map(|plan| (plan.kind, plan.workload)),
            _ if is_copy(&moment.change.object) => None,
            kind => Kind::WORKLOADS
                .contains(&kind)
                .then(|| (kind, moment.change.name())),
        };
        if let Some((kind, workload)) = workload {
            releases.entry((kind, workload)).or_insert_with(|| Release {
                kind,
                workload,
                ..Release::default()
            });
        }
        unseen.retain(|(change, _)| moment.may_be_unaware_of(change));
        for release in releases.values_mut() {
            for (_, earlier) in &mut unseen {
                release.note_if_passed(earlier, &moment);
            }
            let is_judged = moment.is_ours() && !release.plans.is_empty();
            for (invariant, judge) in judges.iter().filter(|_| is_judged) {
                let is_it = |earlier: &&Release| {
                    (earlier.kind, earlier.workload) == (release.kind, release.workload)
                };
                let mut earlier = unseen.iter().map(|(_, earlier)| earlier).filter(is_it);
                let reason = judge(&moment, release)
                    .filter(|_| earlier.all(|earlier| judge(&moment, earlier).is_some()));
                violations.extend(reason.map(|reason| invariant.broken_by(moment.change, reason)));
            }
            if moment.may_be_unaware_of(moment.change) {
                unseen.push((moment.change, release.clone()));
            }
            release.observe(&moment);
        }
    }
    violations
}

#[derive(Clone, Default)]
pub(super) struct Release<'h> {
    pub kind: Kind,
    pub workload: &'h str,
    /// Each version of the plan since this release began. Tranche may be following any of them.
    pub plans: Vec<Plan<'h>>,
    /// Those that were replaced since status last named the Rollout's generation.
    plans_before_edits: Vec<Plan<'h>>,
    /// The workload's largest size in this release.
    pub largest_size: u64,
    /// The workload's smallest size since we last sized the copy by it, or else in this release.
    pub smallest_size: u64,
    /// The template that Kubernetes was last free to roll out.
    stable_template: Option<&'h Value>,
    /// Those before it.
    outgoing_templates: Vec<&'h Value>,
    /// The one that served when the workload was claimed, until the Rollout reports an ending.
    claimed_template: Option<&'h Value>,
    /// The last one to pass every step just as another came, for as long.
    passed_template: Option<&'h Value>,
    /// The user's template that the copy or the batches run.
    pub tried_template: Option<&'h Value>,
    /// Whether the user has ended the hold during this release, as by disabling the Rollout.
    pub overridden: bool,
    /// Whether a user has asked for the tried template to be promoted without its other steps.
    pub hurried: bool,
    /// Whether an abort or another template has sent it back, and the weight has not risen since.
    pub retreating: bool,
    /// The most that the user has allowed during this release.
    pub max_unavailable: u64,
    /// The uids of the pods that were there when it began.
    elders: Vec<&'h str>,
    templates: Vec<&'h Value>,
    standings: Vec<Standing>,
    /// Each with its revision, until the status shows that it is the one being released.
    unconfirmed_approvals: Vec<(&'h Value, Approval)>,
    approvals: Vec<Approval>,
    /// The steps that a user has jumped over.
    skipped: usize,
}

impl<'h> Release<'h> {
    pub(super) fn steps_passed(&self, now: Timestamp) -> usize {
        gates::steps_passed(
            &self.plans,
            &self.standings,
            &self.approvals,
            self.skipped,
            now,
        )
    }

    /// In the shortest version of the plan.
    pub(super) fn steps(&self) -> usize {
        self.plans
            .iter()
            .map(|plan| plan.steps.len())
            .min()
            .unwrap_or(0)
    }

    /// Whether no gate is left between the tried template and all pods.
    pub(super) fn may_finish(&self, now: Timestamp) -> bool {
        self.overridden || self.hurried || self.steps_passed(now) >= self.steps()
    }

    /// The largest batch of the steps reached, in a workload of that size.
    pub(super) fn highest_batch(&self, now: Timestamp, size: u64) -> u64 {
        let step = self.steps_passed(now) + 1;
        let reached = self
            .plans
            .iter()
            .flat_map(|plan| plan.steps.iter().take(step));
        reached.map(|step| step.batch(size)).max().unwrap_or(0)
    }

    /// While Kubernetes is still rolling out a promotion, the templates before it are stable too.
    pub(super) fn is_stable(&self, template: &Value, world: &World<'h>) -> bool {
        let workload = self.workload_in(world);
        let is_outgoing = || {
            if self.style() == Style::Canary {
                world
                    .replica_sets_of(workload)
                    .any(|set| replicas(set) > 0 && runs_template(set, template))
            } else {
                self.outgoing_templates.contains(&template)
                    && !world.pods_on(workload, template).is_empty()
            }
        };
        let known = [
            self.stable_template,
            self.claimed_template,
            self.passed_template,
        ];
        known.contains(&Some(template)) || is_outgoing()
    }

    /// Of a pod or a ReplicaSet.
    pub(super) fn is_on_the_stable_template(&self, object: &Value, world: &World<'h>) -> bool {
        self.stable_template.is_some_and(|stable| {
            runs_template(object, stable)
                || world
                    .pods_on(self.workload_in(world), stable)
                    .contains(&object)
        })
    }

    pub(super) fn style(&self) -> Style {
        self.plans.last().map_or(Style::Canary, |plan| plan.style)
    }

    pub(super) fn workload_in(&self, world: &World<'h>) -> &'h Value {
        world.get(self.kind, self.workload)
    }

    pub(super) fn routings(&self) -> impl DoubleEndedIterator<Item = &Routing<'h>> {
        self.plans.iter().filter_map(|plan| plan.routing.as_ref())
    }

    pub(super) fn changes_workload(&self, moment: &Moment) -> bool {
        moment.change.kind == self.kind && moment.change.name() == self.workload
    }

    pub(super) fn changes_copy(&self, moment: &Moment) -> bool {
        (moment.change.kind, self.kind) == (Kind::Deployment, Kind::Deployment)
            && is_copy_of(&moment.change.object, self.workload)
    }

    pub(super) fn new_side_size(&self, world: &World<'h>) -> u64 {
        match self.style() {
            Style::Canary => world.copies_of(self.workload).map(replicas).sum(),
            _ => self.new_pods(world).len() as u64,
        }
    }

    pub(super) fn ready_new_pods(&self, world: &World<'h>) -> u64 {
        let pods = self.new_pods(world).into_iter();
        pods.filter(|pod| json::is_ready_pod(pod)).count() as u64
    }

    fn new_pods(&self, world: &World<'h>) -> Vec<&'h Value> {
        match (self.style(), self.tried_template) {
            (Style::Canary, _) => world
                .copies_of(self.workload)
                .flat_map(|copy| world.pods_of(copy))
                .collect(),
            (_, Some(tried)) => world.pods_on(self.workload_in(world), tried),
            (_, None) => Vec::new(),
        }
    }

    /// `earlier` is this release before a user's change that Tranche may not have seen.
    fn note_if_passed(&mut self, earlier: &mut Release<'h>, moment: &Moment<'h>) {
        let is_overtaken = (earlier.kind, earlier.workload) == (self.kind, self.workload)
            && earlier.tried_template.is_some()
            && earlier.tried_template != self.tried_template;
        if is_overtaken {
            earlier.standings.push(earlier.standing(moment));
            if earlier.hurried || earlier.steps_passed(moment.change.latest) >= earlier.steps() {
                self.passed_template = earlier.tried_template;
            }
        }
    }

    fn observe(&mut self, moment: &Moment<'h>) {
        match moment.change.kind {
            _ if self.changes_workload(moment) => self.observe_workload(moment),
            _ if self.changes_copy(moment) => self.observe_copy(moment),
            Kind::Rollout => self.observe_rollout(moment),
            Kind::Pod => self.observe_pod(moment.new),
            kind if kind.is_route() => {
                self.retreating &= self.weight(moment.after) <= self.weight(moment.before)
            }
            Kind::ReleaseCommand if moment.old.is_null() => self.observe_command(moment),
            _ => {}
        }
        let rollout = self.rollout(moment.after);
        if rollout["status"]["phase"] != "Progressing"
            && !is_claimed(self.workload_in(moment.after))
        {
            (self.claimed_template, self.passed_template) = (None, None);
        }
        // A release may have begun by the plan before an edit that Tranche has yet to see.
        if rollout["status"]["observedGeneration"] != rollout["metadata"]["generation"] {
            self.follow_a_smaller_step(1, moment);
        } else {
            self.plans_before_edits.clear();
        }
        self.overridden |= !is_live(rollout) || rollout["spec"]["disabled"] == true;
        let revision = json::released_revision(&rollout["status"]);
        let confirmed = self
            .unconfirmed_approvals
            .extract_if(.., |(approved, _)| *approved == revision);
        self.approvals
            .extend(confirmed.map(|(_, approval)| approval));
        if self.tried_template.is_some() {
            self.standings.push(self.standing(moment));
        }
    }

    fn observe_workload(&mut self, moment: &Moment<'h>) {
        let (size, current) = (replicas(moment.new), template(moment.new));
        if is_held(moment.new) && !is_held(moment.old) {
            self.overridden = false;
            if self.style() == Style::Canary {
                self.claimed_template.get_or_insert(template(moment.old));
            }
            self.forget_old_plans_and_sizes(moment.after);
        }
        let lifts_hold = !moment.is_ours() && is_held(moment.old) && !is_held(moment.new);
        // With no pods, these kinds take the held template for their current one.
        let forgets_stable = size == 0 && self.kind != Kind::Deployment && is_held(moment.new);
        // So does a blue-green CloneSet that has lost all its old pods.
        let status = &moment.new["status"];
        let has_lost_stable = (self.style(), self.kind) == (Style::BlueGreen, Kind::CloneSet)
            && is_held(moment.new)
            && moment.old["status"]["currentRevision"] != status["currentRevision"];
        self.overridden |= lifts_hold || forgets_stable || has_lost_stable;
        self.largest_size = self.largest_size.max(size);
        self.smallest_size = self.smallest_size.min(size);
        if template(moment.old) != current {
            self.templates.push(current);
        }
        if self.style() != Style::Canary {
            self.observe_own_pods(moment);
        } else if moment.old.is_null() || !is_paused(moment.new) {
            self.stable_template = Some(current);
        }
    }

    fn start_over(&mut self, tried_template: Option<&'h Value>) {
        self.tried_template = tried_template;
        (self.hurried, self.skipped) = (false, 0);
        self.standings.clear();
        self.unconfirmed_approvals.clear();
        self.approvals.clear();
    }

    fn forget_old_plans_and_sizes(&mut self, world: &World<'h>) {
        self.plans.drain(..self.plans.len().saturating_sub(1));
        self.largest_size = replicas(self.workload_in(world));
    }

    fn rollout(&self, world: &World<'h>) -> &'h Value {
        self.plans
            .last()
            .map_or(&Value::Null, |plan| world.get(Kind::Rollout, plan.rollout))
    }

    fn weight(&self, world: &World) -> u64 {
        self.routings()
            .next_back()
            .map_or(0, |routing| routing.canary_percent(world))
    }

    fn standing(&self, moment: &Moment<'h>) -> Standing {
        let world = moment.after;
        // A pod that went an instant before the weight came does not undo the step.
        let is_our_shift = moment.is_ours() && moment.change.kind.is_route();
        let views = if is_our_shift {
            moment.possible_views()
        } else {
            &[]
        };
        Standing {
            since: moment.change.earliest,
            workload_size: self.smallest_size,
            new_pods: self.new_side_size(world),
            ready_pods: (views.iter().chain([world]))
                .map(|view| self.ready_new_pods(view))
                .max()
                .unwrap_or(0),
            weight: self.weight(world),
        }
    }
}
