//! From a [`State`] to a `Rollout`'s status.

use serde::Deserialize;
use tranche_domain::{
    Ending, Mode, Plan, Release, Revision, Stage, Standing, State, Style, Task, TaskList,
};

use super::identity::{rollout_id, shown};
use super::status_api::{CanaryStatus, RolloutStatus, StepStatus};
use super::{conditions, read};
use crate::status::{self, Facts, number, time, tranche_status};
use crate::{Object, Sighting, departure};

pub fn project(rollout: &Object, state: &State, facts: &Facts) -> RolloutStatus {
    let old = published(rollout);
    let phase = phase(rollout, state);
    let message = status::message(state, facts);
    let canary = (state.plan.as_deref())
        .filter(|_| phase != "Initial")
        .and_then(|plan| canary_status(plan, state, facts, &old))
        .map(|mut canary| {
            canary.steps.rollout_hash = read::plan_hash(rollout).unwrap_or_default();
            canary.steps.message = message.clone();
            canary
        });
    let steps = canary.as_ref().map(|canary| &canary.steps);
    let is_blue_green = (state.plan.as_ref()).is_some_and(|plan| plan.style == Style::BlueGreen);
    RolloutStatus {
        observed_generation: rollout.generation(),
        phase: phase.to_owned(),
        message,
        conditions: conditions::project(state, phase, &old, facts),
        current_step_index: steps.map_or(0, |steps| steps.current_step_index),
        current_step_state: (steps.map(|steps| steps.current_step_state.clone()))
            .unwrap_or_default(),
        blue_green_status: canary.clone().filter(|_| is_blue_green).map(Into::into),
        canary_status: canary.filter(|_| !is_blue_green),
        // Until there is a plan to adopt it with, another log's checkpoint must not be lost.
        tranche: match state.plan {
            Some(_) => Some(tranche_status(state, facts)),
            None => old.tranche,
        },
    }
}

/// The status of a rollout whose actor cannot run. It keeps what was last published.
pub fn failure_status(rollout: &Object, message: &str) -> RolloutStatus {
    let mut status = published(rollout);
    status.message = message.to_owned();
    if let Some(ours) = &mut status.tranche {
        ours.standing = Some(Standing::Blocked);
    }
    status
}

fn published(rollout: &Object) -> RolloutStatus {
    rollout.once(|rollout| RolloutStatus::deserialize(&rollout["status"]).unwrap_or_default())
}

fn phase(rollout: &Object, state: &State) -> &'static str {
    match state.mode {
        Mode::Deleted if rollout.is_deleting() || !departure::is_going(rollout) => "Terminating",
        Mode::Deleted | Mode::Disabled if state.has_let_go() => "Disabled",
        Mode::Deleted | Mode::Disabled => "Disabling",
        _ if state.has_claim() => "Progressing",
        _ if state.progress.set_up => "Healthy",
        _ => "Initial",
    }
}

fn canary_status(
    plan: &Plan,
    state: &State,
    facts: &Facts,
    old: &RolloutStatus,
) -> Option<CanaryStatus> {
    let before = old.of_style().unwrap_or_default();
    let (revision, mut status) = match &state.progress.release {
        Some(release) => of_release(plan, state, release, old),
        None => before_any_release(plan, facts.sighting?),
    };
    let in_steps = state.in_steps().is_some();
    (status.canary_replicas, status.canary_ready_replicas) = match facts.sighting {
        Some(seen) if in_steps => (number(seen.new_pods), number(seen.ready_new_pods)),
        _ => (before.canary_replicas, before.canary_ready_replicas),
    };
    let described = facts
        .sighting
        .filter(|seen| seen.workload.revision == revision);
    let steps = &mut status.steps;
    (
        steps.observed_workload_generation,
        steps.observed_rollout_id,
    ) = match described {
        Some(seen) => {
            let running = state.in_steps();
            let id = (seen.workload.rollout_id.clone())
                .or(running.map(|release| rollout_id(plan, release)));
            (
                seen.generation,
                id.unwrap_or(status.canary_revision.clone()),
            )
        }
        None => (
            before.steps.observed_workload_generation,
            before.steps.observed_rollout_id,
        ),
    };
    Some(status)
}

