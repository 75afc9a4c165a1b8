//! Keeps a new template from rolling out by itself.

use serde_json::Value;
use tranche_cluster::deployment::{self, is_held, replicas, revision};
use tranche_cluster::json::{self, count};
use tranche_cluster::{Object, View, kruise, names};

use super::{Admitted, Request};

const IN_PROGRESS: [&str; 3] = ["metadata", "annotations", names::IN_PROGRESS];

pub(super) fn hold(request: &Request, view: &View) -> Admitted {
    let new = &request.new;
    let rollout = deployment::rollout_of(view, &request.namespace, new.name());
    let (Some(old), Some(rollout)) = (&request.old, rollout) else {
        return Admitted::default();
    };
    let managed = !kruise::mode(&rollout).lets_go();
    // The old object decides: `kubectl replace` drops our annotation without meaning to.
    let was_held = is_held(old) && (managed || rollout["status"]["phase"] != "Disabled");
    let stable = deployment::stable(view, old);
    let serves = stable.is_some() || count(&old["status"]["replicas"]) > 0;
    let starts = managed && asks_for_a_release(old, new) && replicas(new) > 0 && serves;

    let mut admitted = Value::clone(new);
    let label = |key| ["metadata", "labels", key];
    if managed {
        json::set(
            &mut admitted,
            &label(names::WORKLOAD_TYPE_LABEL),
            "deployment",
        );
    }
    let held = was_held || starts;
    let changed = starts || revision(old) != revision(new);
    request.stamp(&mut admitted, held && changed);
    if !held {
        json::remove(&mut admitted, &IN_PROGRESS);
        return admitted.into();
    }
    json::set(&mut admitted, &["spec", "paused"], true);
    json::set(
        &mut admitted,
        &IN_PROGRESS,
        deployment::hold_for(rollout.name()),
    );
    let recorded = old.label(names::STABLE_REVISION_LABEL).filter(|_| was_held);
    if let Some(hash) = recorded.map(str::to_owned).or(stable.map(|s| s.pod_hash)) {
        json::set(&mut admitted, &label(names::STABLE_REVISION_LABEL), hash);
    }
    let resumes = was_held && !changed && new["spec"]["paused"] != true;
    let warning = format!("Rollout {} keeps this Deployment paused", rollout.name());
    Admitted {
        changed: Some(admitted),
        warnings: resumes.then_some(warning).into_iter().collect(),
    }
}

/// A workload that carries a rollout id is released when that changes, and only then.
fn asks_for_a_release(old: &Object, new: &Object) -> bool {
    match new
        .annotation(names::ROLLOUT_ID)
        .filter(|id| !id.is_empty())
    {
        Some(id) => old.annotation(names::ROLLOUT_ID) != Some(id),
        None => revision(old) != revision(new),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tranche_cluster::{Cache, Kind};

    use super::*;

    fn web(image: &str) -> Value {
        json!({
            "metadata": {"name": "web", "namespace": "shop", "uid": "d", "annotations": {}},
            "spec": {"replicas": 2, "template": {"metadata": {"labels": {}}, "spec": {"image": image}}},
        })
    }

    fn cluster(disabled: bool) -> Cache {
        let cache = Cache::default();
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let rollout = json!({
            "metadata": {"name": "release", "namespace": "shop"},
            "spec": {"workloadRef": target, "disabled": disabled},
        });
        cache.insert(Kind::Rollout, rollout.into());
        let mut set = web("v1");
        set["metadata"]["labels"] = json!({"pod-template-hash": "old"});
        set["metadata"]["ownerReferences"] = json!([{"uid": "d", "controller": true}]);
        cache.insert(Kind::ReplicaSet, set.into());
        cache
    }

    fn update(cache: &Cache, user: &str, old: &Value, new: &Value) -> Object {
        let admitted = hold(&Request::by(user, Some(old), new), &cache.reader().view());
        admitted.changed.unwrap_or(new.clone()).into()
    }

    #[test]
    fn a_new_template_is_held_and_its_author_stamped() {
        let held = update(&cluster(false), "ci", &web("v1"), &web("v2"));
        assert_eq!(held["spec"]["paused"], true);
        let mark = r#"{"rolloutName":"release"}"#;
        assert_eq!(held.annotation(names::IN_PROGRESS), Some(mark));
        assert_eq!(held.label(names::STABLE_REVISION_LABEL), Some("old"));
        assert_eq!(held.annotation(names::CHANGED_BY), Some("ci"));
    }

    #[test]
    fn replacing_a_held_deployment_neither_lifts_the_hold_nor_changes_its_author() {
        let cache = cluster(false);
        let held = update(&cache, "ci", &web("v1"), &web("v2"));
        let mut replacement = web("v2");
        replacement["metadata"]["annotations"][names::CHANGED_BY] = json!("somebody else");
        assert_eq!(update(&cache, "operator", &held, &replacement), held);
    }

    #[test]
    fn a_client_cannot_mark_a_deployment_as_held() {
        let mut marked = web("v1");
        marked["metadata"]["annotations"] =
            json!({names::IN_PROGRESS: "{}", names::CHANGED_BY: "x"});
        let admitted = update(&cluster(false), "ci", &web("v1"), &marked);
        assert_eq!(admitted["metadata"]["annotations"], json!({}));
    }

    #[test]
    fn what_needs_no_release_passes() {
        let (mut scaled, mut empty) = (web("v1"), web("v2"));
        scaled["spec"]["replicas"] = json!(5);
        empty["spec"]["replicas"] = json!(0);
        for (cache, new) in [
            (cluster(false), scaled),
            (cluster(false), empty),
            (cluster(true), web("v2")),
            (Cache::default(), web("v2")),
        ] {
            let admitted = update(&cache, "ci", &web("v1"), &new);
            assert!(
                !is_held(&admitted) && admitted["spec"] == new["spec"],
                "{new}"
            );
        }
    }

    #[test]
    fn with_a_rollout_id_only_a_new_id_starts_a_release() {
        let with_id = |image, id| {
            let mut web = web(image);
            web["metadata"]["annotations"][names::ROLLOUT_ID] = json!(id);
            web
        };
        let (cache, old) = (cluster(false), with_id("v1", "1"));
        assert!(!is_held(&update(&cache, "ci", &old, &with_id("v2", "1"))));
        assert!(is_held(&update(&cache, "ci", &old, &with_id("v2", "2"))));
    }
}
