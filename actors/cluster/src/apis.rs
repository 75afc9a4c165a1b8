//! The two APIs that ask for releases, behind one set of questions.

use serde_json::{Value, json};
use tranche_domain::{Mode, Plan, Policy, Problem, Stage, State};

use crate::flagger::Canary;
use crate::status::Facts;
use crate::{Kind, Object, View, departure, flagger, kruise, names, peers, policy, workloads};

pub const KINDS: [Kind; 2] = [Kind::Rollout, Kind::Canary];

pub fn finalizer(kind: Kind) -> &'static str {
    match kind {
        Kind::Canary => names::CANARY_RESOURCE_FINALIZER,
        _ => names::ROLLOUT_FINALIZER,
    }
}

/// How its spec names its workload.
pub fn reference(kind: Kind, object: &Object) -> &serde_json::Value {
    match kind {
        Kind::Canary => &object["spec"]["targetRef"],
        _ => &object["spec"]["workloadRef"],
    }
}

/// The workload that its spec names, valid or not.
pub fn workload_of(view: &View, kind: Kind, object: &Object) -> Option<(Kind, Object)> {
    let reference = reference(kind, object);
    let (kind, name) = (
        workloads::shape_named_by(reference)?.kind(),
        reference["name"].as_str()?,
    );
    Some((kind, view.get(kind, object.namespace(), name)?))
}

pub fn mode(kind: Kind, object: &Object) -> Mode {
    match kind {
        Kind::Canary => Canary(object.clone()).mode(),
        _ => kruise::mode(object),
    }
}

/// The plan as written, or what is wrong with it; and what is wrong with its policy.
pub fn plan(
    kind: Kind,
    object: &Object,
    view: &View,
    defaults: &Policy,
    state: &State,
) -> (Result<Plan, String>, Option<Problem>) {
    let defaults = match kind {
        Kind::Canary => &flagger::default_policy(),
        _ => defaults,
    };
    let resolved = policy::resolve(view, object, defaults);
    let policy = resolved.clone().unwrap_or_else(|_| policy::in_doubt());
    let plan = match kind {
        Kind::Canary => canarys_plan(&Canary(object.clone()), view, policy, state),
        _ => rollouts_plan(object, state).map(|plan| Plan { policy, ..plan }),
    };
    (
        plan.map(|plan| departure::adapt(plan, object)),
        resolved.err(),
    )
}

fn canarys_plan(
    canary: &Canary,
    view: &View,
    policy: Policy,
    state: &State,
) -> Result<Plan, String> {
    let plan = flagger::plan(canary, view, policy)?;
    let has_built = state.progress.set_up || state.progress.stage != Stage::Idle;
    if let Some(old) = state.plan.as_ref().filter(|_| has_built) {
        flagger::follows(old, &plan)?;
    }
    Ok(plan)
}

fn rollouts_plan(rollout: &Object, state: &State) -> Result<Plan, String> {
    let plan = kruise::plan(rollout)?;
    match state.plan.as_deref().filter(|_| state.has_claim()) {
        Some(running) if running.workload != plan.workload => Err(format!(
            "spec.workloadRef: cannot change while {} {} is held",
            running.workload.kind, running.workload.name
        )),
        Some(running) if running.style != plan.style => Err(format!(
            "spec.strategy: the style cannot change from {:?} while the workload is held",
            running.style
        )),
        _ => Ok(plan),
    }
}

pub fn status(kind: Kind, object: &Object, state: &State, facts: &Facts) -> Value {
    match kind {
        Kind::Canary => flagger::project(&Canary(object.clone()), state, facts),
        _ => json!(kruise::project(object, state, facts)),
    }
}

/// The status of one that is not being run. It keeps what was last published.
pub fn failure_status(kind: Kind, object: &Object, message: &str) -> Value {
    match kind {
        Kind::Canary => flagger::failure_status(object, message),
        // As it is, so that it is still known for the same.
        _ if peers::has_peers_status(kind, object) => {
            let mut status = object["status"].clone();
            crate::json::set(&mut status, &["message"], message);
            status
        }
        _ => json!(kruise::failure_status(object, message)),
    }
}
