//! The moves that need no answer from anyone.

use jiff::Timestamp;

use super::after;
use crate::{
    Check, CheckRole, Event, OnFailure, Part, Pause, Plan, Stage, State, Task, TaskList, Worker,
};

pub(super) fn next(state: &State, now: Timestamp) -> Option<Event> {
    let plan = state.plan.as_deref()?;
    if state.is_halted() {
        return None;
    }
    let due = state.deadline().is_some_and(|deadline| deadline <= now);
    let release = state.running();
    let step = release.map_or(0, |release| release.step);
    let hurried = release.is_some_and(|r| r.requests.promote);
    let counts = release
        .map(|release| release.tally.counts)
        .unwrap_or_default();
    let unapproved = |what: String| {
        let seconds = plan.policy.approval_deadline_seconds.filter(|_| due)?;
        let reason = format!("{what} in {seconds} s");
        Some(Event::ReleaseFailed { reason })
    };
    match &state.progress.stage {
        Stage::Routed | Stage::Checking | Stage::Checked | Stage::Paused { .. } | Stage::Passed
            if hurried =>
        {
            Some(Event::PromotionStarted {})
        }
        Stage::Between { list, next } => {
            let waits = *list == TaskList::BeforePromotion && state.is_in_doubt();
            next_task(state, plan, *list, *next, now)
                .or_else(|| after_list(plan, *list, step).filter(|_| !waits))
        }
        Stage::Working {
            task: task @ (Task::Drain | Task::Wait(_)),
            ..
        } => due.then(|| Event::TaskCompleted {
            task: task.clone(),
            pod_hash: None,
        }),
        Stage::Working {
            task: Task::Gate(check),
            ..
        } if is_passed_over(state, check) => Some(Event::GateSkipped {
            gate: check.name.clone(),
        }),
        Stage::Working {
            task: Task::Gate(check),
            ..
        } => unapproved(format!("the gate {} did not open", check.name)),
        Stage::Working { .. } => None,
        Stage::Routed if release?.in_rollback_window => Some(after_step(plan, step)),
        Stage::Routed if !plan.step(step)?.checks.is_empty() => Some(Event::ChecksStarted {
            step,
            checks: plan.step(step)?.checks.clone(),
        }),
        Stage::Routed | Stage::Checked => Some(match plan.step(step)?.pause {
            Pause::None => after_step(plan, step),
            pause => pause_started(step, pause, now),
        }),
        Stage::Checking => {
            let passes = plan
                .policy
                .analysis
                .as_ref()
                .map_or(1, |analysis| analysis.passes);
            (counts.passed >= passes).then_some(Event::ChecksPassed { step })
        }
        Stage::Paused { until: None, .. } => unapproved(format!("step {step} was not approved")),
        Stage::Paused { .. } => {
            let is_measured = |(_, length)| counts.paused_millis >= length;
            (due || state.measured_pause().is_some_and(is_measured))
                .then_some(Event::PauseElapsed { step })
        }
        Stage::Passed => (!state.is_in_doubt()).then(|| after_step(plan, step)),
        Stage::Idle | Stage::Upgrading | Stage::Routing | Stage::Rerouted => None,
    }
}

/// The proxies need the whole drain for a repaired route, as for any other.
pub(super) fn drain_anew(state: &State, now: Timestamp) -> Option<Event> {
    match state.progress.stage {
        Stage::Working {
            task: Task::Drain,
            list,
            index,
            ..
        } => next_task(state, state.plan.as_ref()?, list, index, now),
        _ => None,
    }
}

pub(super) fn pause_started(step: usize, pause: Pause, since: Timestamp) -> Event {
    let until = pause.until(since);
    Event::PauseStarted { step, until }
}

fn next_task(
    state: &State,
    plan: &Plan,
    list: TaskList,
    from: usize,
    now: Timestamp,
) -> Option<Event> {
    let mut remaining = plan.tasks(list).iter().enumerate().skip(from);
    let (index, task) = remaining.find(|(_, task)| is_needed(state, plan, list, task))?;
    let drain = plan.routing.as_ref().map_or(0, |r| r.drain_seconds);
    let seconds = match task {
        Task::Drain => Some(drain),
        Task::Wait(seconds) => Some(*seconds),
        // A Gateway that is gone never confirms, and an ending must finish.
        _ if task.restores_routes() => Some(plan.policy.route_deadline()),
        Task::Gate(check) if check.role != CheckRole::PreRollout => {
            plan.policy.approval_deadline_seconds
        }
        _ => None,
    };
    Some(Event::TaskStarted {
        task: task.clone(),
        index,
        until: seconds.map(|seconds| after(now, seconds)),
    })
}

fn is_passed_over(state: &State, gate: &Check) -> bool {
    let reports = state.on_failure() == OnFailure::Report;
    state.running().is_some_and(|release| {
        let tally = &release.tally;
        let is_over =
            tally.passed_gates.contains(&gate.name) || (reports && tally.failure.is_some());
        release.skips_checks() || (gate.role == CheckRole::PreRollout && is_over)
    })
}

fn is_needed(state: &State, plan: &Plan, list: TaskList, task: &Task) -> bool {
    let is_for_services = matches!(task, Task::UnpinStableService | Task::RemoveCanaryService);
    if is_for_services
        && list
            == (TaskList::Rerouting {
                keeps_services: true,
            })
    {
        return false;
    }
    if let Task::Gate(check) = task {
        return !is_passed_over(state, check);
    }
    let routes = &state.progress.routes;
    match task.worker() {
        _ if matches!(task, Task::Wait(_)) => true,
        _ if *task == Task::Revert => state.running().is_some_and(|r| r.requests.undo),
        _ if *task == Task::ReturnTraffic => routes.value.traffic != Part::Absent,
        _ if *task == Task::LeaveSharedRoutes => routes.value.shared != Part::Absent,
        Some(Worker::Workload | Worker::Analysis) => true,
        _ if plan.routing.is_none() => false,
        Some(Worker::Routing) => routes.open || routes.value.after(task) != routes.value,
        None => state.progress.undrained,
    }
}

fn after_list(plan: &Plan, list: TaskList, step: usize) -> Option<Event> {
    Some(match list {
        TaskList::Setup => Event::SetupCompleted {},
        TaskList::Opening => Event::StepStarted { step: 1 },
        TaskList::BeforeStep(step) => Event::BatchStarted {
            step,
            replicas: plan.step(step)?.replicas,
        },
        TaskList::BeforeTraffic(step) => Event::RoutingStarted { step },
        // An edit may have added steps meanwhile.
        TaskList::BeforePromotion if step < plan.steps.len() => after_step(plan, step),
        TaskList::BeforePromotion => Event::PromotionStarted {},
        TaskList::Ending(outcome) => Event::ReleaseEnded { outcome },
        TaskList::Rerouting { .. } => Event::ReroutingCompleted {},
        TaskList::Teardown => Event::TeardownCompleted {},
    })
}

fn after_step(plan: &Plan, step: usize) -> Event {
    if step < plan.steps.len() {
        Event::StepStarted { step: step + 1 }
    } else if plan.before_promotion.is_empty() {
        Event::PromotionStarted {}
    } else {
        Event::StepsPassed {}
    }
}
