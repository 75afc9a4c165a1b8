//! Follows each user's Deployment through its releases, for the checks that need more than a moment.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::gates::{self, Approval, Standing};
use super::plan::{Plan, Routing};
use super::replay::{Moment, Replay};
use super::world::{World, is_copy, is_copy_of, is_held, is_live, is_paused, replicas, template};
use super::{Invariant, Violation};
use crate::history::Kind;
use crate::json::{self, entries};

/// Asks `judge` about each of our writes, once for each Deployment that has had a Rollout. The
/// release is as it stood just before the write.
pub(super) fn judge_our_writes(
    replay: &Replay,
    invariant: Invariant,
    mut judge: impl FnMut(&Moment, &Release) -> Option<String>,
) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut releases = BTreeMap::new();
    for moment in replay.moments() {
        let workload = match moment.change.kind {
            Kind::Deployment if !is_copy(&moment.change.object) => Some(moment.change.name()),
            Kind::Rollout => Plan::of(&moment.change.object).map(|plan| plan.workload),
            _ => None,
        };
        if let Some(workload) = workload {
            releases.entry(workload).or_insert_with(|| Release {
                workload,
                ..Release::default()
            });
        }
        for release in releases.values_mut() {
            if moment.is_ours() && !release.plans.is_empty() {
                let reason = judge(&moment, release);
                violations.extend(reason.map(|reason| invariant.broken_by(moment.change, reason)));
            }
            release.observe(&moment);
        }
    }
    violations
}

