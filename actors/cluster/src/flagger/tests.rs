use serde_json::{Value, json};
use tranche_domain::{Ending, OnDoubt, Pause, Plan, Task};

use super::{Canary, analysis, checksum, default_policy, is_daemons_hook, plan};
use crate::{Cache, Kind, Owner, Settings};

fn canary(changes: Value) -> Canary {
    let mut spec = json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "service": {"port": 80},
        "analysis": {"interval": "30s", "threshold": 2},
    });
    json_patch::merge(&mut spec, &changes);
    Canary(json!({"metadata": {"name": "web"}, "spec": spec}).into())
}

fn planned(changes: Value) -> Result<Plan, String> {
    plan(
        &canary(changes),
        &Cache::default().reader().view(),
        default_policy(),
    )
}

fn analysed(analysis: Value) -> Plan {
    planned(json!({ "analysis": analysis })).unwrap()
}

#[test]
fn weights_rise_as_under_flagger() {
    for (analysis, expected) in [
        (
            json!({"stepWeight": 20, "maxWeight": 50}),
            &[20, 40, 60][..],
        ),
        (json!({"stepWeight": 40}), &[40, 80, 100]),
        (
            json!({"stepWeights": [1, 10.0, 200], "maxWeight": 5}),
            &[1, 10, 100],
        ),
        (json!({"stepWeight": 50, "mirror": true}), &[0, 50, 100]),
        (json!({"iterations": 2}), &[0, 0]),
    ] {
        let plan = analysed(analysis);
        let traffic = plan.steps.iter().flat_map(|step| &step.traffic);
        assert_eq!(
            traffic.map(|one| one.weight.percent()).collect::<Vec<_>>(),
            expected
        );
    }
    let unrouted = planned(json!({"provider": "kubernetes", "analysis": {"stepWeight": 50}}));
    assert_eq!(unrouted.unwrap().steps.len(), 10);
}

#[test]
fn traffic_can_return_by_steps() {
    let plan = analysed(json!({"stepWeights": [50], "stepWeightPromotion": 20}));
    let told: Vec<_> = plan.endings[&Ending::Promoted]
        .iter()
        .take(6)
        .map(|task| format!("{task:?}"))
        .collect();
    let expected = "Promote ShiftTraffic(Weight(30)) Wait(30) ShiftTraffic(Weight(10)) Wait(30) ShiftTraffic(Weight(0))";
    assert_eq!(told.join(" "), expected);
    assert_eq!(
        analysed(json!({"iterations": 1})).endings[&Ending::Promoted][0],
        Task::FillUp
    );
}

#[test]
fn a_step_lasts_one_interval_and_what_cannot_be_measured_fails() {
    let hook = json!({"name": "gate", "type": "", "url": "http://hooks", "retries": 1.0});
    let metrics = json!([{"name": "request-success-rate", "interval": "5m"}]);
    let plan = analysed(json!({"stepWeight": 50, "metrics": metrics, "webhooks": [hook, hook]}));
    let analysis = plan.policy.analysis.unwrap();
    let names: Vec<_> = analysis.checks.iter().map(|check| &check.name).collect();
    assert_eq!(names, ["request-success-rate", "gate", "gate (2)"]);
    assert_eq!(
        (
            analysis.settle_seconds,
            analysis.failures,
            analysis.on_no_data
        ),
        (30, 2, OnDoubt::Fail)
    );
    assert_eq!(plan.steps[0].pause, Pause::None);
    assert_eq!(
        analysed(json!({"stepWeight": 50, "interval": "500ms"})).steps[0].pause,
        Pause::Seconds(1)
    );
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    let by_header = json!([{"headers": {"x-team": {"exact": "qa"}}}]);
    let gateway = json!([{"name": "public"}]);
    for (mut changes, complaint) in [
        (
            json!({"provider": "linkerd"}),
            "spec.provider: the router linkerd is not supported",
        ),
        (
            json!({"targetRef": {"apiVersion": "v1", "kind": "Service"}}),
            "spec.targetRef: must be",
        ),
        (json!({"provider": "nginx"}), "spec.ingressRef: is required"),
        (
            json!({"provider": "gatewayapi:v1"}),
            "spec.service.gatewayRefs: is required",
        ),
        (
            json!({"provider": "traefik", "analysis": {"match": by_header}}),
            "spec.analysis.match: the router traefik cannot",
        ),
        (
            json!({"provider": "kubernetes", "analysis": {"mirror": true}}),
            "spec.analysis.mirror: the router kubernetes cannot",
        ),
        (
            json!({"service": {"meshName": "global"}}),
            "spec.service.meshName: the router istio cannot",
        ),
        (
            json!({"service": {"delegation": true, "hosts": ["a"]}}),
            "spec.service.hosts: must be empty",
        ),
        (
            json!({"provider": "gatewayapi:v1", "service": {"gatewayRefs": gateway, "match": [{"scheme": {"exact": "https"}}]}}),
            "spec.service.match[0].scheme: the router gatewayapi:v1 cannot",
        ),
        (
            json!({"analysis": {"match": [{}]}}),
            "spec.analysis.match[0]: would select every request",
        ),
        (
            json!({"analysis": {"sessionAffinity": {"cookieName": "a; Secure"}}}),
            "spec.analysis.sessionAffinity.cookieName: cannot be part",
        ),
        (
            json!({"analysis": {"sessionAffinity": {"cookieName": "a", "sameSite": "La\u{7f}"}}}),
            "spec.analysis.sessionAffinity.sameSite: cannot be part",
        ),
        (
            json!({"analysis": {"threshold": 1.5}}),
            "spec.analysis.threshold: must be a whole number",
        ),
        (
            json!({"analysis": {"stepWeights": [10, -1]}}),
            "spec.analysis.stepWeights: must be",
        ),
        (
            json!({"analysis": {"iterations": 1e12}}),
            "spec.analysis.iterations: must be 1000 at most",
        ),
        (
            json!({"analysis": {"metrics": [{"name": "mine"}]}}),
            "spec.analysis.metrics[0]: needs exactly one",
        ),
    ] {
        changes["analysis"]["stepWeight"] = json!(50);
        let refusal = planned(changes).unwrap_err();
        assert!(refusal.starts_with(complaint), "{refusal}");
    }
}

