//! Compares what the cluster holds with what was recorded, and names the change.

use super::{Decision, replan};
use crate::{
    Ending, Event, HandBackCause, Mode, Observation, Plan, Promotion, Release, Stage, State,
    TaskList, Workload,
};

pub(super) fn observe(decision: &mut Decision, seen: &Observation) {
    decision.record_any(adoption(&decision.state, seen));
    decision.record_any(mode_change(&decision.state, seen));
    if let Some(plan) = &seen.plan {
        replan::follow(decision, plan, seen);
    }
    if decision.state.problem != seen.problem {
        let problem = seen.problem.clone();
        decision.record(problem.map_or(Event::Unblocked {}, Event::Blocked));
    }
    if decision.state.running().is_none() {
        decision.record_any(at_rest(&decision.state, seen.workload.as_ref()));
    }
    if let Some(release) = decision.state.running() {
        let mode = decision.state.mode;
        let workload = seen.workload.as_ref();
        decision.record_any(turn(release, mode, workload).or_else(|| scaling(release, workload?)));
    }
}

fn adoption(state: &State, seen: &Observation) -> Option<Event> {
    let checkpoint = seen.checkpoint.as_ref()?;
    let plan = seen.plan.as_ref().or(state.plan.as_deref())?;
    (state.adopted.as_ref() != Some(&checkpoint.mark)).then(|| Event::Adopted {
        plan: Box::new(plan.clone()),
        checkpoint: Box::new(checkpoint.clone()),
    })
}

fn mode_change(state: &State, seen: &Observation) -> Option<Event> {
    let by = seen.edited_by.clone();
    (state.mode != seen.mode).then_some(match seen.mode {
        Mode::Active => Event::RolloutResumed { by },
        Mode::Paused => Event::RolloutPaused { by },
        Mode::Disabled => Event::RolloutDisabled { by },
        Mode::Deleted => Event::RolloutDeleted {},
    })
}

fn at_rest(state: &State, workload: Option<&Workload>) -> Option<Event> {
    let plan = state.plan.as_deref()?;
    let (progress, letting_go) = (&state.progress, state.mode.lets_go());
    if progress.stage != Stage::Idle {
        let setting_up = progress.stage.list() == Some(TaskList::Setup);
        return (setting_up && letting_go).then_some(Event::TeardownStarted {});
    }
    if let Some(event) = after_holding(state, workload) {
        return Some(event);
    }
    if !progress.set_up && !letting_go {
        return workload.map(|_| Event::SetupStarted {});
    }
    let held = workload.filter(|workload| workload.held);
    held.and_then(|workload| start(state, plan, workload))
        .or((letting_go && progress.set_up).then_some(Event::TeardownStarted {}))
}

/// A release that ended with its workload held takes a second ending to let it go.
fn after_holding(state: &State, workload: Option<&Workload>) -> Option<Event> {
    let last = state
        .progress
        .release
        .as_ref()
        .filter(|_| state.has_claim())?;
    departure(last, state.mode, workload)
}

fn start(state: &State, plan: &Plan, workload: &Workload) -> Option<Event> {
    let last = state.progress.release.as_ref();
    let ending = last
        .filter(|last| last.revision == workload.revision && !last.requests.retry)
        .and_then(|last| last.ending);
    let handed_back = last.and_then(|last| last.handed_back.as_ref()) == Some(&workload.revision);
    if (handed_back && state.mode.lets_go()) || ending.is_some_and(Ending::rejects_revision) {
        return None;
    }
    Some(Event::ReleaseStarted {
        release: last.map_or(1, |last| last.number.saturating_add(1)),
        revision: workload.revision.clone(),
        stable: workload.stable.clone(),
        replicas: Some(workload.replicas),
        images: workload.images.clone(),
        plan: Box::new(plan.clone()),
        by: workload.changed_by.clone(),
    })
}

/// The ending that a running release must now take instead of its course.
fn turn(release: &Release, mode: Mode, workload: Option<&Workload>) -> Option<Event> {
    match (release.ending, release.promotion) {
        (None | Some(Ending::Promoted), Promotion::NotStarted | Promotion::Started) => {
            departure(release, mode, workload).or_else(|| {
                let newer = workload.filter(|workload| workload.revision != release.revision)?;
                Some(Event::ReleaseSuperseded {
                    revision: newer.revision.clone(),
                    by: newer.changed_by.clone(),
                })
            })
        }
        // These wait for the stable side, which may be why the user is leaving.
        (Some(ending), _) if ending.keeps_hold() => farewell(mode, workload),
        // A rollback that can finish does, because a hand-back would show the bad pods again.
        (Some(Ending::RolledBack), _) if workload.is_none_or(|found| !found.available) => {
            farewell(mode, workload)
        }
        _ => None,
    }
}

fn scaling(release: &Release, workload: &Workload) -> Option<Event> {
    let (from, to) = (release.replicas?, workload.replicas);
    (from != to && release.ending.is_none()).then_some(Event::WorkloadScaled { from, to })
}

/// Whether the workload is no longer to be held for this release.
fn departure(release: &Release, mode: Mode, workload: Option<&Workload>) -> Option<Event> {
    if release.stable.is_none() || release.is_stable(&release.revision) {
        return Some(hand_back(HandBackCause::NothingToRelease, workload));
    }
    match workload {
        // First, so that a revert applied together with a deletion never shows the bad pods again.
        Some(workload) if release.is_stable(&workload.revision) => Some(Event::RollbackStarted {
            by: workload.changed_by.clone(),
        }),
        _ => farewell(mode, workload).or_else(|| {
            let cause = match workload? {
                _ if release.promotion != Promotion::NotStarted
                    && release.ending == Some(Ending::Promoted) =>
                {
                    None
                }
                Workload { held: false, .. } => Some(HandBackCause::HoldRemoved),
                Workload { bypassed: true, .. } => Some(HandBackCause::HoldBypassed),
                _ => None,
            };
            Some(hand_back(cause?, workload))
        }),
    }
}

fn farewell(mode: Mode, workload: Option<&Workload>) -> Option<Event> {
    let cause = match (mode, workload) {
        (_, None) => HandBackCause::WorkloadGone,
        (Mode::Deleted, _) => HandBackCause::RolloutDeleted,
        (Mode::Disabled, _) => HandBackCause::RolloutDisabled,
        (Mode::Active | Mode::Paused, _) => return None,
    };
    Some(hand_back(cause, workload))
}

fn hand_back(cause: HandBackCause, workload: Option<&Workload>) -> Event {
    let revision = workload.map(|workload| workload.revision.clone());
    Event::HandBackStarted { cause, revision }
}
