//! Follows an edit to the plan, at rest or mid-release.

use super::{Decision, advance};
use crate::{Event, Part, Plan, Routes, Stage, State, TaskList};

pub(super) fn follow(decision: &mut Decision, new: &Plan, by: &Option<String>) {
    let state = &decision.state;
    let accepted = || Event::PlanAccepted {
        plan: Box::new(new.clone()),
        by: by.clone(),
    };
    let Some(old) = state.plan.clone() else {
        return decision.record(accepted());
    };
    let changed = *old != *new;
    if state.has_claim() && (old.workload != new.workload || old.style != new.style) {
        return;
    }
    let Some(release) = state.running() else {
        return decision.record_any(changed.then(accepted));
    };
    // An ending finishes by the plan that it began with.
    if release.ending.is_some() || state.progress.stage.list() == Some(TaskList::Rerouting) {
        return;
    }
    let (step, stage) = (release.step, state.progress.stage.clone());
    let stranded = stage == Stage::Rerouted || step > new.steps.len();
    if changed && leaves_routes_behind(state, &old, new, step) {
        return decision.record_any((step > 0).then_some(Event::ReroutingStarted {}));
    }
    decision.record_any(changed.then(accepted));
    if stranded || (step > 0 && !does_the_same(&old, new, step)) {
        let step = step.min(new.steps.len());
        return decision.record(Event::StepStarted { step });
    }
    let pause = |plan: &Plan| plan.step(step).map(|step| step.pause);
    if let (Stage::Paused { since, .. }, Some(new_pause)) = (stage, pause(new))
        && pause(&old) != Some(new_pause)
    {
        decision.record(advance::pause_started(step, new_pause, since));
    }
}

fn leaves_routes_behind(state: &State, old: &Plan, new: &Plan, step: usize) -> bool {
    let routes = &state.progress.routes.value;
    let weight_dropped = routes.traffic != Part::Absent && new.traffic_at(step).is_none();
    *routes != Routes::default() && (!same_objects(old, new) || weight_dropped)
}

fn same_objects(old: &Plan, new: &Plan) -> bool {
    match (&old.routing, &new.routing) {
        (Some(old), Some(new)) => {
            old.stable_service == new.stable_service
                && old.canary_service == new.canary_service
                && old.routes == new.routes
        }
        (old, new) => old.is_none() && new.is_none(),
    }
}

/// Whether a step asks for the same pods, traffic and checks in both plans.
fn does_the_same(old: &Plan, new: &Plan, number: usize) -> bool {
    let work = |plan| Plan::step(plan, number).map(|s| (&s.before, s.replicas, &s.checks));
    work(old) == work(new)
        && old.traffic_at(number) == new.traffic_at(number)
        && same_objects(old, new)
}
