//! What follows from the other objects in the files.

use super::*;

const ROUTE: &str = "\
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: { name: web }
spec:
  rules: [{ backendRefs: [{ name: web, port: 80 }] }]
";

#[test]
fn what_the_files_lack_is_no_finding() {
    assert_clean(ROLLOUT);
    assert_clean(edit(
        ROLLOUT,
        "gateway: { httpRouteName: web }",
        "ingress: { name: web, classType: scripted }",
    ));
    let needy = format!(
        "{CANARY}    metrics: [{{ name: a, templateRef: {{ name: a }} }}]\n    alerts: [{{ name: a, providerRef: {{ name: a }} }}]\n  \
         autoscalerRef: {{ apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, name: web }}\n"
    );
    assert_clean(documents(&[&needy, DEPLOYMENT]));
}

#[test]
fn two_policies_may_not_select_one_rollout() {
    let other = edit(POLICY, "checks", "more");
    assert_eq!(
        lint(documents(&[ROLLOUT, POLICY, &other])),
        [
            "3:1: error: Rollout web: metadata.labels: the ReleasePolicies checks and more both select this rollout; only one may"
        ]
    );
    assert_clean(documents(&[
        ROLLOUT,
        POLICY,
        &edit(&other, "more", "more\n  namespace: elsewhere"),
    ]));
}

#[test]
fn a_workload_belongs_to_its_first_rollout() {
    let second = edit(ROLLOUT, "name: web", "name: also");
    let why = "Deployment web already belongs to Rollout web";
    assert_eq!(
        lint(documents(&[ROLLOUT, &second, CANARY])),
        [
            format!("25:3: error: Rollout also: spec.workloadRef: {why}"),
            format!("44:3: error: Canary web: spec.targetRef: {why}"),
        ]
    );
}

#[test]
fn a_route_must_send_requests_to_the_service_even_if_that_is_not_in_the_files() {
    let at = "17:11: error: Rollout web: spec.strategy.canary.trafficRoutings[0]: no rule of";
    assert_clean(documents(&[ROLLOUT, ROUTE]));
    assert_eq!(
        lint(documents(&[
            ROLLOUT,
            &edit(ROUTE, "web, port", "api, port")
        ])),
        [format!("{at} HTTPRoute web sends requests to Service web")]
    );
    let kind = "apiVersion: networking.istio.io/v1, kind: VirtualService";
    let meshed = edit(
        ROLLOUT,
        "gateway: { httpRouteName: web }",
        &format!("customNetworkRefs: [{{ {kind}, name: web }}]"),
    );
    let route = format!("{{ {kind}, metadata: {{ name: web }}, spec: {{ http: [] }} }}\n");
    assert_eq!(
        lint(documents(&[&meshed, &route])),
        [format!(
            "{at} VirtualService web sends requests to Service web"
        )]
    );
}

