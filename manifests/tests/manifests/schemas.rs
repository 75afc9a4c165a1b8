//! What the API server would refuse.

use super::*;

#[test]
fn an_unknown_field_gets_one_finding_with_what_was_meant() {
    for (from, to, expected) in [
        (
            "traffic: 50%",
            "trafic: 50%",
            r#"14:11: spec.strategy.canary.steps[1].trafic: unknown field; did you mean "traffic"?"#,
        ),
        (
            "replicas: 20%",
            "replica: 20%",
            r#"11:11: spec.strategy.canary.steps[0].replica: unknown field; did you mean "replicas"?"#,
        ),
        (
            "workloadRef",
            "workloadref",
            r#"6:3: spec.workloadref: unknown field; did you mean "workloadRef"?"#,
        ),
        (
            "trafficRoutings",
            "trafficRouting",
            r#"16:7: spec.strategy.canary.trafficRouting: unknown field; did you mean "trafficRoutings"?"#,
        ),
        (
            "traffic: 50%",
            "weight: 50",
            "14:11: spec.strategy.canary.steps[1].weight: unknown field; it belongs to v1alpha1, and this is v1beta1",
        ),
        (
            "pause: { duration: 10 }",
            "duration: 10",
            "15:11: spec.strategy.canary.steps[1].duration: unknown field; it belongs in spec.strategy.canary.steps[1].pause",
        ),
        (
            "      steps:",
            "      paused: true\n      steps:",
            "10:7: spec.strategy.canary.paused: unknown field; it belongs in spec.strategy",
        ),
        (
            "  name: web",
            "  name: web\n  lables: {}",
            r#"5:3: metadata.lables: unknown field; did you mean "labels"?"#,
        ),
    ] {
        let expected = expected.replacen(": ", ": error: Rollout web: ", 1);
        assert_eq!(lint(edit(ROLLOUT, from, to)), [expected]);
    }
}

#[test]
fn a_misspelt_kind_group_or_version_is_not_passed_over() {
    let versions = "use rollouts.kruise.io/v1beta1 or rollouts.kruise.io/v1alpha1";
    for (from, to, expected) in [
        (
            "Rollout",
            "rollout",
            r#"2:1: error: rollout web: kind: unknown kind; did you mean "Rollout"?"#.to_owned(),
        ),
        (
            "kind: Rollout\n",
            "",
            "1:1: error: web: kind: is required".to_owned(),
        ),
        (
            "v1beta1",
            "v1",
            format!(
                "1:1: error: Rollout web: apiVersion: rollouts.kruise.io/v1 has no Rollout; {versions}"
            ),
        ),
        (
            "rollouts.",
            "rollout.",
            format!(
                "1:1: error: Rollout web: apiVersion: rollout.kruise.io/v1beta1 has no Rollout; {versions}"
            ),
        ),
        (
            "apiVersion",
            "apiversion",
            format!("1:1: error: Rollout web: apiVersion: is required; {versions}"),
        ),
    ] {
        assert_eq!(lint(edit(ROLLOUT, from, to)), [expected]);
    }
}

#[test]
fn types_choices_and_bounds_are_reported_together() {
    let policy = format!(
        "{POLICY}  onFailure: Rollback\n  onDeletion: Nothing\n  rollbackWindow: 21\n  routeDeadlineSeconds: 0\n  \
         progressDeadlineSeconds: 10m\n  analysis: {{ interval: soon, alerts: [{{ name: chat }}] }}\n"
    );
    let found: Vec<_> = lint(policy)
        .iter()
        .map(|one| one.replace("error: ReleasePolicy checks: spec.", ""))
        .collect();
    assert_eq!(
        found,
        [
            r#"7:3: onFailure: unknown value; did you mean "RollBack"?"#,
            "8:3: onDeletion: must be HandBack, Hold or RollBack",
            "9:3: rollbackWindow: must be 20 at most",
            "10:3: routeDeadlineSeconds: must be at least 1",
            "11:3: progressDeadlineSeconds: must be a whole number, not a string",
            r#"12:15: analysis.interval: "soon" does not match ^([0-9]+(ms|s|m|h))+$"#,
            "12:40: analysis.alerts[0].providerRef: is required",
        ]
    );
}

