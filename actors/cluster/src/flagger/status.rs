//! From a [`State`] to a `Canary`'s status.

use serde::Deserialize;
use serde_json::{Value, json};
use tranche_domain::{
    CheckRole, Ending, Fate, Mode, ProblemKind, Promotion, Release, Standing, State, TaskList,
    Weight,
};

use super::{Canary, Cookies};
use crate::Object;
use crate::json::{self, items};
use crate::kruise::status_api::Condition;
use crate::status::{self, Facts, dated, time, tranche_status};

pub(crate) fn project(canary: &Canary, state: &State, facts: &Facts) -> Value {
    let (old, release) = (&canary.0["status"], state.progress.release.as_ref());
    let is_put_back =
        (state.running()).is_some_and(|release| release.ending == Some(Ending::RolledBack));
    // Going back after a failure runs nothing.
    let phase = if is_put_back && old["phase"] == "Failed" {
        "Failed"
    } else {
        phase(state)
    };
    let message = status::message(state, facts);
    let seen = facts.sighting.filter(|_| state.progress.set_up);
    let stable = seen.and_then(|seen| Some(json!(seen.workload.stable.as_ref()?.revision)));
    // Flagger's users compare the two to tell whether a release has finished.
    let promoted = match state.running().and_then(|release| release.stable.as_ref()) {
        Some(before) => json!(before.revision),
        None => stable.unwrap_or_else(|| old["lastPromotedSpec"].clone()),
    };
    let applied = release.filter(|_| state.has_claim());
    let failed = release.filter(|_| !matches!(phase, "Failed" | "Initialized"));
    let cookies = Cookies::of(canary, release, state.progress.weight);
    let mut status = json!({
        "phase": phase,
        "conditions": conditions(state, facts, phase, &message, old),
        "failedChecks": failed.map_or(0, |release| release.tally.counts.failed),
        "canaryWeight": state.progress.weight,
        "iterations": iterations(state, phase),
        "lastAppliedSpec": applied.map_or(promoted.clone(), |release| json!(release.revision)),
        "lastPromotedSpec": promoted,
        "trackedConfigs": match seen {
            Some(seen) => json!(seen.configs),
            None => old["trackedConfigs"].clone(),
        },
        "sessionAffinityCookie": cookies.canary,
        "primarySessionAffinityCookie": cookies.primary,
        "previousSessionAffinityCookie": cookies.previous,
        "lastTransitionTime": old["lastTransitionTime"],
        // Until there is a plan to adopt it with, another log's checkpoint must not be lost.
        "tranche": match state.plan {
            Some(_) => ours(state, facts),
            None => old["tranche"].clone(),
        },
    });
    if facts.sighting.is_some_and(|seen| seen.is_in_doubt) {
        let kept = last_seen(old, &status["tranche"]["workload"], state);
        json::set(&mut status, &["tranche", "workload"], kept);
    }
    json::set(&mut status, &["tranche", "message"], message);
    json::set(
        &mut status,
        &["tranche", "observedGeneration"],
        canary.0.generation(),
    );
    // The one that was built, while a changed default is refused.
    let is_refused =
        (state.problem.iter()).any(|problem| problem.reason == ProblemKind::InvalidPlan);
    let built = old["tranche"]["router"].as_str().filter(|_| is_refused);
    json::set(
        &mut status,
        &["tranche", "router"],
        built.unwrap_or(canary.provider_name(facts.settings)),
    );
    if json::merge_patch(old, &status).is_some() {
        status["lastTransitionTime"] = json!(time(facts.now));
    }
    status
}

/// While a config cannot be read, the target's revision is unknown. Status goes on describing the
/// one that it did, whose release may still end.
fn last_seen(old: &Value, presumed: &Value, state: &State) -> Value {
    let mut kept = old["tranche"]["workload"].clone();
    if kept.is_object() && kept["revision"] == presumed["revision"] {
        let is_outdated = state.problem.is_some() && !state.has_claim();
        kept["fate"] = match is_outdated {
            true => json!(Fate::Pending),
            false => presumed["fate"].clone(),
        };
    }
    kept
}