#[test]
fn a_service_must_select_the_workloads_pods() {
    let service = "apiVersion: v1\nkind: Service\nmetadata: { name: web }\nspec: { selector: { app: api } }\n";
    let found = lint(documents(&[ROLLOUT, DEPLOYMENT, service]));
    assert!(
        found[0]
            .ends_with(r#"Service web selects app: "api", which the pods of Deployment web lack"#)
    );
}

#[test]
fn what_a_release_made_is_not_in_its_way() {
    let taken = "apiVersion: v1\nkind: Service\nmetadata:\n  name: web-canary\n";
    assert!(lint(documents(&[ROLLOUT, taken]))[0].contains("Service web-canary already exists"));
    assert_clean(documents(&[
        ROLLOUT,
        &format!("{taken}  ownerReferences: [{{ kind: Rollout, name: web }}]\n"),
    ]));
}

#[test]
fn a_metric_must_have_what_its_template_asks_for() {
    let canary = format!(
        "{CANARY}    metrics:\n      - {{ name: a, templateRef: {{ name: elsewhere }} }}\n      - {{ name: b, templateRef: {{ name: here }} }}\n"
    );
    let template = "apiVersion: flagger.app/v1beta1\nkind: MetricTemplate\nmetadata: { name: here }\n\
        spec: { provider: { type: prometheus, address: http://p }, query: '{{ variables.job }}' }\n";
    assert_eq!(
        lint(documents(&[&canary, template])),
        [
            "15:9: error: Canary web: spec.analysis.metrics[1]: the metric b: templateVariables has no job"
        ]
    );
}

#[test]
fn each_overlay_goes_by_its_own_objects() {
    let sources = [
        source("dev/rollout.yaml", ROLLOUT),
        source("dev/web.yaml", edit(DEPLOYMENT, "10", "2")),
        source("prod/rollout.yaml", ROLLOUT),
        source("prod/web.yaml", DEPLOYMENT),
    ];
    let found = json!(tranche_manifests::plan(&sources, &options(), None));
    assert_eq!(
        [0, 1].map(|index| &found["plans"][index]["replicas"]),
        [2, 10]
    );
    assert_eq!(found["findings"], json!([]));
}

/// Each plan's policy, and the findings.
fn policies(files: &[(&str, &str)]) -> (Value, Vec<String>) {
    let sources: Vec<_> = (files.iter().map(|(name, text)| source(name, text))).collect();
    let found = tranche_manifests::plan(&sources, &options(), None);
    let names = (found.plans.iter()).map(|plan| json!(plan)["policy"]["name"].clone());
    let findings = found.report.findings.iter().map(told);
    (names.collect(), findings.collect())
}

#[test]
fn a_policy_stays_in_its_environment() {
    let (more, api) = (
        &edit(POLICY, "checks", "more"),
        &ROLLOUT.replace("web", "api"),
    );
    let copies = [("prod/web.yaml", ROLLOUT), ("staging/web.yaml", ROLLOUT)];
    let cases: [(&[(&str, &str)], _); 7] = [
        (&[("./prod/p.yaml", POLICY)], json!(["checks", null])),
        (&[("staging/p.yaml", POLICY)], json!([null, "checks"])),
        (
            &[("prod/../common/p.yaml", POLICY)],
            json!(["checks", "checks"]),
        ),
        (
            &[("prod/p.yaml", POLICY), ("staging/p.yaml", POLICY)],
            json!(["checks", "checks"]),
        ),
        (
            &[("prod/a/p.yaml", POLICY), ("staging/a/p.yaml", more)],
            json!(["checks", "more"]),
        ),
        (
            &[
                ("prod/p.yaml", POLICY),
                ("staging/p.yaml", more),
                ("prod/api.yaml", api),
            ],
            json!(["checks", "more", "checks"]),
        ),
        (
            &[
                ("prod/p.yaml", POLICY),
                ("staging/p.yaml", more),
                ("common/api.yaml", api),
            ],
            json!(["checks", "more", null]),
        ),
    ];
    for (files, expected) in cases {
        let found = policies(&[&copies, files].concat());
        assert_eq!(found, (expected, Vec::new()), "{files:?}");
    }
    let nested = [
        ("web.yaml", ROLLOUT),
        ("p.yaml", POLICY),
        ("prod/web.yaml", ROLLOUT),
    ];
    assert_eq!(policies(&nested), (json!(["checks", null]), Vec::new()));
}

#[test]
fn directories_without_copies_are_applied_together() {
    let (found, findings) = policies(&[
        ("a/web.yaml", ROLLOUT),
        ("a/again.yaml", ROLLOUT),
        ("b/p.yaml", POLICY),
        ("c/p.yaml", POLICY),
    ]);
    assert_eq!(found, json!(["checks", "checks"]));
    assert_eq!(
        findings,
        [
            "4:3: warning: Rollout web: metadata.name: is also at a/web.yaml:1; the last one applied wins",
            "4:3: warning: ReleasePolicy checks: metadata.name: is also at b/p.yaml:1; the last one applied wins",
        ]
    );
}

#[test]
fn a_route_that_the_files_lack_hides_no_fault_of_another() {
    let gateway = "gateway: { httpRouteName: web }";
    let both = edit(
        ROLLOUT,
        gateway,
        &format!("{gateway}\n          ingress: {{ name: web }}"),
    );
    let found = lint(documents(&[&both, &edit(ROUTE, "web, port", "api, port")]));
    assert_eq!(found.len(), 1, "{found:?}");
    assert!(found[0].contains("no rule of HTTPRoute web"), "{found:?}");
}
