//! Objects for the unit tests.

use serde_json::{Value, json};
use tranche_cluster::{Object, json};
use tranche_domain::Release;

pub(crate) fn named(name: &str, mut object: Value) -> Object {
    for (field, value) in [("namespace", "shop"), ("name", name), ("uid", name)] {
        json::set(&mut object, &["metadata", field], value);
    }
    object.into()
}

pub(crate) fn rollout() -> Object {
    let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let routing = json!({"service": "web", "gateway": {"httpRouteName": "web"}});
    let canary = json!({"steps": [{"replicas": 1}], "trafficRoutings": [routing]});
    let spec = json!({"workloadRef": workload, "strategy": {"canary": canary}});
    named("web", json!({ "spec": spec }))
}

pub(crate) fn release(ending: &str, promotion: &str) -> Release {
    let at = "2026-01-01T00:00:00Z";
    serde_json::from_value(json!({
        "number": 1, "revision": "v2", "podHash": "new", "step": 1, "requiredPods": 1,
        "promotion": promotion, "ending": ending, "startedAt": at, "changedAt": at,
    }))
    .unwrap()
}
