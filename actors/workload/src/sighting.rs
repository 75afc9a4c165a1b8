//! What the machine and status are told of a workload.

use std::collections::BTreeMap;

use serde_json::Value;
use tranche_cluster::role::Scene;
use tranche_cluster::workloads::{self, Subject, deployment};
use tranche_cluster::{Kind, Sighting, json, names, pod};
use tranche_domain::{Promotion, Release, Stable, Style, Workload};

use crate::{claim, origin, stable};

/// What the object alone tells. It has no new pods, and nothing is bypassed.
pub(crate) fn plain(scene: &Scene, subject: &Subject, stable: Option<Stable>) -> Sighting {
    let object = &subject.object;
    let [all, _, available] = subject.shape.counts(object);
    let text = |found: Option<&str>| found.filter(|text| !text.is_empty()).map(str::to_owned);
    let replaced = (stable.as_ref())
        .filter(|stable| stable.revision != subject.revision && is_between_releases(scene))
        .and_then(|stable| subject.past(&stable.pod_hash));
    let changes = replaced.map(|old| {
        let templates = [&old.template, &object["spec"]["template"]];
        origin::changes(templates, [&BTreeMap::new(); 2])
    });
    let stable_is_unseen = stable.is_none() && available > 0;
    let delays_a_release =
        stable_is_unseen && workloads::is_held(object) && is_between_releases(scene);
    Sighting {
        workload: Workload {
            revision: subject.revision.clone(),
            held: (workloads::is_held(object) || claim::has_lapsed_hold(scene, subject))
                && claim::rival(scene, subject).is_none(),
            bypassed: false,
            stable_is_unseen,
            stable,
            available: available > 0,
            new_pods_serve: true,
            replicas: subject.replicas(),
            stable_pods: 0,
            images: workloads::images(object),
            changes: changes.unwrap_or_default(),
            annotations: origin::annotations(object, scene.view.settings()),
            rollout_id: text(object.label(names::ROLLOUT_ID)),
            changed_by: text(object.annotation(names::CHANGED_BY)),
            overruled: (object.annotation(names::OVERRULED))
                .and_then(|text| serde_json::from_str(text).ok()),
        },
        uid: object.uid().to_owned(),
        generation: object.generation(),
        is_in_doubt: false,
        pod_hash: None,
        caution: delays_a_release
            .then(|| format!("no release starts until the pods that {subject} reports are seen")),
        new_pods: 0,
        ready_new_pods: 0,
        stable_pods: all,
        ready_stable_pods: available,
        configs: None,
        overruled_size: None,
    }
}

pub(crate) fn is_between_releases(scene: &Scene) -> bool {
    (scene.release).is_none_or(|release| release.ended_at.is_some())
}

/// For a workload that runs the new pods itself.
pub(crate) fn by_pods(scene: &Scene, subject: &Subject) -> Sighting {
    let claim =
        (scene.release).filter(|it| it.has_claim() && it.promotion == Promotion::NotStarted);
    let claimed = claim.and_then(|release| release.stable.as_ref());
    let stable = subject.stable(claimed).map(|found| {
        let passed = stable::in_place_of(scene, subject, &found).filter(|_| claimed.is_none());
        passed.unwrap_or(found)
    });
    let (pods, hash) = (subject.pods(), subject.template_hash());
    let on = |hash: Option<&String>| -> Vec<_> {
        let is_on = |pod: &&_| hash.is_some() && subject.hash_of(pod) == hash.map(String::as_str);
        pods.iter().filter(is_on).collect()
    };
    let (new_pods, stable_pods) = (on(hash.as_ref()), on(stable.as_ref().map(|s| &s.pod_hash)));
    let mut seen = plain(scene, subject, stable);
    seen.workload.available = pod::count_ready(&pods) > 0;
    (seen.stable_pods, seen.ready_stable_pods) =
        (json::length(&stable_pods), pod::count_ready(stable_pods));
    seen.workload.new_pods_serve = pod::count_ready(&pods) > seen.ready_stable_pods;
    seen.workload.stable_pods = seen.stable_pods;
    seen.workload.bypassed =
        !pods.is_empty() && claim.is_some_and(|release| is_bypassed(scene, subject, release));
    (seen.new_pods, seen.ready_new_pods) = (json::length(&new_pods), pod::count_ready(new_pods));
    seen.pod_hash = hash;
    seen
}

/// At zero replicas, a controller takes the held template for its current one.
fn is_bypassed(scene: &Scene, subject: &Subject, release: &Release) -> bool {
    if release.revision != subject.revision || release.is_stable(&subject.revision) {
        return false;
    }
    let is_partition = scene.plan.style == Style::Partition;
    match subject.kind() {
        // Its ReplicaSets are ours to move back.
        Kind::Deployment => !is_partition && runs_only_its_template(scene, subject),
        _ => {
            let is_current = subject.fallback_hash().map(str::to_owned) == subject.template_hash();
            let keeps_old_pods =
                !is_partition || (!release.took_all && subject.reach(release).old_pods() > 0);
            let stable = release.stable.as_ref();
            let has_old_pods =
                stable.is_some_and(|stable| !subject.pods_by(&stable.pod_hash).0.is_empty());
            is_current && subject.fallback_hash().is_some() && keeps_old_pods && !has_old_pods
        }
    }
}

/// Scaled up from zero, even a paused Deployment fills a ReplicaSet that has its template.
pub(crate) fn runs_only_its_template(scene: &Scene, subject: &Subject) -> bool {
    let mut active = deployment::replica_sets(scene.view, &subject.object);
    active.retain(|set| deployment::replicas(set) > 0);
    reports_only_new_pods(&subject.object)
        && !active.is_empty()
        && (active.iter()).all(|set| deployment::revision_of(set) == subject.revision)
}

/// A Deployment's own word. Its ReplicaSets cannot tell: going to zero, the old one may be seen
/// empty before the new one is, and before the Deployment is seen to be scaled.
fn reports_only_new_pods(deployment: &Value) -> bool {
    let status = &deployment["status"];
    json::count(&deployment["spec"]["replicas"]) > 0
        && json::count(&status["updatedReplicas"]) > 0
        && status["updatedReplicas"] == status["replicas"]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deployment_that_is_seen_with_old_pods_or_with_none_has_bypassed_no_hold() {
        for (size, status, is_bypass) in [
            (7, json!({"replicas": 14, "updatedReplicas": 7}), false),
            (0, json!({"replicas": 7, "updatedReplicas": 7}), false),
            (3, json!({}), false),
            (3, json!({"replicas": 1, "updatedReplicas": 1}), true),
        ] {
            let deployment = json!({"spec": {"replicas": size}, "status": status});
            assert_eq!(
                reports_only_new_pods(&deployment),
                is_bypass,
                "{deployment}"
            );
        }
    }
}
