//! The events by which a revision gets past a gate that it has not passed.

use crate::{Event, Pause, Plan, Step, Task, Verdict};

impl Event {
    /// What this event overrides, if anything.
    pub fn bypass(&self) -> Option<&'static str> {
        Some(match self {
            Event::PromotionRequested(_) => "the remaining steps were skipped",
            Event::StepJumped { from, to, .. } if to > from => "a step was jumped over",
            Event::StepApproved {
                cuts_pause_short: true,
                ..
            } => "a timed pause was cut short",
            Event::GateApproved { .. } => "a gate was opened in its hook's stead",
            Event::GateSkipped { .. } => "a gate was skipped",
            Event::ReleaseResumed(steered) if steered.pardons => "a failure was pardoned",
            Event::FailureReported { .. } => "a failure was only reported",
            Event::PlanAccepted { eases: true, .. } => "the plan was eased mid-release",
            Event::ReleaseStarted { plan, .. } if plan.skips_analysis => "the analysis was skipped",
            Event::RollbackWindowEntered {} => "a recent revision skipped its pauses and checks",
            Event::ReleaseSkipped { .. } => "a template passed with no release",
            Event::HandBackStarted { ungated: true, .. } => "the held template was let go",
            Event::GateRedefined { .. } => "a gate opened after it was redefined",
            Event::ChecksMeasured { measurements, .. }
                if (measurements.iter())
                    .any(|one| one.redefined && one.verdict == Verdict::Pass) =>
            {
                "a check passed after it was redefined"
            }
            _ => return None,
        })
    }
}

impl Plan {
    /// Whether, from this step on, it asks less of a revision than the old plan did. A check that
    /// was edited counts as dropped.
    pub(crate) fn eases(&self, old: &Plan, step: usize) -> bool {
        let is_laxer = match (&self.policy.analysis, &old.policy.analysis) {
            (Some(new), Some(old)) => new.passes < old.passes || new.failures > old.failures,
            _ => false,
        };
        let gates = |tasks: &[Task], kept: &[Task]| {
            (tasks.iter()).any(|task| matches!(task, Task::Gate(_)) && !kept.contains(task))
        };
        let eases_step = |(new, old): (&Step, &Step)| {
            length(new.pause) < length(old.pause)
                || old.checks.iter().any(|check| !new.checks.contains(check))
                || gates(&old.before, &new.before)
                || gates(&old.before_traffic, &new.before_traffic)
        };
        let mut remaining = (self.steps.iter().zip(&old.steps)).skip(step.saturating_sub(1));
        is_laxer
            || self.steps.len() < old.steps.len()
            || remaining.any(eases_step)
            || (step == 0 && gates(&old.opening, &self.opening))
            || gates(&old.before_promotion, &self.before_promotion)
    }
}

fn length(pause: Pause) -> u64 {
    match pause {
        Pause::None => 0,
        Pause::Seconds(seconds) => seconds.into(),
        Pause::UntilApproved => u64::MAX,
    }
}
