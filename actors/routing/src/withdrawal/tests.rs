use serde_json::{Value, json};
use tranche_cluster::flagger::{self, Canary};
use tranche_cluster::{Action, Cache, Question, Reply, kruise};
use tranche_domain::Plan;

use super::*;
use crate::samples::{named, release, rollout};

fn survey(cache: &Cache, owner: &Owner, plan: &Plan) -> Withdrawal {
    let release = release("Aborted", "NotStarted");
    let mut reader = cache.reader();
    let view = reader.view();
    Withdrawal::survey(&Scene {
        is_set_up: true,
        ..Scene::new(owner, plan, Some(&release), &view)
    })
}

#[test]
fn new_pods_count_once_the_service_selects_them_ready_or_not() {
    let rollout = rollout();
    let (cache, plan) = (Cache::default(), kruise::plan(&rollout).unwrap());
    for (name, app, hash, phase) in [
        ("old", "web", "old", "Running"),
        ("ready", "web", "new", "Running"),
        ("starting", "web", "new", "Pending"),
        ("evicted", "web", "new", "Failed"),
        ("relabelled", "web-gray", "new", "Pending"),
    ] {
        let labels = json!({"app": app, names::POD_HASH_LABEL: hash});
        let pod = json!({"metadata": {"labels": labels}, "status": {"phase": phase}});
        cache.insert(Kind::Pod, named(name, pod));
    }
    let pinned = json!({"app": "web", names::POD_HASH_LABEL: "old"});
    for (selector, endpoints, new) in [
        (json!({"app": "web"}), &["old"][..], 2),
        (json!({"app": "web"}), &["old", "ready"], 2),
        (pinned, &["old", "ready"], 0),
        (Value::Null, &["old"], 0),
        (Value::Null, &["old", "ready"], 1),
    ] {
        let service = named("web", json!({"spec": {"selector": selector}}));
        cache.insert(Kind::Service, service);
        let listed = endpoints
            .iter()
            .map(|pod| json!({"targetRef": {"name": pod}}));
        let labels = json!({"kubernetes.io/service-name": "web"});
        let slice = json!({"metadata": {"labels": labels}, "endpoints": Value::from_iter(listed)});
        cache.insert(Kind::EndpointSlice, named("web", slice));
        let found = survey(&cache, &Owner::of(Kind::Rollout, &rollout), &plan);
        let side = &found.stable_sides[0];
        assert_eq!(
            (side.ready_old, side.new),
            (1, new),
            "{selector} {endpoints:?}"
        );
    }
}

#[test]
fn a_canarys_route_is_patched_and_nothing_is_created() {
    let spec = json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "provider": "istio",
        "service": {"port": 80},
        "analysis": {"stepWeight": 50},
    });
    let (cache, canary) = (Cache::default(), named("web", json!({ "spec": spec })));
    cache.insert(Kind::Canary, canary.clone());
    let owner = Owner::of(Kind::Canary, &canary);
    let policy = flagger::default_policy();
    let plan = flagger::plan(&Canary(canary), &cache.reader().view(), policy).unwrap();
    let [routes, _] = ["VirtualService", "DestinationRule"].map(|name| {
        let mut resource = Kind::HttpRoute.resource();
        (resource.group, resource.kind) = (names::ISTIO.into(), name.into());
        let (kind, api_version) = (Kind::custom(&resource), format!("{}/v1beta1", names::ISTIO));
        let question = Question::Kind {
            api_version,
            kind: name.into(),
        };
        cache.reply(&question, Reply::Watched(kind));
        kind
    });
    assert_eq!(survey(&cache, &owner, &plan).routes[0].next, Ok(()));

    let share = json!({names::STEERED: r#"{"weight":50,"matches":false}"#});
    cache.insert(
        routes,
        named("web", json!({"metadata": {"annotations": share}})),
    );
    let found = survey(&cache, &owner, &plan);
    let write = found.writes().next().unwrap();
    assert!(
        found.routes[0].has_share && write.kind == routes,
        "{write:?}"
    );
    assert!(!matches!(write.action, Action::Create(_)));
}
