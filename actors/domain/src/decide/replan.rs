//! Follows an edit to the plan, at rest or mid-release.

use super::{Decision, advance};
use crate::{Event, Observation, Part, Plan, Pods, Routing, Stage, State, Style, Task};

pub(super) fn follow(decision: &mut Decision, new: &Plan, seen: &Observation) {
    let state = &decision.state;
    let mut new = new.clone();
    // Other metadata replaces the new pods, so it comes too late once they may have traffic.
    let has_pods = state.running().is_some_and(|r| r.required_pods > 0);
    if let Some(old) = state.plan.as_ref().filter(|_| has_pods) {
        new.pod_metadata = old.pod_metadata.clone();
    }
    if let Some(policy) = state.fixed_policy() {
        let edited = std::mem::replace(&mut new.policy, policy.clone());
        // A Canary's checks are part of its spec.
        if new.style == Style::Primary {
            (new.policy.analysis, new.policy.listeners) = (edited.analysis, edited.listeners);
            new.policy.progress_deadline_seconds = edited.progress_deadline_seconds;
        }
    }
    let is_by_policy = (state.plan.as_ref()).is_some_and(|old| differs_by_policy(old, &new));
    let new = &new.with_checks();
    let accepted = |eases| Event::PlanAccepted {
        plan: Box::new(new.clone()),
        eases,
        by: seen.edited_by.clone().filter(|_| !is_by_policy),
    };
    let Some(old) = state.plan.clone() else {
        return decision.record(accepted(false));
    };
    let changed = *old != *new;
    if state.has_claim() && (old.workload != new.workload || old.style != new.style) {
        return;
    }
    let Some(release) = state.running() else {
        return decision.record_any(changed.then(|| accepted(false)));
    };
    // An ending finishes by the plan that it began with.
    if release.ending.is_some() || state.progress.stage.is_rerouting() {
        return;
    }
    let (step, stage) = (release.step, state.progress.stage.clone());
    let replicas = release.replicas.unwrap_or_default();
    let reached = release.reach.of(replicas);
    let stranded = stage == Stage::Rerouted || step > new.steps.len();
    if changed && leaves_routes_behind(state, &old, new, step) {
        // Routes that work are not left for ones that do not, as after a typing error.
        let may_leave = step > 0 && seen.problem.is_none();
        // Old pods that have been replaced cannot take all the traffic meanwhile.
        let keeps_services = same(&old, new, Routing::has_backends_of)
            && new.traffic_at(step).is_some()
            && new.style != Style::Partition;
        return decision
            .record_any(may_leave.then_some(Event::ReroutingStarted { keeps_services }));
    }
    let restarts = stranded || (step > 0 && !does_the_same(&old, new, step));
    let place = restarts.then(|| place_in(new, &old, step, replicas, reached));
    let passes_over_a_step = step > 0 && place > Some(step);
    decision.record_any(changed.then(|| accepted(passes_over_a_step || new.eases(&old, step))));
    if let Some(step) = place {
        return decision.record(Event::StepStarted { step });
    }
    let pause = |plan: &Plan| plan.step(step).map(|step| step.pause);
    if let (Stage::Paused { since, .. }, Some(new_pause)) = (stage, pause(new))
        && pause(&old) != Some(new_pause)
    {
        decision.record(advance::pause_started(step, new_pause, since));
    }
}

/// Whether only its `ReleasePolicy` has changed, which is not the doing of the rollout's last editor.
fn differs_by_policy(old: &Plan, written: &Plan) -> bool {
    let as_before = || Plan {
        policy: old.policy.clone(),
        ..written.clone()
    };
    // A Canary's own checks are in the same place.
    (written.style != Style::Primary || written.policy.name != old.policy.name)
        && written.policy != old.policy
        && as_before().with_checks() == *old
}

/// A checkpoint has no plan, so an edit since then shows only in what its step had asked for.
pub(super) fn after_adoption(state: &State) -> Option<Event> {
    let (plan, progress) = (state.plan.as_ref()?, &state.progress);
    let release = state.in_steps()?;
    let has_traffic = match progress.stage {
        Stage::Upgrading => false,
        Stage::Routing | Stage::Routed | Stage::Checking | Stage::Checked => true,
        Stage::Paused { .. } | Stage::Passed => true,
        _ => return None,
    };
    let step = plan.step(release.step)?;
    let has_other_pods =
        matches!(progress.pods.value, Some(Pods::Batch(size)) if size != step.replicas);
    let has_other_traffic = match (&progress.routes.value.traffic, &step.traffic) {
        (Part::Present(asked), Some(planned)) => has_traffic && asked != planned,
        _ => false,
    };
    (has_other_pods || has_other_traffic).then_some(Event::StepStarted { step: release.step })
}

/// The step that takes the running one's place. No new pod is taken away, so one that has shrunk
/// is passed over for the first that has as many.
fn place_in(new: &Plan, old: &Plan, step: usize, replicas: u32, reached: u32) -> usize {
    let size = |plan: &Plan, number| plan.step(number).map(|step| step.replicas.of(replicas));
    let last = new.steps.len();
    let started = size(old, step).min(Some(reached));
    let as_large = (step..=last).find(|number| size(new, *number) >= started);
    as_large.unwrap_or(last)
}

fn leaves_routes_behind(state: &State, old: &Plan, new: &Plan, step: usize) -> bool {
    let routes = &state.progress.routes.value;
    let has_services = routes.pin != Part::Absent || routes.canary_service != Part::Absent;
    let keeps_routes = same(old, new, Routing::has_objects_of) && new.traffic_at(step).is_some();
    (has_services && !same(old, new, Routing::has_backends_of))
        || (routes.are_edited() && !keeps_routes)
        || (routes.shared != Part::Absent && old.shared_routes != new.shared_routes)
}

fn same(old: &Plan, new: &Plan, compare: fn(&Routing, &Routing) -> bool) -> bool {
    match (&old.routing, &new.routing) {
        (Some(old), Some(new)) => compare(old, new),
        (old, new) => old == new,
    }
}

/// Whether a step asks for the same pods, traffic and checks in both plans.
fn does_the_same(old: &Plan, new: &Plan, number: usize) -> bool {
    let work = |plan| {
        let step = Plan::step(plan, number)?;
        // A step that has had its traffic has no need of that.
        let before = step
            .before
            .iter()
            .filter(|task| **task != Task::IntroduceCanary);
        let gates = (&step.before_traffic, &plan.before_promotion);
        Some((
            before.collect::<Vec<_>>(),
            step.replicas,
            &step.checks,
            gates,
        ))
    };
    work(old) == work(new)
        && old.traffic_at(number) == new.traffic_at(number)
        && same(old, new, Routing::has_objects_of)
        && old.shared_routes == new.shared_routes
}
