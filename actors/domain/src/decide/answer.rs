//! What reacting actors report.

use jiff::Timestamp;

use super::judge;
use crate::{Ending, Event, Facts, Outcome, Part, Promotion, Stage, State, Task, TaskList, Worker};

/// An answer that comes while the release is halted is left for later: the actor keeps its answer
/// current and gives it again.
pub(super) fn answered(
    state: &State,
    worker: Worker,
    seq: u64,
    outcome: &Outcome,
    now: Timestamp,
) -> Option<Event> {
    let awaited = state.progress.stage.awaits() == Some(worker) && seq == state.wish_seq(worker);
    if !awaited {
        return taken_over(state, worker, seq).filter(|_| matches!(outcome, Outcome::Done(_)));
    }
    if state.is_halted() {
        return None;
    }
    match outcome {
        Outcome::Done(facts) => done(state, facts),
        Outcome::NotYet(reason) if state.progress_deadline()? <= now => {
            let seconds = state.plan.as_ref()?.policy.progress_deadline_seconds?;
            let reason = format!("no more new pods got ready for {seconds} s: {reason}");
            match state.progress.stage {
                Stage::Upgrading => judge::failure(state, reason),
                // A rejected revision must not keep its traffic for want of a full primary. Before
                // a release, what serves has passed.
                Stage::Working {
                    task: Task::Reinforce,
                    list,
                    ..
                } => {
                    let task = Task::Reinforce;
                    (list != TaskList::Opening).then_some(Event::TaskWaived { task, reason })
                }
                _ => failed(state, reason),
            }
        }
        Outcome::NotYet(_) => None,
        // Only an answer passes these deadlines, so time with the daemon down fails nothing.
        Outcome::Unconfirmed(reason, since) if state.route_deadline(*since)? <= now => {
            let seconds = state.plan.as_ref()?.policy.route_deadline();
            match state.is_restoring_routes() {
                true => Some(Event::ConfirmationWaived {}),
                false => failed(state, format!("{reason}, after {seconds} s")),
            }
        }
        Outcome::Unconfirmed(..) => None,
        Outcome::Failed(reason) => failed(state, reason.clone()),
    }
}

/// No stage awaits the wishes that came with a peer's checkpoint.
fn taken_over(state: &State, worker: Worker, seq: u64) -> Option<Event> {
    let (is_open, event) = match worker {
        Worker::Workload => (state.progress.pods.open, Event::WorkloadTakenOver {}),
        Worker::Routing => (state.progress.routes.open, Event::RoutesTakenOver {}),
        Worker::Analysis => return None,
    };
    (is_open && state.taken_over_at == Some(seq) && seq == state.wish_seq(worker)).then_some(event)
}

pub(super) fn is_repair(state: &State, worker: Worker, seq: u64, again: bool) -> bool {
    let was_confirmed = match worker {
        Worker::Workload => !state.progress.pods.open,
        Worker::Routing => again || !state.progress.routes.open,
        Worker::Analysis => false,
    };
    was_confirmed && seq == state.wish_seq(worker)
}

fn done(state: &State, facts: &Facts) -> Option<Event> {
    let step = state.running().map_or(0, |release| release.step);
    let pod_hash = facts.pod_hash.clone();
    match (&state.progress.stage, &state.progress.routes.value.traffic) {
        (Stage::Working { task, .. }, _) => Some(Event::TaskCompleted {
            task: task.clone(),
            pod_hash,
        }),
        (Stage::Upgrading, _) => Some(Event::BatchReady {
            step,
            pods: facts.pods,
            pod_hash,
            labelled: facts.labelled.clone(),
        }),
        (Stage::Routing, Part::Present(traffic)) => Some(Event::RoutesEnsured {
            step,
            traffic: traffic.clone(),
        }),
        (Stage::Routing, _) => Some(Event::RoutesShared {
            step,
            name: state.plan.as_ref()?.shared_routes.clone()?,
        }),
        _ => None,
    }
}

/// Set-up, clean-up and the other endings have nowhere to fail to: they keep waiting.
fn failed(state: &State, reason: String) -> Option<Event> {
    let release = state.running()?;
    match (release.ending, release.promotion) {
        (None | Some(Ending::Promoted), Promotion::NotStarted) => {
            Some(Event::ReleaseFailed { reason })
        }
        // The target cannot stand in either, so the stable revision is the best there is.
        (Some(Ending::PromotionFailed), _) if state.has_primary() => {
            Some(Event::ReleaseFailed { reason })
        }
        // An undo that finds no stable template leaves the workload held, as an abort does.
        (Some(Ending::RolledBack), _) if release.requests.undo => {
            Some(Event::ReleaseFailed { reason })
        }
        (Some(Ending::Promoted), Promotion::Started) => Some(Event::PromotionFailed { reason }),
        _ => None,
    }
}
