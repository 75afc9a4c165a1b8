//! Folds one event into the state. Replay and live operation share this one match.

mod doubt;
mod inherit;
mod moves;

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    Ending, Event, Mode, Plan, Pods, ProblemKind, Promotion, Reach, Release, Requests, Rounds,
    Stage, State, Tally, TaskList, Wish,
};

const DELETED: &str = "the rollout was deleted";

pub fn evolve(mut state: State, event: &Event, at: Timestamp) -> State {
    state.seq += 1;
    let stage_before = state.progress.stage_seq;
    state.apply(event, at);
    if let Some(steered) = event.steered() {
        state.remember(&steered.command, None);
    }
    let brings_its_own_times = matches!(event, Event::Adopted { .. } | Event::StateRecorded(_));
    let moved = state.progress.stage_seq != stage_before && !brings_its_own_times;
    if moved && state.running().is_some() {
        state.update(|release| release.changed_at = at);
    }
    state
}

impl State {
    fn apply(&mut self, event: &Event, at: Timestamp) {
        match event {
            Event::PlanAccepted { plan, .. } => self.accept(plan),
            Event::Adopted { plan, checkpoint } => {
                self.plan = Some(Arc::new(Plan::clone(plan)));
                self.progress = checkpoint.progress.clone();
                self.progress.stage_seq = self.seq;
                self.adopted = Some(checkpoint.mark.clone());
                self.taken_over_at = checkpoint.mark.peer().map(|_| self.seq);
                self.ask_again();
                self.doubt(plan);
                // The checkpoint may count in another version's list. Tasks can be repeated.
                if let Stage::Working {
                    list, index, task, ..
                } = &self.progress.stage
                    && plan.tasks(*list).get(*index) != Some(task)
                {
                    self.begin(*list);
                }
            }
            Event::WorkloadTakenOver {} => self.progress.pods.open = false,
            Event::RoutesTakenOver {} => self.confirm_routes(),
            Event::Blocked(problem) => {
                // A primary outlives its target, and is still there to be undone.
                self.progress.set_up &=
                    problem.reason != ProblemKind::WorkloadMissing || self.has_primary();
                self.problem = Some(problem.clone());
            }
            Event::Unblocked {} => {
                self.problem = None;
                self.note_progress(at);
            }
            Event::RolloutPaused { .. } => {
                self.mode = Mode::Paused;
                // The later wish wins.
                self.update(|release| release.requests.promote = false);
            }
            Event::RolloutResumed { .. } => {
                self.mode = Mode::Active;
                self.note_progress(at);
            }
            Event::RolloutDisabled { .. } => self.mode = Mode::Disabled,
            Event::RolloutDeleted {} => self.mode = Mode::Deleted,

            Event::SetupStarted { revision } => {
                self.progress.template = revision.clone();
                self.begin(TaskList::Setup);
            }
            Event::SetupCompleted {} => self.rest(true),
            Event::TeardownStarted {} => self.begin(TaskList::Teardown),
            Event::TeardownCompleted {} => {
                self.progress.routes = Wish::default();
                self.rest(false);
            }
            Event::TaskStarted { task, index, until } => self.start(task, *index, *until),
            Event::TaskCompleted { task, pod_hash } => self.complete(task, pod_hash),
            Event::ConfirmationWaived {} => {
                self.progress.waived = true;
                if let Stage::Working { until, .. } = &mut self.progress.stage {
                    *until = None;
                }
            }

            Event::ReleaseStarted {
                release,
                revision,
                stable,
                replicas,
                rollout_id,
                kept,
                cuts_rollback_short,
                plan,
                ..
            } => {
                self.plan = Some(Arc::new(Plan::clone(plan)));
                self.progress.template = Some(revision.clone());
                let last = self.progress.release.as_ref();
                let took_all = (self.has_claim() || *cuts_rollback_short)
                    && last.is_some_and(|last| last.took_all);
                self.progress.release = Some(Release {
                    number: *release,
                    revision: revision.clone(),
                    stable: stable.clone(),
                    pod_hash: None,
                    step: 0,
                    reach: Reach::default(),
                    took_all,
                    rollout_id: rollout_id.clone(),
                    kept: *kept,
                    required_pods: 0,
                    promotion: Promotion::NotStarted,
                    replicas: *replicas,
                    requests: Requests::default(),
                    tally: Tally::default(),
                    in_rollback_window: false,
                    is_inherited: false,
                    most_ready: 0,
                    progressed_at: None,
                    ending: None,
                    reason: None,
                    reverted: false,
                    handed_back: None,
                    started_at: at,
                    changed_at: at,
                    ended_at: None,
                });
                self.spare_unknown_target();
                self.begin(TaskList::Opening);
            }
            Event::ReleaseSkipped { revision, .. } => {
                self.progress.template = Some(revision.clone());
            }
            Event::RolloutIdChanged { rollout_id } => {
                self.update(|release| release.rollout_id = rollout_id.clone());
            }
            Event::StepStarted { step } | Event::StepJumped { to: step, .. } => {
                self.update(|release| release.step = *step);
                // After an edit or a jump, the weight that was being set is no longer wanted.
                if self.progress.routes.open {
                    self.freeze_routes();
                }
                self.begin(TaskList::BeforeStep(*step));
            }
            Event::BatchStarted { replicas, .. } => {
                self.wish_pods(Some(Pods::Batch(*replicas)));
                self.enter(Stage::Upgrading);
            }
            Event::BatchReady {
                step,
                pods,
                pod_hash,
                ..
            } => {
                self.progress.pods.open = false;
                self.learn(pod_hash);
                self.update(|release| release.required_pods = pods.required);
                let list = TaskList::BeforeTraffic(*step);
                if self
                    .plan
                    .as_ref()
                    .is_some_and(|plan| !plan.tasks(list).is_empty())
                {
                    self.begin(list);
                } else {
                    self.route(*step);
                }
            }
            Event::BatchProgressed { ready, .. } => {
                self.update(|release| release.most_ready = *ready);
                self.note_progress(at);
            }
            Event::RoutingStarted { step } => self.route(*step),
            Event::RoutesEnsured { .. } | Event::RoutesShared { .. } => {
                self.confirm_routes();
                self.enter(Stage::Routed);
            }
            Event::ChecksStarted { step, checks } => {
                let (seq, step, since) = (self.seq, *step, at);
                self.update(|release| release.tally.start(Rounds { seq, step, since }, checks));
                self.enter(Stage::Checking);
            }
            Event::ChecksMeasured {
                finding,
                measurements,
                counts,
                ..
            } => {
                self.update(|release| release.tally.note(*finding, measurements, *counts, at));
            }
            Event::GateRefused {
                measurement,
                failed,
            } => self.update(|release| {
                release.tally.refusal = Some(measurement.to_string());
                release.tally.counts.failed = *failed;
            }),
            Event::TaskWaived { .. } | Event::GateSkipped { .. } | Event::GateApproved { .. } => {
                self.leave_task()
            }
            Event::ChecksPassed { .. } => self.enter(Stage::Checked),
            Event::PauseStarted { until, .. } => {
                // An edited pause keeps its beginning.
                let since = match self.progress.stage {
                    Stage::Paused { since, .. } => since,
                    _ => at,
                };
                let until = *until;
                self.enter(Stage::Paused { since, until });
            }
            Event::PauseElapsed { .. } => self.enter(Stage::Passed),
            Event::StepApproved { command, .. } => {
                self.remember(command, None);
                self.enter(Stage::Passed);
            }
            Event::ReleasePaused(_) => self.update(|release| release.requests.pause = true),
            Event::ReleaseResumed(_) => {
                if self.is_held_for_a_failure() {
                    self.update(|release| release.tally.pardon());
                }
                self.update(|release| release.requests.pause = false);
                self.note_progress(at);
            }
            Event::ReleaseHeld { reason } => self.update(|release| {
                (release.requests.pause, release.tally.failure) = (true, Some(reason.clone()));
            }),
            Event::FailureReported { reason } => {
                self.update(|release| release.tally.failure = Some(reason.clone()));
            }
            Event::PromotionRequested(_) => self.update(|release| {
                (release.requests.pause, release.requests.promote) = (false, true);
            }),
            Event::RetryRequested(_) => self.update(|release| release.requests.retry = true),
            Event::WorkloadScaled { from, to } => {
                self.update(|release| {
                    release.replicas = Some(*to);
                    release.note_reach();
                });
                if *from == 0 {
                    self.note_progress(at);
                }
            }
            &Event::ReroutingStarted { keeps_services } => {
                self.freeze_routes();
                self.begin(TaskList::Rerouting { keeps_services });
            }
            Event::ReroutingCompleted {} => self.enter(Stage::Rerouted),

            Event::RollbackWindowEntered {} => self.update(|r| r.in_rollback_window = true),
            Event::StepsPassed {} => self.begin(TaskList::BeforePromotion),
            Event::PromotionStarted {} => self.end(Ending::Promoted, None),
            Event::RollbackStarted { .. } => {
                self.end(Ending::RolledBack, Some("the stable template was put back"));
            }
            Event::ReleaseAborted(steered) => {
                self.call_off_promotion();
                self.end(Ending::Aborted, Some(&format!("aborted {steered}")));
            }
            Event::UndoStarted(steered) => {
                self.end(Ending::RolledBack, Some(&format!("undone {steered}")));
                self.update(|release| release.requests.undo = true);
            }
            Event::RollbackOrdered {} => {
                self.end(Ending::RolledBack, Some(DELETED));
                self.update(|r| (r.requests.undo, r.requests.rollback) = (true, true));
            }
            Event::ReleaseAbandoned {} => self.end(Ending::Abandoned, Some(DELETED)),
            Event::ReleaseFailed { reason } => self.end(Ending::Failed, Some(reason)),
            Event::PromotionFailed { reason } => self.end(Ending::PromotionFailed, Some(reason)),
            Event::ReleaseSuperseded { revision, .. } => {
                let reason = format!("revision {revision} arrived");
                self.end(Ending::Superseded, Some(&reason));
            }
            Event::HandBackStarted {
                cause, revision, ..
            } => {
                self.progress.template = revision.clone();
                self.update(|release| release.handed_back = revision.clone());
                self.end(Ending::HandedBack, Some(&cause.to_string()));
            }
            Event::ReleaseEnded { outcome } => {
                if *outcome == Ending::RolledBack {
                    let stable = self.running().and_then(|release| release.stable.clone());
                    self.progress.template = stable.map(|stable| stable.revision);
                }
                if *outcome == Ending::Promoted {
                    self.retire_stable();
                }
                self.progress.overruled.take_if(|_| !outcome.keeps_hold());
                self.update(|release| release.ended_at = Some(at));
                self.rest(self.progress.set_up);
            }

            Event::CommandRefused { command, why, .. } => self.remember(command, Some(why)),
            Event::EditOverruled(edit) => self.progress.overruled = Some(edit.clone()),
            Event::StateRecorded(state) => {
                *self = State {
                    seq: self.seq,
                    ..State::clone(state)
                }
            }
            Event::DriftRepaired { .. }
            | Event::GateRedefined { .. }
            | Event::Delivered { .. }
            | Event::SharedRoutesRequested { .. }
            | Event::SharedRoutesEnsured {}
            | Event::SharedRoutesWithdrawn { .. }
            | Event::SharedRoutesRestored {}
            | Event::PartitionRequested { .. }
            | Event::PartitionReached { .. }
            | Event::PartitionLifted {} => {}
        }
    }
}