/// With the revision that it describes.
fn before_any_release(plan: &Plan, seen: &Sighting) -> (Revision, CanaryStatus) {
    let workload = &seen.workload;
    let pod_hash = workload.stable.as_ref().map(|s| s.pod_hash.clone());
    let status = CanaryStatus {
        canary_revision: shown(plan, &workload.revision, seen.pod_hash.as_ref()),
        steps: StepStatus {
            stable_revision: pod_hash.clone().unwrap_or_default(),
            pod_template_hash: pod_hash.unwrap_or_default(),
            current_step_index: number(plan.steps.len()),
            next_step_index: -1,
            current_step_state: "Completed".into(),
            ..StepStatus::default()
        },
        ..CanaryStatus::default()
    };
    (workload.revision.clone(), status)
}

/// With the revision that it describes: after a rollback, the restored one.
fn of_release(
    plan: &Plan,
    state: &State,
    release: &Release,
    old: &RolloutStatus,
) -> (Revision, CanaryStatus) {
    let (step, stable) = (release.step.max(1), release.stable.as_ref());
    let (revision, pod_hash) = match stable.filter(|_| release.ending == Some(Ending::RolledBack)) {
        Some(restored) => (&restored.revision, Some(&restored.pod_hash)),
        None => (&release.revision, release.pod_hash.as_ref()),
    };
    let status = CanaryStatus {
        canary_revision: shown(plan, revision, pod_hash),
        steps: StepStatus {
            stable_revision: stable.map(|s| s.pod_hash.clone()).unwrap_or_default(),
            pod_template_hash: release.pod_hash.clone().unwrap_or_default(),
            current_step_index: number(step),
            next_step_index: plan.step(step + 1).map_or(-1, |_| number(step + 1)),
            current_step_state: step_state(&state.progress.stage, release, old).to_owned(),
            finalising_step: finalising_step(plan, &state.progress.stage, release).to_owned(),
            last_update_time: Some(time(release.ended_at.unwrap_or(release.changed_at))),
            ..StepStatus::default()
        },
        ..CanaryStatus::default()
    };
    (revision.clone(), status)
}

/// Never `StepReady`: that value means that a user has approved.
fn step_state<'a>(stage: &Stage, release: &Release, old: &'a RolloutStatus) -> &'a str {
    let same_release = old.tranche.as_ref().and_then(|t| t.release) == Some(release.number);
    match (release.ending, stage) {
        (Some(Ending::Promoted), _) => "Completed",
        // Its step must not pass for the same step of the release that follows.
        (Some(Ending::Superseded), _) => "BeforeStepUpgrade",
        (Some(_), _) if same_release && old.current_step_state != "StepReady" => {
            &old.current_step_state
        }
        (None, _) if matches!(stage.list(), Some(TaskList::BeforeTraffic(_))) => {
            "StepTrafficRouting"
        }
        (None, _) if stage.list() == Some(TaskList::BeforePromotion) => "StepMetricsAnalysis",
        (None, Stage::Upgrading) => "StepUpgrade",
        (None, Stage::Routing) => "StepTrafficRouting",
        (None, Stage::Routed | Stage::Checking | Stage::Checked) => "StepMetricsAnalysis",
        (None, Stage::Paused { .. } | Stage::Passed) => "StepPaused",
        _ => "BeforeStepUpgrade",
    }
}

fn finalising_step(plan: &Plan, stage: &Stage, release: &Release) -> &'static str {
    let Stage::Working {
        list: list @ TaskList::Ending(_),
        index,
        ..
    } = stage
    else {
        return release.ended_at.map_or("", |_| "END");
    };
    // A drain or a gate shows as the task before it.
    let so_far = plan.tasks(*list).iter().take(index.saturating_add(1));
    let name = so_far.rev().find_map(|task| match task {
        Task::UnpinStableService => Some("RestoreStableService"),
        Task::ReturnTraffic | Task::RestoreRoutes | Task::LeaveSharedRoutes => {
            Some("FinalisingStepRouteTrafficToStable")
        }
        Task::FillUp | Task::ShiftTraffic(_) => Some("FinalisingStepRouteTrafficToNew"),
        Task::RemoveCanaryService => Some("RemoveCanaryService"),
        Task::Promote | Task::Retreat | Task::Revert => Some("ResumeWorkload"),
        Task::CleanUp | Task::Finalize => Some("ReleaseWorkloadControl"),
        _ => None,
    });
    name.unwrap_or_default()
}
