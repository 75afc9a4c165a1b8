//! Keeps a Canary's target at zero between releases, and on its revision during one.

use serde_json::Value;
use tranche_cluster::flagger::target::{self, MARKS, REPLICAS, WOKEN_BY};
use tranche_cluster::{Kind, Object, View, json, names, workloads};

use crate::{Admitted, Request};

/// None unless it is a Canary's target.
pub(crate) fn admit(request: &Request, view: &View) -> Option<Admitted> {
    let (old, shape) = (
        request.old.as_ref()?,
        workloads::shape_named_by(&request.new)?,
    );
    let (kind, canary) = workloads::manager_of(view, shape.kind(), &request.namespace, old.name())?;
    (kind == Kind::Canary).then_some(())?;
    let (mut admitted, mut warnings) = (Value::clone(&request.new), Vec::new());
    // The old object decides: `kubectl replace` drops our marks, and `rollout undo` revives old ones.
    for mark in MARKS
        .iter()
        .chain(&[["metadata", "labels", names::WORKLOAD_TYPE_LABEL]])
    {
        json::copy(old, &mut admitted, mark);
    }
    let [before, after] = [old, &request.new].map(|found| shape.revision(&target::template(found)));
    request.stamp(&mut admitted, before != after);
    if target::is_held(old) {
        shape.keep(old, &mut admitted);
    } else if target::is_running(old) && before != after {
        target::hold(shape, &mut admitted);
    }
    if target::is_taken_over(old) && !target::is_running(old) {
        let asked = json::count(&request.new["spec"]["replicas"]);
        // Not in a dry run, where a GitOps tool would take it for drift.
        let wakes = asked > json::count(&old["spec"]["replicas"]) && !request.dry_run;
        if wakes && asked == 1 && !is_size_written(&request.new) {
            json::remove(&mut admitted, &WOKEN_BY);
            warnings.push(format!(
                "Canary {} takes a spec.replicas of 1 for the default, and keeps the primary's size; use kubectl scale to change that",
                canary.name()
            ));
        } else if wakes {
            json::set(&mut admitted, &REPLICAS, asked.to_string());
            json::set(
                &mut admitted,
                &WOKEN_BY,
                request
                    .field_manager
                    .as_deref()
                    .unwrap_or(request.username()),
            );
            warnings.push(format!(
                "Canary {} keeps spec.replicas at 0 between releases",
                canary.name()
            ));
        } else if before != after && !request.dry_run {
            json::remove(&mut admitted, &WOKEN_BY);
        }
        target::park(shape, &mut admitted);
    }
    Some(Admitted {
        changed: Some(admitted),
        warnings,
    })
}

/// Taking `replicas` out of a manifest resets it to 1, which must not shrink the primary.
fn is_size_written(workload: &Object) -> bool {
    let metadata = &workload["metadata"];
    let applied = json::embedded(&metadata["annotations"][names::LAST_APPLIED]);
    let has_applied_it = |entry: &Value| {
        entry["operation"] == "Apply" && entry["fieldsV1"]["f:spec"]["f:replicas"].is_object()
    };
    applied["spec"]["replicas"] == 1
        || json::items(&metadata["managedFields"])
            .iter()
            .any(has_applied_it)
}
