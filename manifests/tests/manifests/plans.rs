//! What a rollout would do.

use tranche_manifests::Line;

use super::*;

const CHECKS: &str = "  analysis:
    interval: 30s
    iterations: 2
    metrics:
      - { name: request-success-rate, interval: 1m, thresholdRange: { min: 99 } }
      - { name: errors, threshold: 1, web: { url: http://secret, jsonPointer: /secret } }
    webhooks:
      - { name: smoke, type: pre-rollout, url: http://secret, metadata: { token: secret } }
      - { name: go, type: confirm-promotion, url: http://secret }
      - { name: alarm, type: rollback, url: http://secret }
      - { name: audit, type: event, url: http://secret }
";

fn each(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|one| one[field].clone())
        .collect()
}

fn text(content: &str) -> String {
    let found = tranche_manifests::plan(&[source("web.yaml", content)], &options(), None);
    let lines = found.plans[0].lines().into_iter().map(|line| match line {
        Line::Blank => "\n".to_owned(),
        Line::Heading(text) => format!("{text}\n"),
        Line::Row(label, text) => format!("{label}: {text}\n"),
    });
    lines.collect()
}

#[test]
fn a_canary_release_has_its_pods_traffic_and_endings_in_order() {
    let plan = plan(documents(&[ROLLOUT, DEPLOYMENT]));
    let steps = &plan["steps"];
    assert_eq!(
        json!([each(steps, "newPods"), each(steps, "oldPods")]),
        json!([[2, 5], [10, 10]])
    );
    assert_eq!(each(&each(steps, "traffic"), "weight"), json!([20, 50]));
    assert_eq!(each(steps, "pauseSeconds"), json!([null, 10]));
    assert_eq!(
        each(&steps[0]["before"], "task"),
        json!(["PinStableService", "CreateCanaryService"])
    );
    assert_eq!(steps[1]["before"], json!([]));
    assert_eq!(
        each(&plan["promotion"], "task"),
        json!([
            "UnpinStableService",
            "Promote",
            "RestoreRoutes",
            "Drain",
            "RemoveCanaryService",
            "Finalize"
        ])
    );
    assert_eq!(
        each(&plan["abort"], "task"),
        json!([
            "RestoreRoutes",
            "Drain",
            "Retreat",
            "UnpinStableService",
            "RemoveCanaryService",
            "CleanUp"
        ])
    );
    assert_eq!(
        json!([plan["leastSeconds"], plan["approvals"]]),
        json!([10 + 3, 1])
    );
}

#[test]
fn without_routes_the_tasks_for_them_are_left_out() {
    let steps =
        "steps: [{ replicas: 6 }, { replicas: 10% }, { replicas: 99% }, { replicas: 100% }]\n";
    let rollout = format!("{}{steps}", ROLLOUT.split("enableExtra").next().unwrap());
    let plan = plan(documents(&[&rollout, DEPLOYMENT]));
    assert_eq!(
        each(&plan["promotion"], "task"),
        json!(["Promote", "Finalize"])
    );
    assert_eq!(each(&plan["abort"], "task"), json!(["Retreat", "CleanUp"]));
    // No batch takes pods back, only 100% takes the last old one, and nothing is left to approve then.
    assert_eq!(each(&plan["steps"], "newPods"), json!([6, 6, 9, 10]));
    assert_eq!(each(&plan["steps"], "oldPods"), json!([4, 4, 1, 0]));
    assert_eq!(plan["approvals"], 3);
}

#[test]
fn pods_are_counted_only_where_the_size_is_known() {
    let unsized_workload = edit(DEPLOYMENT, "  replicas: 10\n", "");
    assert_eq!(
        each(&plan(ROLLOUT)["steps"], "newPods"),
        json!([null, null])
    );
    for rollout in [ROLLOUT, CANARY] {
        assert!(plan(documents(&[rollout, &unsized_workload]))["replicas"].is_null());
    }
    let sources = [source("web.yaml", documents(&[ROLLOUT, DEPLOYMENT]))];
    let given = json!(tranche_manifests::plan(&sources, &options(), Some(7)));
    assert_eq!(each(&given["plans"][0]["steps"], "newPods"), json!([2, 4]));
}

#[test]
fn a_policy_adds_its_gates_checks_and_their_time() {
    let plan = plan(documents(&[ROLLOUT, &format!("{POLICY}{CHECKS}")]));
    let steps = &plan["steps"];
    assert_eq!(each(&steps[0]["beforeTraffic"], "gate"), json!(["smoke"]));
    assert_eq!(steps[1]["beforeTraffic"], json!([]));
    assert_eq!(plan["promotion"][0]["gate"], "go");
    assert_eq!(
        steps[0]["checks"][1],
        json!({"name": "request-success-rate", "role": "Metric", "min": 99.0, "max": null})
    );
    // The window fills, a second round follows, and then comes the pause.
    assert_eq!(each(steps, "leastSeconds"), json!([60 + 30, 60 + 30 + 10]));
    assert_eq!(plan["leastSeconds"], 190 + 3);
}

#[test]
fn no_url_or_header_value_is_shown() {
    let matching = "matches: [{ headers: [{ name: x-pass, value: secret }] }]\n          \
        requestHeaderModifier: { set: [{ name: x-key, value: secret }] }";
    let content = documents(&[
        &edit(ROLLOUT, "traffic: 20%", matching),
        &format!("{POLICY}{CHECKS}"),
    ]);
    let shown = format!("{}{}", plan(&content), text(&content));
    assert!(shown.contains(
        "traffic: requests that match by header x-pass to the new version, with changed headers\n"
    ));
    assert!(shown.contains("check: request-success-rate is at least 99\n"));
    assert!(!shown.contains("secret"), "{shown}");
}

#[test]
fn a_flagger_canary_builds_a_primary_and_steps_by_its_interval() {
    let content = documents(&[CANARY, DEPLOYMENT]);
    let plan = plan(&content);
    assert_eq!(
        plan["routing"],
        json!({"service": "web", "routes": ["VirtualService/web"]})
    );
    assert_eq!(
        each(&each(&plan["steps"], "traffic"), "weight"),
        json!([25, 50])
    );
    assert_eq!(each(&plan["steps"], "newPods"), json!([10, 10]));
    assert_eq!(
        json!([plan["leastSeconds"], plan["approvals"]]),
        json!([30 + 30 + 3, 0])
    );
    assert!(text(&content).contains("Set-up, once\ndo: copy the workload to a primary\n"));
}

#[test]
fn the_longest_plans_end() {
    let many = edit(CANARY, "stepWeight: 25", "iterations: 1000");
    assert_eq!(plan(many)["steps"][999]["step"], 1000);
    let slow = documents(&[
        &edit(ROLLOUT, "10 }", "2147483647 }"),
        &format!("{POLICY}{CHECKS}"),
    ]);
    assert_eq!(plan(slow)["leastSeconds"], 2_147_483_647_u64 + 183);
}

#[test]
fn a_rollout_that_would_not_run_says_so_first() {
    assert!(
        text(&format!("{ROLLOUT}  disabled: true\n")).contains(":1)\nstate: disabled by its spec")
    );
}

#[test]
fn an_error_anywhere_leaves_no_plan() {
    let sources = [source(
        "web.yaml",
        documents(&[ROLLOUT, &edit(POLICY, "selector", "selectr")]),
    )];
    let found = tranche_manifests::plan(&sources, &options(), None);
    assert_eq!((found.report.errors, found.plans.len()), (1, 0));
}

#[test]
fn a_size_that_is_no_number_is_not_taken_for_zero() {
    let content = documents(&[ROLLOUT, &edit(DEPLOYMENT, "10", "'10'")]);
    assert!(plan(&content)["replicas"].is_null());
    assert_eq!(
        lint(content),
        [
            "6:3: warning: Rollout web: spec.workloadRef: spec.replicas of Deployment web is not a whole number"
        ]
    );
}

#[test]
fn weights_beside_a_match_are_told_to_split_only_what_matches() {
    let narrowed = format!("{CANARY}    match: [{{ headers: {{ x-team: {{ exact: qa }} }} }}]\n");
    assert!(text(&narrowed).contains("traffic: 25% of the requests that match to the new version"));
    assert!(text(CANARY).contains("traffic: 25% to the new version"));
    assert_eq!(plan(narrowed)["narrowed"], true);
}