#[test]
fn an_unquoted_no_is_not_a_label() {
    let labelled = |value| {
        edit(
            ROLLOUT,
            "  name: web",
            &format!("  name: web\n  labels:\n    example.com/country: {value}"),
        )
    };
    assert!(lint(labelled("no"))[0].starts_with(
        "6:5: error: Rollout web: metadata.labels[example.com/country]: must be a string, not false"
    ));
    for text in ["'no'", "!!str no", "nO", "1.2.3", "2001-01-01"] {
        assert_clean(labelled(text));
    }
}

#[test]
fn an_object_needs_a_name_that_kubernetes_takes() {
    assert_eq!(
        lint(edit(POLICY, "name: checks", "namespace: a")),
        ["3:1: error: ReleasePolicy: metadata.name: is required"]
    );
    assert!(
        lint(edit(POLICY, "checks", "Checks"))[0]
            .contains("metadata.name: must be lower-case letters")
    );
}

#[test]
fn a_canary_needs_one_way_to_step() {
    let why = "8:3: error: Canary web: spec.analysis: needs exactly one of iterations, stepWeight and stepWeights";
    assert_eq!(lint(edit(CANARY, "    stepWeight: 25\n", "")), [why]);
    assert_eq!(lint(format!("{CANARY}    iterations: 3\n")), [why]);
    assert_eq!(
        lint(edit(CANARY, "    threshold: 5\n", "")),
        ["8:3: error: Canary web: spec.analysis.threshold: is required"]
    );
}

#[test]
fn the_schemas_use_no_keyword_that_lint_would_pass_over() {
    fn visit(schema: &Value) {
        let known = "type properties additionalProperties items required default enum pattern format nullable \
            description title minimum maximum minLength maxLength maxItems maxProperties oneOf x-kubernetes-int-or-string";
        for (keyword, value) in schema.as_object().unwrap() {
            assert!(known.split(' ').any(|one| one == keyword), "{keyword}");
            match keyword.as_str() {
                "properties" => value.as_object().unwrap().values().for_each(visit),
                "items" | "additionalProperties" => visit(value),
                "pattern" => drop(regex::Regex::new(value.as_str().unwrap()).unwrap()),
                _ => {}
            }
        }
    }
    for crd in tranche_cluster::crds()
        .iter()
        .filter(|crd| crd.spec.names.kind != "ReleaseCommand")
    {
        for version in &crd.spec.versions {
            visit(&json!(version.schema)["openAPIV3Schema"]["properties"]["spec"]);
        }
    }
}

#[test]
fn a_group_that_is_nobody_elses_is_a_mistake() {
    for (content, wrong) in [
        (ROLLOUT, "apps.kruise.io/v1alpha1"),
        (ROLLOUT, "kruise.io/v1beta1"),
        (ROLLOUT, "rollouts.openkruise.io/v1beta1"),
        (ROLLOUT, "v1beta1"),
        (ROLLOUT, "apps/v1"),
        (CANARY, "flagger.io/v1beta1"),
        (CANARY, "tranche.dev/v1alpha1"),
        (POLICY, "tranche.io/v1alpha1"),
    ] {
        let (first, rest) = content.split_once('\n').unwrap();
        let found = lint(format!("apiVersion: {wrong}\n{rest}"));
        let right = edit(first, "apiVersion:", "; use");
        assert!(
            found.len() == 1 && found[0].starts_with("1:1: error") && found[0].contains(&right),
            "{wrong}: {found:?}"
        );
    }
}

#[test]
fn a_url_that_is_read_as_a_key_is_not_shown() {
    let hook = |rest: &str| {
        lint(format!(
            "{CANARY}    webhooks:\n      - {{ name: a, url: http://a, {rest} }}\n"
        ))
    };
    assert_eq!(
        hook("https://chat/secret"),
        ["14:35: error: Canary web: spec.analysis.webhooks[0][<URL>]: unknown field"]
    );
    for rest in [
        "url:https://chat/secret",
        "'https://[::1]/secret'",
        "https://chat/secret, https://chat/secret",
        "metadata: { https://chat/secret: 1 }",
    ] {
        let found = hook(rest).concat();
        assert!(
            found.contains("<URL>") && !found.contains("secret"),
            "{found}"
        );
    }
}
