//! Events in words, for people: Kubernetes Events, status and `history` share them.

use std::fmt;

use crate::{
    Bounds, Ending, Event, Finding, HandBackCause, Measurement, Number, Overruled, Plan, Steered,
    Task, Traffic, Verdict, Via, Weight,
};

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Event::PlanAccepted { plan, .. } => write!(f, "Accepted a plan {}", outline(plan)),
            Event::Adopted { checkpoint, .. } => match checkpoint.mark.peer() {
                Some(peer) => write!(f, "Took it over from {peer}"),
                None => write!(
                    f,
                    "Went on from the object's checkpoint: events up to {} of log {} are not all here",
                    checkpoint.mark.seq, checkpoint.mark.log
                ),
            },
            Event::WorkloadTakenOver {} => f.write_str("The workload is taken over"),
            Event::RoutesTakenOver {} => f.write_str("The routes are taken over"),
            Event::Blocked(problem) => f.write_str(&problem.message),
            Event::Unblocked {} => f.write_str("Nothing blocks the rollout any more"),
            Event::RolloutPaused { .. } => f.write_str("The rollout was paused"),
            Event::RolloutResumed { .. } => f.write_str("The rollout was resumed"),
            Event::RolloutDisabled { .. } => f.write_str("The rollout was disabled"),
            Event::RolloutDeleted {} => f.write_str("The rollout was deleted"),
            Event::SetupStarted { .. } => f.write_str("Setting up"),
            Event::SetupCompleted {} => f.write_str("Ready for a release"),
            Event::TeardownStarted {} => f.write_str("Undoing the set-up"),
            Event::TeardownCompleted {} => f.write_str("The workload is no longer managed"),
            Event::TaskStarted { task, until, .. } => match until {
                Some(until) => write!(f, "Started to {task}, waiting until {until:.0}"),
                None => write!(f, "Started to {task}"),
            },
            Event::TaskCompleted { task, .. } => write!(f, "Done: {task}"),
            Event::TaskWaived { task, reason } => {
                write!(f, "No longer waiting to {task}: {reason}")
            }
            Event::ConfirmationWaived {} => {
                f.write_str("No longer waiting for the proxies to confirm the restored routes")
            }
            Event::ReleaseStarted {
                revision,
                images,
                kept,
                plan,
                ..
            } => write!(
                f,
                "{} revision {revision} ({}) {}",
                kept.map_or("Releasing", |_| "Rolling back to"),
                images.join(", "),
                outline(plan)
            ),
            Event::ReleaseSkipped {
                revision,
                replicas,
                images,
                ..
            } => write!(
                f,
                "Revision {revision} ({}) arrived at {replicas} replicas, and passed ungated",
                images.join(", ")
            ),
            Event::RolloutIdChanged { rollout_id } => match rollout_id {
                Some(id) => write!(f, "The rollout id is now {id}"),
                None => f.write_str("The rollout id was removed"),
            },
            Event::StepStarted { step } => write!(f, "Step {step} started"),
            Event::BatchStarted { step, replicas } => {
                write!(f, "Step {step}: bringing new pods to {replicas}")
            }
            Event::BatchReady { step, pods, .. } => write!(
                f,
                "Step {step}: {} of {} new pods are ready",
                pods.ready, pods.wanted
            ),
            Event::RoutesEnsured { step, traffic } => {
                write!(f, "Step {step}: {traffic} goes to the new version")
            }
            Event::ChecksStarted { step, checks } => {
                let names: Vec<_> = checks.iter().map(|check| check.name.as_str()).collect();
                write!(f, "Step {step}: checking {}", names.join(", "))
            }
            Event::BatchProgressed { step, ready } => {
                write!(f, "Step {step}: {ready} new pods are ready so far")
            }
            Event::RoutingStarted { step } => {
                write!(f, "Step {step}: the gates before its traffic are passed")
            }
            Event::ChecksMeasured {
                step,
                finding,
                measurements,
                ..
            } => {
                let all: Vec<_> = measurements.iter().map(ToString::to_string).collect();
                let finding = match finding {
                    Finding::Passed => "passed",
                    Finding::Inconclusive => "was inconclusive",
                    Finding::Failed => "failed",
                };
                write!(f, "Step {step}: a round {finding}: {}", all.join(", "))
            }
            Event::GateRefused { measurement, .. } => write!(f, "The gate {measurement}"),
            Event::GateRedefined { measurement } => {
                let gate = &measurement.check.name;
                write!(
                    f,
                    "The gate {gate} opens, by a definition that was edited meanwhile"
                )
            }
            Event::GateSkipped { gate } => write!(f, "The gate {gate} is skipped"),
            Event::GateApproved { gate, steered, .. } => {
                write!(f, "The gate {gate} was opened {steered}")
            }
            Event::RollbackWindowEntered {} => {
                f.write_str("This revision was stable not long ago: skipping pauses and checks")
            }
            Event::StepsPassed {} => f.write_str("Every step has passed"),
            Event::ReleaseHeld { reason } => {
                write!(f, "The release failed, and waits for a user: {reason}")
            }
            Event::FailureReported { reason } => {
                write!(
                    f,
                    "The release failed, and its policy lets it go on: {reason}"
                )
            }
            Event::StateRecorded(_) => f.write_str(
                "Recorded the whole state, so that retention can remove what came before",
            ),
            Event::Delivered { through, refusal } => {
                write!(f, "Sent events up to {through}{}", tail(refusal))
            }
            Event::ChecksPassed { step } => write!(f, "Step {step}: the checks passed"),
            Event::PauseStarted { step, until } => match until {
                Some(until) => write!(f, "Step {step}: paused until {until:.0}"),
                None => write!(f, "Step {step}: waiting for approval"),
            },
            Event::PauseElapsed { step } => write!(f, "Step {step}: the pause is over"),
            Event::StepApproved {
                step,
                via,
                reason,
                by,
                ..
            } => match via {
                Via::ReleaseCommand => write!(f, "Step {step}: approved by {by}{}", tail(reason)),
                Via::StatusPatch => write!(f, "Step {step}: approved by a status patch from {by}"),
            },
            Event::ReroutingStarted { .. } => {
                f.write_str("The plan's routing changed: undoing the old")
            }
            Event::ReroutingCompleted {} => f.write_str("The old routing is undone"),
            Event::PromotionStarted {} => f.write_str("Promoting"),
            Event::RollbackStarted { .. } => {
                f.write_str("Rolling back: the stable template was put back")
            }
            Event::ReleaseAborted(steered) => write!(f, "Aborted {steered}"),
            Event::UndoStarted(steered) => {
                write!(f, "Putting the stable template back, asked {steered}")
            }
            Event::StepJumped { from, to, steered } => {
                write!(f, "Sent from step {from} to step {to} {steered}")
            }
            Event::ReleasePaused(steered) => write!(f, "Paused {steered}"),
            Event::ReleaseResumed(steered) => write!(f, "Resumed {steered}"),
            Event::PromotionRequested(steered) => {
                write!(f, "The remaining steps are skipped {steered}")
            }
            Event::RetryRequested(steered) => write!(f, "Retried {steered}"),
            Event::WorkloadScaled { from, to } => {
                write!(f, "The workload was scaled from {from} to {to}")
            }
            Event::RollbackOrdered {} => {
                f.write_str("Putting the stable template back, as the policy says for a deletion")
            }
            Event::ReleaseAbandoned {} => {
                f.write_str("Leaving the workload paused, as the policy says for a deletion")
            }
            Event::ReleaseFailed { reason } => write!(f, "The release failed: {reason}"),
            Event::PromotionFailed { reason } => write!(f, "The promotion failed: {reason}"),
            Event::ReleaseSuperseded { revision, .. } => {
                write!(f, "Revision {revision} arrived: ending this release")
            }
            Event::HandBackStarted { cause, .. } => {
                write!(
                    f,
                    "Ending the release, and handing the workload back: {cause}"
                )
            }
            Event::ReleaseEnded { outcome } => write!(f, "The release ended: {outcome}"),
            Event::CommandRefused { verb, why, by, .. } => {
                write!(f, "Refused to {verb} for {by}: {why}")
            }
            Event::DriftRepaired { change, writer } => {
                let after = writer
                    .as_ref()
                    .map(|name| format!(" after a write by {name}"));
                write!(f, "Kept to the plan{}: {change}", after.unwrap_or_default())
            }
            Event::EditOverruled(Overruled { fields, by }) => {
                write!(
                    f,
                    "Kept the workload's {} against an update by {by}",
                    fields.join(", ")
                )
            }
            Event::RoutesShared { step, name } => {
                write!(f, "Step {step}: the shared routes {name} are in force")
            }
            Event::SharedRoutesRequested {
                rollouts, traffic, ..
            } => {
                write!(
                    f,
                    "Sending {traffic} to the new versions of {}",
                    rollouts.join(", ")
                )
            }
            Event::SharedRoutesEnsured {} => f.write_str("The routes are in force"),
            Event::SharedRoutesWithdrawn { reason } => write!(f, "Restoring the routes: {reason}"),
            Event::SharedRoutesRestored {} => f.write_str("The routes are restored and drained"),
            Event::PartitionRequested {
                revision,
                images,
                partition,
                paused,
                replicas,
            } => write!(
                f,
                "The annotation asks for {partition} of {replicas} pods on revision {revision} ({}){}",
                images.join(", "),
                if *paused { ", and is paused" } else { "" }
            ),
            Event::PartitionReached { pods } => write!(f, "{pods} new pods are ready"),
            Event::PartitionLifted {} => f.write_str("Kubernetes moves the ReplicaSets again"),
        }
    }
}