pub(crate) fn failure_status(canary: &Object, message: &str) -> Value {
    let mut status = canary["status"].clone();
    json::set(&mut status, &["tranche", "message"], message);
    json::set(
        &mut status,
        &["tranche", "standing"],
        json!(Standing::Blocked),
    );
    status
}

pub fn phase(state: &State) -> &'static str {
    let release = match &state.progress.release {
        _ if state.has_let_go() => return "Terminated",
        _ if state.mode == Mode::Deleted => return "Terminating",
        _ if !state.progress.set_up => return "Initializing",
        None => return "Initialized",
        Some(release) => release,
    };
    let refusing = state.gate().filter(|_| release.tally.refusal.is_some());
    let has_returned =
        release.promotion == Promotion::Done && state.progress.weight == Weight::NONE;
    match (release.ending, release.ended_at.is_some()) {
        (None, _) => match refusing.map(|gate| gate.role) {
            Some(CheckRole::ConfirmRollout) => "Waiting",
            Some(CheckRole::ConfirmPromotion) => "WaitingPromotion",
            _ => "Progressing",
        },
        (Some(Ending::Promoted), true) => "Succeeded",
        (Some(Ending::Promoted), false) if has_returned => "Finalising",
        (Some(Ending::Promoted | Ending::PromotionFailed), false) => "Promoting",
        (Some(ending), true) if ending.rejects_revision() => "Failed",
        (Some(Ending::Superseded), _) | (Some(_), false) => "Progressing",
        // What serves is what its user asks for, and no release has made it so.
        (Some(_), true) => "Initialized",
    }
}

/// The steps that have passed, where they have no weights.
fn iterations(state: &State, phase: &str) -> usize {
    let last = state
        .plan
        .as_ref()
        .and_then(|plan| plan.traffic_at(plan.steps.len()));
    let counts = last.is_some_and(|last| last.weight == Weight::NONE) && phase != "Finalising";
    let passed = |release: &Release| {
        let is_through = release.ending == Some(Ending::Promoted)
            || state.progress.stage.list() == Some(TaskList::BeforePromotion);
        release.step.saturating_sub((!is_through).into())
    };
    state.running().filter(|_| counts).map_or(0, passed)
}

fn conditions(
    state: &State,
    facts: &Facts,
    phase: &str,
    message: &str,
    old: &Value,
) -> Vec<Condition> {
    let before = |kind: &str| {
        let found = items(&old["conditions"])
            .iter()
            .find(|found| found["type"] == kind);
        Condition::deserialize(found?).ok()
    };
    let promoted = match phase {
        "Initialized" | "Succeeded" => Some(true),
        "Failed" => Some(false),
        _ => None,
    };
    let promoted = (promoted, phase.to_owned(), message.to_owned());
    let overruled = facts.sighting.and_then(|seen| seen.overruled_size.clone());
    let overruled = overruled.map(|message| (true, "TargetStaysAtZero".into(), message));
    let others = status::troubles(state, facts)
        .into_iter()
        .chain([("ReplicasOverruled", overruled)]);
    let others = others.filter_map(|(kind, verdict)| {
        Some(dated(kind, verdict?, before(kind).as_ref(), facts.now))
    });
    [dated(
        "Promoted",
        promoted,
        before("Promoted").as_ref(),
        facts.now,
    )]
    .into_iter()
    .chain(others)
    .collect()
}

fn ours(state: &State, facts: &Facts) -> Value {
    let mut ours = json!(tranche_status(state, facts));
    if let Some(release) = &state.progress.release {
        ours["step"] = json!(release.step);
    }
    let in_steps = state.in_steps().is_some();
    if let Some(seen) = facts.sighting.filter(|_| in_steps) {
        (ours["newPods"], ours["readyNewPods"]) =
            (json!(seen.new_pods), json!(seen.ready_new_pods));
    }
    ours
}