#[test]
fn a_plans_size_counts_every_kind_of_step_and_the_policys_checks() {
    let hook = |n| json!({"name": format!("{n:01000}"), "url": "http://hooks"});
    let hooks = |count: u32| Value::from_iter((0..count).map(hook));
    let is_large =
        |plan: Result<Plan, String>| plan.is_err_and(|why| why.ends_with("8 MiB at most"));
    let by_weight = |step| json!({"analysis": {"stepWeight": step, "webhooks": hooks(100)}});
    assert!(planned(by_weight(2)).is_ok());
    assert!(is_large(planned(by_weight(1))));
    let selects = json!({"headers": {"x-a": {"prefix": ".".repeat(4096)}}});
    assert!(is_large(planned(
        json!({"analysis": {"iterations": 1000, "match": [selects]}})
    )));

    let (cache, mut policy) = (Cache::default(), default_policy());
    let written =
        json!({"metadata": {"name": "all"}, "spec": {"analysis": {"webhooks": hooks(32)}}});
    cache.insert(Kind::ReleasePolicy, written.into());
    policy.name = Some("all".into());
    let long = canary(json!({"analysis": {"iterations": 1000}}));
    assert!(is_large(plan(&long, &cache.reader().view(), policy)));
}

#[test]
fn no_users_hook_passes_for_the_daemons() {
    let settings = Settings {
        event_webhook: Some("http://events".into()),
        ..Settings::default()
    };
    let hook = |kind| json!([{"name": "the event webhook", "type": kind, "url": "http://events"}]);
    for (own, of_policy, expected) in [
        (json!([]), json!([]), &[true][..]),
        (hook("event"), json!([]), &[false]),
        (hook("post-rollout"), hook("event"), &[false, true, false]),
    ] {
        let canary = canary(json!({"analysis": {"webhooks": own}}));
        let of_policy = serde_json::from_value(json!({ "webhooks": of_policy })).unwrap();
        let hooks = analysis(&canary, of_policy, &settings).unwrap().webhooks;
        let daemons = |kind| {
            let owner = Owner::of(kind, &canary.0);
            Vec::from_iter(hooks.iter().map(|hook| is_daemons_hook(&owner, hook)))
        };
        assert_eq!(daemons(Kind::Canary), expected);
        assert!(!daemons(Kind::Rollout).contains(&true));
    }
}

#[test]
fn a_checksum_is_flaggers_and_covers_binary_data_too() {
    let of_text = |text| crate::json::sha256_hex(text)[..16].to_owned();
    let config = json!({"data": {"b": "<&>", "a": "1"}});
    assert_eq!(
        checksum(&config),
        of_text(r#"{"a":"1","b":"\u003c\u0026\u003e"}"#)
    );
    assert_eq!(checksum(&json!({})), of_text("null"));
    assert_ne!(
        checksum(&json!({"binaryData": {"a": "AA=="}})),
        of_text("null")
    );
}