fn outline(plan: &Plan) -> String {
    let (workload, steps) = (&plan.workload, plan.steps.len());
    let plural = if steps == 1 { "" } else { "s" };
    let unchecked = if plan.skips_analysis {
        ", skipping analysis"
    } else {
        ""
    };
    format!(
        "for {} {} in {steps} step{plural}{unchecked}",
        workload.kind, workload.name
    )
}

pub(crate) fn directly(at: jiff::Timestamp) -> String {
    format!("with --direct at {at:.0}; admission does not vouch for the name")
}

fn tail(reason: &Option<String>) -> String {
    let reason = reason.as_ref();
    reason.map(|text| format!(": {text}")).unwrap_or_default()
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.check.name;
        match (self.verdict, self.value) {
            (_, Some(value)) => write!(f, "{name} is {value} ({})", self.check.bounds),
            (Verdict::Pass, _) => write!(f, "{name} succeeded"),
            (Verdict::Fail, _) => write!(f, "{name} refused{}", tail(&self.detail)),
            (Verdict::NoData, _) => write!(f, "{name} has no data{}", tail(&self.detail)),
            (Verdict::ProviderDown, _) => write!(f, "{name} got no answer{}", tail(&self.detail)),
        }
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.min, self.max) {
            (Some(min), Some(max)) => write!(f, "from {min} to {max}"),
            (Some(min), None) => write!(f, "at least {min}"),
            (None, Some(max)) => write!(f, "at most {max}"),
            (None, None) => f.write_str("any value"),
        }
    }
}

