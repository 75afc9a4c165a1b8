//! Edits to a `Rollout`, and to its `BatchRelease`.

use serde_json::Value;
use tranche_cluster::json::{count, items, length};
use tranche_cluster::kruise::alpha::Version;
use tranche_cluster::role::Scene;
use tranche_cluster::{Kind, Object, Owner, View, flagger, kruise, names, workloads};
use tranche_domain::{Plan, ProblemKind, Weight};
use tranche_routing::Obstacle;

use crate::{Admitted, Refusal, Request, Verdict};

pub(crate) fn validate(request: &Request, view: &View, partition_limit: Weight) -> Verdict {
    let new = &request.new;
    let plan = kruise::plan(new);
    // An invalid Rollout that is already stored must still be able to lose its finalizer.
    let old_plan = request.old.as_ref().map(kruise::plan);
    if !request.changes_the_spec() && old_plan.as_ref() == Some(&plan) {
        return Ok(Admitted::default());
    }
    let plan = plan.map_err(Refusal::Invalid)?;
    let limits = kruise::Limits {
        partition: partition_limit,
        allows_no_traffic: request.version == Version::Alpha.name(),
    };
    limits.check(new).map_err(Refusal::Invalid)?;
    let workload = &plan.workload;
    let first = workloads::shape_of(workload).and_then(|shape| {
        workloads::manager_of(view, shape.kind(), &request.namespace, &workload.name)
    });
    let is_a_rival = |(kind, other): &(Kind, Object)| match kind {
        Kind::Canary => flagger::has_built(view, other),
        _ => other.name() != new.name(),
    };
    if let Some((kind, other)) = first.filter(is_a_rival) {
        return Err(Refusal::Invalid(format!(
            "spec.workloadRef: {} {} already belongs to {kind} {}",
            workload.kind,
            workload.name,
            other.name()
        )));
    }
    if let Some(old) = &request.old {
        check_mid_release(request, old, old_plan.and_then(Result::ok), &plan)
            .map_err(Refusal::Invalid)?;
    }
    let mut warnings = kruise::warnings(new);
    warnings.extend(unusable_routes(new, &plan, view));
    Ok(Admitted {
        changed: None,
        warnings,
    })
}

/// No reason to refuse it, because the same apply may go on to change a route or a script.
fn unusable_routes(rollout: &Object, plan: &Plan, view: &View) -> Option<String> {
    let owner = Owner::of(Kind::Rollout, rollout);
    match tranche_routing::initialize(&Scene::new(&owner, plan, None, view)) {
        Err(Obstacle::Problem(problem)) if problem.reason == ProblemKind::RouteUnusable => {
            Some(format!("no release can run for now: {}", problem.message))
        }
        _ => None,
    }
}

fn check_mid_release(
    request: &Request,
    old: &Object,
    before: Option<Plan>,
    plan: &Plan,
) -> Result<(), String> {
    let status = &old["status"];
    let Some(phase) = releasing_phase(old) else {
        return Ok(());
    };
    if old["spec"]["workloadRef"] != request.new["spec"]["workloadRef"] {
        return Err(format!(
            "spec.workloadRef: cannot change while the Rollout is {phase}"
        ));
    }
    if before.is_some_and(|before| before.style != plan.style) {
        return Err(format!(
            "spec.strategy: the style cannot change while the Rollout is {phase}"
        ));
    }
    let mut conditions = items(&status["conditions"]).iter();
    let is_stepping =
        conditions.any(|found| found["reason"] == "InRolling" || found["reason"] == "Paused");
    let step = count(&status["currentStepIndex"]);
    if is_stepping && step > length(&plan.steps) && request.version != Version::Alpha.name() {
        return Err(format!(
            "spec.strategy: step {step} is running, and cannot be removed"
        ));
    }
    Ok(())
}

pub fn guard_batch_release(request: &Request, view: &View) -> Verdict {
    let refusal = match &request.old {
        // Kubernetes would collect the canary with it, while that has traffic.
        Some(old) if request.new.is_null() => {
            let rollout = view.get(Kind::Rollout, &request.namespace, old.name());
            let in_use = old.has_finalizer(names::BATCH_RELEASE_FINALIZER)
                && rollout.is_some_and(|found| Owner::of(Kind::Rollout, &found).created(old));
            in_use.then_some("a BatchRelease goes when its release ends; abort that instead")
        }
        _ => request
            .changes_the_spec()
            .then_some("a BatchRelease only shows a release; create or edit a Rollout instead"),
    };
    refusal.map_or(Ok(Admitted::default()), |why| {
        Err(Refusal::Invalid(why.into()))
    })
}

pub(crate) fn releasing_phase(rollout: &Value) -> Option<&str> {
    let phase = rollout["status"]["phase"].as_str();
    phase.filter(|phase| matches!(*phase, "Progressing" | "Disabling" | "Terminating"))
}
