//! What admission and the translations would refuse, at its line.

use super::*;

#[test]
fn each_complaint_is_found_at_its_field_or_its_nearest_ancestor() {
    let mistaken = edit(
        &edit(ROLLOUT, "traffic: 20%", "traffic: 120%"),
        "- replicas: 50%\n         ",
        "-",
    );
    let mistaken = edit(
        &edit(&mistaken, "Deployment", "Job"),
        "duration",
        "durration",
    );
    let found = lint(mistaken);
    assert!(found[0].starts_with(
        "6:3: error: Rollout web: spec.workloadRef: apps/v1 Job is not supported; use a"
    ));
    assert_eq!(
        found[1..],
        [
            "12:11: error: Rollout web: spec.strategy.canary.steps[0].traffic: 120% is more than 100%",
            "13:11: error: Rollout web: spec.strategy.canary.steps[1].replicas: is required",
            r#"14:20: error: Rollout web: spec.strategy.canary.steps[1].pause.durration: unknown field; did you mean "duration"?"#,
        ]
    );
}

#[test]
fn v1alpha1_is_spoken_to_in_its_own_fields() {
    let alpha = "\
apiVersion: rollouts.kruise.io/v1alpha1
kind: Rollout
metadata: { name: web }
spec:
  objectRef:
    workloadRef: { apiVersion: apps/v1, kind: Deployment, name: '' }
  strategy:
    canary:
      steps:
        - weight: 20
        - weight: 10
";
    assert_eq!(
        lint(alpha),
        [
            "6:59: error: Rollout web: spec.objectRef.workloadRef.name: must not be empty",
            "11:11: error: Rollout web: spec.strategy.canary.steps[1].weight: 10% is less than the previous step's",
        ]
    );
}

#[test]
fn the_daemons_flags_change_the_verdict() {
    let partition = edit(
        &edit(ROLLOUT, "Canary: true", "Canary: false"),
        "replicas: 50%",
        "replicas: 60%",
    );
    let mut options = options();
    assert!(lint(&partition)[0].starts_with(
        "13:11: error: Rollout web: spec.strategy.canary.steps[1].replicas: in the partition style"
    ));
    options.partition_limit = 60.try_into().unwrap();
    assert_eq!(lint_with(&options, partition), [""; 0]);

    assert_clean(CANARY);
    options.settings.router = "nginx".into();
    assert_eq!(
        lint_with(&options, CANARY),
        ["5:1: error: Canary web: spec.ingressRef: is required"]
    );
}

#[test]
fn what_has_no_effect_is_a_warning() {
    let annotated = edit(
        ROLLOUT,
        "  name: web",
        "  name: web\n  annotations:\n    rollouts.kruise.io/rollback-in-batch: 'true'",
    );
    assert!(lint(annotated)[0].starts_with("6:5: warning: Rollout web: metadata.annotations[rollouts.kruise.io/rollback-in-batch]: needs"));
    let found = lint(format!("{CANARY}  provider: kubernetes\n"));
    assert!(
        found[0].starts_with(
            "11:5: warning: Canary web: spec.analysis.stepWeight: the router kubernetes"
        )
    );
}

#[test]
fn the_other_kinds_have_their_rules() {
    let hook =
        format!("{POLICY}  analysis:\n    webhooks:\n      - {{ name: a, url: ftp://secret }}\n");
    let selector = edit(
        POLICY,
        "{}",
        "{ matchExpressions: [{ key: a, operator: Is }] }",
    );
    let head = |kind: &str, version: &str| {
        format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{ name: a }}\nspec:\n")
    };
    let shared = head("TrafficRouting", "rollouts.kruise.io/v1alpha1")
        + "  objectRef: []\n  strategy: { weight: 5 }\n";
    let template = head("MetricTemplate", "flagger.app/v1beta1")
        + "  provider: { type: prometheus, address: http://p }\n  query: up{{ name\n";
    let chat = head("AlertProvider", "flagger.app/v1beta1") + "  type: slack\n";
    for (content, expected) in [
        (
            hook,
            "9:20: error: ReleasePolicy checks: spec.analysis.webhooks[0].url: must start with http",
        ),
        (
            selector,
            "6:3: error: ReleasePolicy checks: spec.selector: ",
        ),
        (
            shared,
            "5:3: error: TrafficRouting a: spec.objectRef: needs exactly one entry",
        ),
        (
            template,
            "6:3: error: MetricTemplate a: spec.query: a template's action must end",
        ),
        (
            chat,
            "4:1: error: AlertProvider a: spec: needs exactly one of address and secretRef",
        ),
    ] {
        let found = lint(content);
        assert!(
            found.len() == 1 && found[0].starts_with(expected),
            "{found:?}"
        );
    }
}

#[test]
fn a_templates_own_faults_are_at_the_template_whoever_uses_it() {
    let template = |provider: &str, query: &str| {
        format!(
            "apiVersion: flagger.app/v1beta1\nkind: MetricTemplate\nmetadata: {{ name: t }}\n\
             spec:\n  provider: {{ {provider} }}\n  query: '{query}'\n"
        )
    };
    let user = format!("{CANARY}    metrics: [{{ name: a, templateRef: {{ name: t }} }}]\n");
    for (provider, why) in [
        (
            "type: cloudwatch",
            "the provider cloudwatch is not supported",
        ),
        ("type: prometheus", "needs an address"),
        ("type: datadog", "needs a secretRef"),
    ] {
        let faulty = template(provider, "{{ variables.a }}{{ nmespace }}");
        let found = lint(&faulty);
        let expected = format!("5:3: error: MetricTemplate t: spec.provider: {why}");
        assert!(found[0].starts_with(&expected), "{found:?}");
        assert_eq!(
            found[1..],
            ["6:3: error: MetricTemplate t: spec.query: a template has no input nmespace"]
        );
        assert_eq!(lint(documents(&[&faulty, &user])), found);
    }
    let inputs = "name namespace target service stableService canaryService ingress route \
        interval revision newPods variables.a";
    let query = format!("{{{{ {} }}}}", inputs.replace(' ', " }}{{ "));
    assert_clean(template("type: prometheus, address: http://p", &query));
}

#[test]
fn a_policys_own_query_is_faulted_at_the_policy() {
    let policy = format!(
        "{POLICY}  analysis:\n    metrics:\n      - {{ name: a, threshold: 1, query: '{{{{ nmespace }}}}' }}\n"
    );
    let expected = [
        "9:34: error: ReleasePolicy checks: spec.analysis.metrics[0].query: a template has no input nmespace",
    ];
    assert_eq!(lint(&policy), expected);
    assert_eq!(lint(documents(&[&policy, ROLLOUT])), expected);
}

#[test]
fn a_query_that_is_too_long_is_faulted_once() {
    let long = "x".repeat(300 << 10);
    let found = lint(format!(
        "{POLICY}  analysis:\n    metrics:\n      - {{ name: a, threshold: 1, query: '{{{{ nope }}}}' }}\n      \
         - {{ name: b, threshold: 1, query: {long} }}\n"
    ));
    assert_eq!(found.len(), 2, "{found:?}");
}
