//! Edits to a `Rollout`, and to its `BatchRelease`.

use serde_json::Value;
use tranche_cluster::{Kind, Owner, View, deployment, kruise, names};

use super::{Admitted, Refusal, Request, Verdict};

pub(super) fn stamp(request: &Request) -> Admitted {
    let mut admitted = Value::clone(&request.new);
    request.stamp(&mut admitted, changes_the_spec(request));
    admitted.into()
}

pub(super) fn validate(request: &Request, view: &View) -> Verdict {
    let new = &request.new;
    let plan = kruise::plan(new);
    // An invalid Rollout that is already stored must still be able to lose its finalizer.
    let old_plan = request.old.as_ref().map(kruise::plan);
    if !changes_the_spec(request) && old_plan.as_ref() == Some(&plan) {
        return Ok(Admitted::default());
    }
    let workload = plan.map_err(Refusal::Invalid)?.workload;
    let first = deployment::rollout_of(view, &request.namespace, &workload.name);
    if let Some(other) = first.filter(|first| first.name() != new.name()) {
        return Err(Refusal::Invalid(format!(
            "spec.workloadRef: Deployment {} already belongs to Rollout {}",
            workload.name,
            other.name()
        )));
    }
    if let Some(old) = &request.old
        && old["spec"]["workloadRef"] != new["spec"]["workloadRef"]
        && let Some(phase @ ("Progressing" | "Disabling" | "Terminating")) =
            old["status"]["phase"].as_str()
    {
        let message = format!("spec.workloadRef: cannot change while the Rollout is {phase}");
        return Err(Refusal::Invalid(message));
    }
    Ok(Admitted {
        changed: None,
        warnings: kruise::spec(new)
            .iter()
            .flat_map(kruise::warnings)
            .collect(),
    })
}

pub(super) fn guard_batch_release(request: &Request, view: &View) -> Verdict {
    let refusal = match &request.old {
        // Kubernetes would collect the canary with it, while that has traffic.
        Some(old) if request.new.is_null() => {
            let rollout = view.get(Kind::Rollout, &request.namespace, old.name());
            let in_use = old.has_finalizer(names::BATCH_RELEASE_FINALIZER)
                && rollout.is_some_and(|found| Owner::of(Kind::Rollout, &found).created(old));
            in_use.then_some("a BatchRelease goes when its release ends; abort that instead")
        }
        _ => changes_the_spec(request)
            .then_some("a BatchRelease only shows a release; create or edit a Rollout instead"),
    };
    refusal.map_or(Ok(Admitted::default()), |why| {
        Err(Refusal::Invalid(why.into()))
    })
}

fn changes_the_spec(request: &Request) -> bool {
    (request.old.as_ref()).is_none_or(|old| old["spec"] != request.new["spec"])
}