#[derive(Default)]
pub(super) struct Release<'h> {
    pub workload: &'h str,
    /// Each version of the plan since this release began. Tranche may be following any of them.
    pub plans: Vec<Plan<'h>>,
    /// The workload's largest size in this release.
    pub largest_size: u64,
    /// The workload's smallest size since we last sized the copy by it.
    pub smallest_size: u64,
    /// The template that Kubernetes was last free to roll out.
    pub stable_template: Option<&'h Value>,
    /// The user's template that the copy runs.
    pub tried_template: Option<&'h Value>,
    /// Whether the Rollout has been disabled or deleted during this release.
    pub overridden: bool,
    /// Whether a user has asked for the tried template to be promoted without its other steps.
    pub hurried: bool,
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

    pub(super) fn routings(&self) -> impl DoubleEndedIterator<Item = &Routing<'h>> {
        self.plans.iter().filter_map(|plan| plan.routing.as_ref())
    }

    pub(super) fn changes_workload(&self, moment: &Moment) -> bool {
        moment.change.kind == Kind::Deployment && moment.change.name() == self.workload
    }

    pub(super) fn changes_copy(&self, moment: &Moment) -> bool {
        moment.change.kind == Kind::Deployment && is_copy_of(&moment.change.object, self.workload)
    }

    pub(super) fn copy_size(&self, world: &World) -> u64 {
        world.copies_of(self.workload).map(replicas).sum()
    }

    fn observe(&mut self, moment: &Moment<'h>) {
        match moment.change.kind {
            Kind::Deployment if self.changes_workload(moment) => self.observe_workload(moment),
            Kind::Deployment if self.changes_copy(moment) => self.observe_copy(moment),
            Kind::Rollout => self.observe_rollout(moment),
            Kind::ReleaseCommand if moment.old.is_null() => self.observe_command(moment),
            _ => {}
        }
        let rollout = self.rollout(moment.after);
        self.overridden |= !is_live(rollout) || rollout["spec"]["disabled"] == true;
        let revision = &rollout["status"]["canaryStatus"]["canaryRevision"];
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
            self.forget_old_plans_and_sizes(moment.after);
        }
        self.largest_size = self.largest_size.max(size);
        self.smallest_size = self.smallest_size.min(size);
        if template(moment.old) != current {
            self.templates.push(current);
        }
        if moment.old.is_null() || !is_paused(moment.new) {
            self.stable_template = Some(current);
        }
    }

    fn observe_copy(&mut self, moment: &Moment<'h>) {
        if !moment.is_ours() {
            return;
        }
        if replicas(moment.old) != replicas(moment.new) || moment.old.is_null() {
            let views = moment.possible_views().iter();
            let sizes = views.map(|view| view.get(Kind::Deployment, self.workload));
            self.smallest_size = sizes
                .filter(|d| is_live(d))
                .map(replicas)
                .min()
                .unwrap_or(0);
        }
        let newest_first = self.templates.iter().rev();
        let tried = newest_first
            .copied()
            .find(|own| self.is_copied_by(own, moment));
        if moment.begins_deletion() {
            // A successor may have been made before this one went.
            if !moment.after.copies_of(self.workload).any(is_live) {
                self.start_over(None);
                self.forget_old_plans_and_sizes(moment.after);
            }
        } else if template(moment.old) != template(moment.new) && is_live(moment.new) {
            // A copy that somebody deleted is made again, and its release goes on.
            match self.tried_template {
                Some(_) if self.tried_template == tried => {}
                Some(_) => self.start_over(tried),
                None => self.tried_template = tried,
            }
        }
    }

    fn observe_rollout(&mut self, moment: &Moment<'h>) {
        let Some(plan) = Plan::of(moment.new).filter(|plan| plan.workload == self.workload) else {
            return;
        };
        let incumbent = self.rollout(moment.after);
        if !incumbent.is_null() && json::name(incumbent) != plan.rollout {
            // A second Rollout for the same Deployment has no say.
            return;
        }
        if self.plans.last() != Some(&plan) {
            self.plans.push(plan);
        }
        let [old, new] = [moment.old, moment.new].map(|rollout| &rollout["status"]["canaryStatus"]);
        let approves =
            new["currentStepState"] == "StepReady" && old["currentStepState"] != "StepReady";
        if old["nextStepIndex"] != new["nextStepIndex"] && !moment.is_ours() {
            let target = new["nextStepIndex"].as_u64().unwrap_or(0) as usize;
            self.skipped = self.skipped.max(target.saturating_sub(1));
        }
        if approves && !moment.is_ours() {
            self.note_approval(&old["canaryRevision"], &old["currentStepIndex"], moment);
        }
    }

    fn observe_command(&mut self, moment: &Moment<'h>) {
        let command = &moment.new["spec"];
        let is_for_us = command["target"]["kind"] == "Rollout"
            && self
                .plans
                .last()
                .is_some_and(|plan| command["target"]["name"] == plan.rollout);
        self.hurried |= is_for_us && command["verb"] == "promote";
        if is_for_us && command["verb"] == "approve" {
            self.note_approval(&command["revision"], &command["step"], moment);
        }
    }

    fn note_approval(&mut self, revision: &'h Value, step: &Value, moment: &Moment) {
        if let Some(step) = step.as_u64() {
            let approval = Approval {
                step,
                at: moment.change.earliest,
            };
            self.unconfirmed_approvals.push((revision, approval));
        }
    }

    fn start_over(&mut self, tried_template: Option<&'h Value>) {
        self.tried_template = tried_template;
        (self.hurried, self.skipped) = (false, 0);
        self.standings.clear();
        self.unconfirmed_approvals.clear();
        self.approvals.clear();
    }

    fn forget_old_plans_and_sizes(&mut self, world: &World) {
        self.plans.drain(..self.plans.len().saturating_sub(1));
        self.largest_size = replicas(world.get(Kind::Deployment, self.workload));
    }

    /// A copy's template is the user's, with `patchPodTemplateMetadata` and perhaps more labels.
    fn is_copied_by(&self, own: &Value, moment: &Moment<'h>) -> bool {
        let copy = template(moment.new);
        let patch =
            &self.rollout(moment.after)["spec"]["strategy"]["canary"]["patchPodTemplateMetadata"];
        let keeps = |field: &str| {
            entries(&own["metadata"][field]).all(|(key, value)| {
                copy["metadata"][field][key] == *value || !patch[field][key].is_null()
            })
        };
        own["spec"] == copy["spec"] && keeps("labels") && keeps("annotations")
    }

    fn rollout(&self, world: &World<'h>) -> &'h Value {
        self.plans
            .last()
            .map_or(&Value::Null, |plan| world.get(Kind::Rollout, plan.rollout))
    }

    fn standing(&self, moment: &Moment) -> Standing {
        let world = moment.after;
        let pods = world
            .copies_of(self.workload)
            .flat_map(|copy| world.pods_of(copy));
        Standing {
            since: moment.change.earliest,
            workload_size: self.smallest_size,
            copy_size: self.copy_size(world),
            ready_pods: pods.filter(|pod| json::is_ready_pod(pod)).count() as u64,
            weight: self
                .routings()
                .next_back()
                .map_or(0, |routing| routing.canary_percent(world)),
        }
    }
}