/// To six digits. The event has them all.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = format!("{:.5e}", self.get()).parse::<f64>();
        rounded.unwrap_or(self.get()).fmt(f)
    }
}

impl fmt::Display for Steered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = self.done_at.map(|at| format!(" ({})", directly(at)));
        write!(
            f,
            "by {}{}{}",
            self.by,
            how.unwrap_or_default(),
            tail(&self.reason)
        )
    }
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.matches.is_empty(), self.weight) {
            _ if self.mirror > Weight::NONE => write!(f, "a copy of {} of traffic", self.mirror),
            (true, weight) => write!(f, "{weight} of traffic"),
            (false, Weight::NONE) => f.write_str("matching traffic"),
            (false, weight) => write!(f, "matching traffic, and {weight} of the rest,"),
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Task::Gate(check) => return write!(f, "pass the gate {}", check.name),
            Task::ShiftTraffic(weight) => {
                return write!(f, "send {weight} of traffic to the new version");
            }
            Task::Wait(seconds) => return write!(f, "let {seconds} s pass"),
            Task::Reinforce => "make the primary fit for all traffic",
            Task::Restore => "make the workload serve by itself",
            Task::Dismantle => "remove the primary",
            Task::CatchUp => "check the workload for a last change",
            Task::Establish => "put the workload under management",
            Task::Prepare => "claim the workload",
            Task::FillUp => "bring the new pods to full size",
            Task::ReturnTraffic => "return traffic as old pods come back",
            Task::Promote => "make the new revision stable",
            Task::Retreat => "take the new pods away",
            Task::Revert => "put the stable template back",
            Task::CleanUp => "clean up, keeping the workload held",
            Task::Finalize => "clean up and release the workload",
            Task::PinStableService => "pin the stable Service to the old pods",
            Task::UnpinStableService => "unpin the stable Service",
            Task::CreateCanaryService => "create the canary's Service or subset",
            Task::RemoveCanaryService => "remove the canary's Service or subset",
            Task::IntroduceCanary => "make the canary known to the proxies",
            Task::LeaveSharedRoutes => "leave the shared routes",
            Task::RestoreRoutes => "restore the routes",
            Task::Drain => "let the proxies drain",
        })
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Ending::Promoted => "promoted",
            Ending::RolledBack => "rolled back",
            Ending::Aborted => "aborted",
            Ending::Failed => "failed",
            Ending::PromotionFailed => "promotion failed",
            Ending::Superseded => "superseded",
            Ending::HandedBack => "handed back",
            Ending::Abandoned => "left paused",
        })
    }
}

impl fmt::Display for HandBackCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            HandBackCause::RolloutDisabled => "the rollout was disabled",
            HandBackCause::RolloutDeleted => "the rollout was deleted",
            HandBackCause::WorkloadGone => "the workload was deleted",
            HandBackCause::HoldRemoved => "the hold on the workload was removed",
            HandBackCause::HoldBypassed => "Kubernetes started the held revision by itself",
            HandBackCause::NothingToRelease => "no other revision is serving",
        })
    }
}
