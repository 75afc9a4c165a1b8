//! A Canary's status as Flagger has left it.

use jiff::Timestamp;
use serde_json::{Value, json};
use tranche_cluster::flagger::{checksum, whole};
use tranche_cluster::json::{entries, items, text};
use tranche_cluster::role::Scene;
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Kind, Object, Sighting, names};
use tranche_domain::{Inherited, Plan, Reached, Stable, Weight};

use super::time;

/// With whether it is set up.
pub(super) fn read(
    scene: &Scene,
    canary: &Object,
    target: &Subject,
    seen: &Sighting,
    now: Timestamp,
) -> (bool, Option<Inherited>) {
    let (status, workload) = (&canary["status"], &seen.workload);
    let Some(serving) = workload.stable.clone() else {
        return (false, None);
    };
    let number = |field: &str| whole(&status[field]).unwrap_or_default();
    let since = time(&status["lastTransitionTime"]).unwrap_or(now);
    let weight = Weight::try_from(number("canaryWeight")).unwrap_or(Weight::ALL);
    let has_its_configs = has_tracked_configs(scene, status, seen);
    let is_as_analysed = has_its_configs && !has_changed_since(target, since);
    let was_rejected = canary.annotation(names::UNRELEASED) == Some(&workload.revision.0);
    let failed_checks = number("failedChecks");
    let has_failed =
        (scene.plan.policy.analysis.iter()).any(|it| failed_checks >= it.failures.max(1));
    let phase = status["phase"].as_str().unwrap_or_default();
    let reached = match phase {
        "Promoting" => Reached::Replacement,
        "Finalising" => Reached::CleanUp,
        "Failed" if weight == Weight::ALL => Reached::FailedPromotion,
        "Failed" if workload.held && has_its_configs => Reached::Failure,

        "Initializing" | "Initialized" if workload.held && was_rejected => Reached::Failure,
        "Waiting" if workload.held => Reached::Opening,
        // It has updated the primary and not said so, or the stable template is back.
        "Progressing" | "WaitingPromotion" if !workload.held => Reached::Replacement,
        "Progressing" | "WaitingPromotion" if !is_as_analysed => Reached::Opening,
        // It acts on that only at its next tick.
        "Progressing" | "WaitingPromotion" if has_failed => Reached::Failing,
        "WaitingPromotion" => Reached::Gates,
        "Progressing" => in_its_steps(scene.plan, weight, number("iterations")),
        _ => return (phase != "Initializing", None),
    };
    let is_in_the_primary = matches!(
        reached,
        Reached::Replacement | Reached::CleanUp | Reached::FailedPromotion
    );
    let (revision, stable) = match is_in_the_primary {
        true => (
            serving.revision,
            Stable::unrecorded(text(&status["lastPromotedSpec"]).unwrap_or_default()),
        ),
        false => (workload.revision.clone(), serving),
    };
    let release = Inherited {
        revision,
        stable: Some(stable),
        pod_hash: target.template_hash(),
        reached,
        weight: match (reached, scene.plan.traffic_at(scene.plan.steps.len())) {
            // Its status says 0 there.
            (Reached::Gates, Some(last)) => last.weight,
            _ => weight,
        },
        new_pods: seen.new_pods,
        ready_new_pods: seen.ready_new_pods,
        failed_checks,
        kept: None,
        since,
    };
    (true, Some(release))
}

fn in_its_steps(plan: &Plan, weight: Weight, iterations: u32) -> Reached {
    let (last, iterations) = (plan.steps.len(), usize::try_from(iterations).unwrap_or(0));
    let weight_at = |step| plan.traffic_at(step).map(|traffic| traffic.weight);
    match iterations {
        0 if weight == Weight::NONE => Reached::Pods(1),
        0 => ((1..=last).rfind(|step| weight_at(*step) <= Some(weight)))
            .map_or(Reached::Pods(1), Reached::Traffic),
        // The gate has opened, and the new pods have all the traffic.
        _ if iterations > last && !plan.skips_analysis => Reached::Promotion,
        _ => Reached::Traffic(iterations.min(last)),
    }
}

/// Whether Kubernetes first saw its template, or went back to it, after Flagger last reported.
fn has_changed_since(target: &Subject, since: Timestamp) -> bool {
    let Some(past) = target.past_of(&target.revision) else {
        return true;
    };
    let conditions = items(&target.object["status"]["conditions"]).iter();
    let rolled = conditions.filter(|it| it["type"] == "Progressing");
    let rolled = rolled.filter_map(|it| time(&it["lastUpdateTime"]));
    let created = time(&past.keeper["metadata"]["creationTimestamp"]);
    rolled.chain(created).any(|at| at > since)
}

/// Flagger's checksums leave `binaryData` out.
fn has_tracked_configs(scene: &Scene, status: &Value, seen: &Sighting) -> bool {
    let as_flagger = |(key, sum): (&String, &String)| {
        let name = key.strip_prefix("configmap/");
        let found = name.and_then(|name| scene.get(Kind::PodsConfigMap, name));
        found.map_or(sum.clone(), |found| {
            checksum(&json!({"data": found["data"]}))
        })
    };
    let (theirs, ours) = (&status["trackedConfigs"], seen.configs.iter().flatten());
    let is_tracked =
        |one: (&String, &String)| theirs[one.0] == *one.1 || theirs[one.0] == as_flagger(one);
    entries(theirs).count() == ours.clone().count() && ours.clone().all(is_tracked)
}
