//! Compares what the cluster holds with what was recorded, and names the change.

use super::turn::Situation;
use super::{Decision, replan};
use crate::{
    Ending, Event, Mode, Observation, Plan, Release, Stage, State, Style, TaskList, Workload,
};

pub(super) fn observe(decision: &mut Decision, seen: &Observation) {
    decision.record_any(mode_change(&decision.state, seen));
    if let Some(plan) = &seen.plan {
        replan::follow(decision, plan, seen);
    }
    if decision.state.problem != seen.problem {
        let problem = seen.problem.clone();
        decision.record(problem.map_or(Event::Unblocked {}, Event::Blocked));
    }
    decision.record_any(overruling(&decision.state, seen.workload.as_ref()));
    if decision.state.running().is_none() {
        decision.record_any(at_rest(&decision.state, seen));
        decision.record_any(rollback_window(&decision.state));
    }
    if let Some(release) = decision.state.running() {
        let workload = seen.workload.as_ref();
        let turn = Situation::of(&decision.state, seen).and_then(|now| now.turn());
        decision.record_any(turn.or_else(|| adjustment(release, workload?)));
    }
    decision.record_any(batch_progress(&decision.state, seen.ready_new_pods));
}

pub(super) fn adoption(state: &State, seen: &Observation) -> Option<Event> {
    let checkpoint = seen.checkpoint.as_ref()?;
    let plan = seen.plan.clone().map(|mut plan| {
        plan.policy = checkpoint.policy.clone().unwrap_or(plan.policy);
        plan.with_checks()
    });
    let plan = plan.or(state.plan.as_deref().cloned())?;
    (state.adopted.as_ref() != Some(&checkpoint.mark)).then(|| Event::Adopted {
        plan: Box::new(plan),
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

fn overruling(state: &State, workload: Option<&Workload>) -> Option<Event> {
    let edit = workload?.overruled.clone().filter(|_| state.has_claim());
    edit.filter(|edit| state.progress.overruled.as_ref() != Some(edit))
        .map(Event::EditOverruled)
}

fn rollback_window(state: &State) -> Option<Event> {
    let (release, size) = (
        state.running()?,
        state.plan.as_ref()?.policy.rollback_window,
    );
    let mut recent = state.progress.once_stable.iter().rev().take(size);
    let is_back = release.ending.is_none() && recent.any(|revision| *revision == release.revision);
    is_back.then_some(Event::RollbackWindowEntered {})
}

/// Pods that flap between ready and crashed set no new record.
fn batch_progress(state: &State, ready: u32) -> Option<Event> {
    let release = state.progress_deadline().and(state.running())?;
    let step = release.step;
    (ready > release.most_ready).then_some(Event::BatchProgressed { step, ready })
}

fn at_rest(state: &State, seen: &Observation) -> Option<Event> {
    let (plan, workload) = (state.plan.as_deref()?, seen.workload.as_ref());
    let (progress, letting_go) = (&state.progress, state.mode.lets_go());
    if progress.stage != Stage::Idle {
        let setting_up = progress.stage.list() == Some(TaskList::Setup);
        return (setting_up && letting_go).then_some(Event::TeardownStarted {});
    }
    // A release that ended with its workload held takes a second ending to let it go.
    if let Some(event) = Situation::of(state, seen).and_then(|now| now.departure()) {
        return Some(event);
    }
    if state.is_suspended() {
        return None;
    }
    if !progress.set_up && !letting_go {
        // A primary takes the traffic over, so all that it needs must be in order first.
        let workload = workload.filter(|_| !state.has_primary() || state.problem.is_none());
        return workload.map(|workload| Event::SetupStarted {
            revision: Some(workload.revision.clone()),
        });
    }
    // A primary's teardown decides by itself which revision is left.
    let held = workload.filter(|found| found.held && !(letting_go && state.has_primary()));
    held.and_then(|workload| start(state, plan, workload))
        .or_else(|| skip(state, workload?))
        .or((letting_go && progress.set_up).then_some(Event::TeardownStarted {}))
}

fn skip(state: &State, workload: &Workload) -> Option<Event> {
    let is_news = *state.progress.template.as_ref()? != workload.revision;
    (is_news && !workload.held && !state.mode.lets_go()).then(|| Event::ReleaseSkipped {
        revision: workload.revision.clone(),
        replicas: workload.replicas,
        images: workload.images.clone(),
        changes: workload.changes.clone(),
        annotations: workload.annotations.clone(),
    })
}

fn start(state: &State, plan: &Plan, workload: &Workload) -> Option<Event> {
    let last = state.progress.release.as_ref();
    let ending = last
        .filter(|last| last.revision == workload.revision && !last.requests.retry)
        .and_then(|last| last.ending);
    let handed_back = last.and_then(|last| last.handed_back.as_ref()) == Some(&workload.revision);
    let was_let_go = handed_back || ending == Some(Ending::Abandoned);
    if (was_let_go && state.mode.lets_go()) || ending.is_some_and(Ending::rejects_revision) {
        return None;
    }
    // With no stable revision there is nothing to protect, so the template would be let go.
    if workload.stable_is_unseen && !state.mode.lets_go() {
        return None;
    }
    let undone = last.filter(|last| {
        plan.rolls_back_in_batches
            && last.ending == Some(Ending::Superseded)
            && last.is_stable(&workload.revision)
    });
    Some(Event::ReleaseStarted {
        release: last.map_or(1, |last| last.number.saturating_add(1)),
        revision: workload.revision.clone(),
        stable: undone.map_or(&workload.stable, |last| &last.stable).clone(),
        replicas: Some(workload.replicas),
        images: workload.images.clone(),
        changes: workload.changes.clone(),
        annotations: workload.annotations.clone(),
        rollout_id: workload.rollout_id.clone(),
        kept: undone.map(|_| workload.stable_pods),
        cuts_rollback_short: plan.style == Style::Partition
            && (workload.stable_pods == 0 && workload.replicas > 0)
            && last.is_some_and(|last| last.ending == Some(Ending::RolledBack)),
        plan: Box::new(plan.clone()),
        by: workload.changed_by.clone(),
    })
}

/// An edit that changes a release's numbers or its name, and not its course.
fn adjustment(release: &Release, workload: &Workload) -> Option<Event> {
    if release.ending.is_some() {
        return None;
    }
    let to = workload.replicas;
    if let Some(from) = release.replicas.filter(|from| *from != to) {
        return Some(Event::WorkloadScaled { from, to });
    }
    (release.rollout_id != workload.rollout_id).then(|| Event::RolloutIdChanged {
        rollout_id: workload.rollout_id.clone(),
    })
}
