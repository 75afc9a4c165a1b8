//! Follows what users tell a release: plans, approvals, jumps and commands.

use serde_json::Value;

use super::Release;
use crate::invariants::gates::Approval;
use crate::invariants::plan::Plan;
use crate::invariants::replay::Moment;
use crate::invariants::world::replicas;
use crate::json;

impl<'h> Release<'h> {
    pub(super) fn observe_rollout(&mut self, moment: &Moment<'h>) {
        let Some(plan) = Plan::of(moment.new)
            .filter(|plan| (plan.kind, plan.workload) == (self.kind, self.workload))
        else {
            return;
        };
        let incumbent = self.rollout(moment.after);
        if !incumbent.is_null() && json::name(incumbent) != plan.rollout {
            // A second Rollout for the same workload has no say.
            return;
        }
        if self.plans.last() != Some(&plan) {
            self.plans_before_edits.extend(self.plans.last().cloned());
            self.plans.push(plan);
            let status = &moment.old["status"];
            let reported = json::release_status(status)["currentStepIndex"].as_u64();
            if let Some(step) = reported.filter(|_| status["phase"] == "Progressing") {
                // Status may be behind.
                let reached = self.steps_passed(moment.change.latest) + 1;
                self.follow_a_smaller_step(step as usize, moment);
                self.follow_a_smaller_step(reached, moment);
            }
        }
        let [old, new] =
            [moment.old, moment.new].map(|rollout| json::release_status(&rollout["status"]));
        let approves =
            new["currentStepState"] == "StepReady" && old["currentStepState"] != "StepReady";
        if old["nextStepIndex"] != new["nextStepIndex"] && !moment.is_ours() {
            let target = new["nextStepIndex"].as_u64().unwrap_or(0) as usize;
            self.skipped = self.skipped.max(target.saturating_sub(1));
        }
        if approves && !moment.is_ours() {
            self.note_approval(
                json::released_revision(&moment.old["status"]),
                &old["currentStepIndex"],
                moment,
            );
        }
    }

    pub(super) fn observe_command(&mut self, moment: &Moment<'h>) {
        let command = &moment.new["spec"];
        let is_for_us = command["target"]["kind"] == "Rollout"
            && self
                .plans
                .last()
                .is_some_and(|plan| command["target"]["name"] == plan.rollout);
        match json::text(&command["verb"]) {
            _ if !is_for_us => {}
            "approve" => self.note_approval(&command["revision"], &command["step"], moment),
            "promote" => self.hurried = true,
            "abort" => self.retreating = true,
            "retry" => self.retreating = false,
            _ => {}
        }
    }

    /// An edit that shrinks the running step moves on to the first that is as large as it was.
    pub(super) fn follow_a_smaller_step(&mut self, running: usize, moment: &Moment<'h>) {
        let size = replicas(self.workload_in(moment.after));
        let batch_in = |plan: &Plan| Some(plan.steps.get(running.checked_sub(1)?)?.batch(size));
        if let Some(was) = self.plans_before_edits.iter().filter_map(batch_in).max()
            && let Some(edited) = self.plans.last()
            && batch_in(edited) < Some(was)
        {
            let large_enough = edited.steps.iter().position(|step| step.batch(size) >= was);
            let last = edited.steps.len().saturating_sub(1);
            self.skipped = self.skipped.max(large_enough.unwrap_or(last));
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
}
