//! Files as people keep them, and files that are no manifests.

use super::*;

fn as_json(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(bytes)
        .collect()
}

#[test]
fn every_form_of_a_file_gives_the_same_plan() {
    let (plain, rollout, deployment) = (
        documents(&[DEPLOYMENT, ROLLOUT]),
        as_json(ROLLOUT),
        as_json(DEPLOYMENT),
    );
    let list = |items| json!({"apiVersion": "v1", "kind": "List", "items": items});
    let bare = json!({"metadata": rollout["metadata"], "spec": rollout["spec"]});
    let typed =
        json!({"apiVersion": rollout["apiVersion"], "kind": "RolloutList", "items": [bare]});
    let exported = edit(
        &plain,
        "  name: web\n",
        "  name: web\n  uid: a\n  creationTimestamp: null\n  generation: 2\n",
    ) + "status: { phase: Progressing, fromTheFuture: 1 }\n";
    let anchored = edit(
        &plain,
        "- replicas: 20%\n          traffic: 20%",
        "- &first { replicas: &share 20%, traffic: *share }",
    );
    let anchored = edit(
        &anchored,
        "- replicas: 50%",
        "- <<: *first\n          replicas: 50%",
    );
    let texts = [
        format!("# web\n---\n---\n{plain}...\n---\n# nothing\n"),
        format!("%YAML 1.1\n---\n{plain}"),
        format!("{DEPLOYMENT}...\n...\n# next\n%YAML 1.1\n--- # web\n{ROLLOUT}"),
        plain.replace('\n', "\r\n"),
        format!("\u{feff}{DEPLOYMENT}---\n\u{feff}{ROLLOUT}"),
        edit(&plain, "Canary: true", "Canary: yes"),
        edit(&plain, "duration: 10", "duration: 012"),
        edit(&plain, "duration: 10", "duration: 1_0.0"),
        edit(&plain, "traffic: 20%\n", "traffic: 20%\n          pause:\n"),
        exported,
        anchored,
        format!("{deployment}{rollout}"),
        format!("{deployment}\n---\n{rollout}"),
        format!("{deployment:#}\n{rollout:#}\n").replace("  ", "\t"),
        format!("{:#}", list(json!([list(json!([deployment])), typed]))),
        serde_saphyr::to_string(&list(json!([deployment, rollout]))).unwrap(),
    ];
    let encoded = [
        utf16(&plain.replace('\n', "\r\n"), u16::to_le_bytes),
        utf16(&plain, u16::to_be_bytes),
        [b"# caf\xe9\n", plain.as_bytes()].concat(),
    ];
    let without_line = |mut plan: Value| {
        plan["line"].take();
        plan
    };
    let expected = without_line(plan(&plain));
    assert_eq!(expected["steps"][1]["newPods"], 5);
    for form in texts.map(String::into_bytes).into_iter().chain(encoded) {
        assert_eq!(
            without_line(plan(&form)),
            expected,
            "{}",
            String::from_utf8_lossy(&form)
        );
    }
}

#[test]
fn places_hold_in_json_after_other_objects_and_with_crlf() {
    let mistaken = r#"{"apiVersion": "flagger.app/v1beta1", "kind": "Canry"}"#;
    let why = r#"error: Canry: kind: unknown kind; did you mean "Canary"?"#;
    assert_eq!(
        lint(format!("{{\n\t\"é\": 1\n}} {mistaken}")),
        [format!("3:41: {why}")]
    );
    let windows = edit(CANARY, "Canary", "Canry").replace('\n', "\r\n");
    assert!(lint(utf16(&windows, u16::to_le_bytes))[0].starts_with("2:1: "));
    assert_eq!(
        lint("{\"a\": 1}\n{\"a\": 1,}"),
        ["2:9: warning: not valid JSON: key must be a string; this document is passed over"]
    );
}

#[test]
fn a_merged_field_is_found_where_it_is_written() {
    let merged = edit(
        ROLLOUT,
        "- replicas: 20%",
        "- &first\n          colour: red\n          replicas: 20%",
    );
    let found = lint(edit(
        &merged,
        "- replicas: 50%",
        "- <<: *first\n          replicas: 50%",
    ));
    let expected = |step| {
        format!(
            "12:11: error: Rollout web: spec.strategy.canary.steps[{step}].colour: unknown field"
        )
    };
    assert_eq!(found, [expected(0), expected(1)]);
}

#[test]
fn as_for_kubectl_a_merge_beats_the_keys_before_it() {
    let merged = edit(
        ROLLOUT,
        "{ duration: 10 }",
        "{ duration: 10, <<: [{ duration: 7 }, { duration: 8 }] }",
    );
    assert_eq!(plan(merged)["steps"][1]["pauseSeconds"], 7);
}

#[test]
fn what_is_not_ours_is_passed_over() {
    let others = documents(&[
        "apiVersion: argoproj.io/v1alpha1\nkind: Rollout\nmetadata: { name: web }\nspec: { replicas: 1 }\n",
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: [web.yaml]\n",
        "kind: Canary\nimage: { tag: \"{{ .Chart.AppVersion }}\" }\n",
        "- { op: add, path: /a, value: !Ref b }\n",
        "apiVersion: canaries.flanksource.com/v1\nkind: Canary\nmetadata: { name: web }\nspec: {}\n",
        "apiVersion: apps.kruise.io/v1alpha1\nkind: CloneSet\nmetadata: { name: web }\n",
        "apiVersion: rollouts.kruise.io/v1alpha1\nkind: RolloutHistory\nmetadata: { name: web }\n",
        "a: { \"<<\": 1 }\n",
        "just words\n",
        DEPLOYMENT,
    ]);
    let report = tranche_manifests::lint(&[source("others.yaml", others)], &options());
    assert_eq!(
        report.summary(),
        "Nothing to check in 1 file: no object is of a kind that Tranche serves"
    );
}

#[test]
fn a_broken_document_hides_none_after_it() {
    let found = lint(documents(&[
        "a: [1\n",
        "b: .inf\n",
        &edit(POLICY, "selector", "selectr"),
    ]));
    let places: Vec<_> = found
        .iter()
        .filter_map(|one| one.split(": ").next())
        .collect();
    assert_eq!(places, ["1:4", "3:4", "10:3"], "{found:?}");
}

#[test]
fn a_duplicate_key_names_both_lines() {
    let found = lint(edit(ROLLOUT, "traffic: 50%", "replicas: 60%"));
    assert_eq!(
        found,
        [r#"14:11: error: duplicate key "replicas"; it is also on line 13"#]
    );
}

#[test]
fn an_unrendered_template_is_called_that() {
    for (template, place) in [
        (
            format!("{{{{- if .Values.on }}}}\n{ROLLOUT}{{{{- end }}}}\n"),
            "1:1",
        ),
        (edit(ROLLOUT, "  name: web", "  name: {{ name }}"), "4:9"),
        (
            "a: '{{ template \"x\" . }}'\nb:\n  {{- include \"c\" . }}\n  d: 1\n".to_owned(),
            "3:3: error",
        ),
        ("{{/*\nwhy: not\n*/}}\n".to_owned(), "1:1: error"),
        (
            edit(ROLLOUT, "traffic: 50%", "traffic: \"{{ .Values.share }}%\""),
            "14:11",
        ),
    ] {
        let found = lint(template);
        assert_eq!(found.len(), 1, "{found:?}");
        assert!(
            found[0].starts_with(place) && found[0].contains("unrendered template"),
            "{found:?}"
        );
    }
}

#[test]
fn hostile_files_get_an_error_each() {
    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(9));
    let bomb = format!("a0: &a0 [x]\n{}", (0..30).map(level).collect::<String>());
    let link = |n: usize| format!("a{}: &a{0} [*a{n}]\n", n + 1);
    let chain = format!("a0: &a0 [x]\n{}", (0..500).map(link).collect::<String>());
    for (content, why) in [
        (bomb, "expand to more than 16 MiB"),
        (chain, "more than 128 levels"),
        ("[".repeat(100_000), "more than 128 levels"),
        ("- ".repeat(100_000), "more than 128 levels"),
        (
            format!("{}1{}", "{\"a\":".repeat(10_000), "}".repeat(10_000)),
            "more than 128 levels",
        ),
        ("a: &a [*a]".into(), "inside what it stands for"),
        ("a: { <<: 1 }".into(), "takes a map"),
        ("[a]: b".into(), "a key must be text"),
        (
            "\u{7f}ELF\u{2}\0\0".into(),
            "1:5: error: this is a control character",
        ),
    ] {
        let found = lint(content);
        assert!(
            found.len() == 1 && found[0].contains(why),
            "{why}: {found:?}"
        );
    }
}

#[test]
fn no_cut_or_slip_in_a_file_panics() {
    let whole = documents(&[ROLLOUT, CANARY]);
    for at in 0..whole.len() {
        let (before, after) = whole.split_at(at);
        let slip = ["é", "[", "\n", "'", "- ", ": ", "&a ", "\n---\n", "%"][at % 9];
        for content in [before.to_owned(), format!("{before}{slip}{after}")] {
            tranche_manifests::plan(&[source("web.yaml", content)], &options(), None);
        }
    }
}

#[test]
fn a_space_that_only_looks_like_one_is_pointed_out() {
    let found = lint(edit(ROLLOUT, "apiVersion: ", "apiVersion:\u{a0}"));
    assert!(
        found[0].starts_with("1:12: error: this is a no-break space"),
        "{found:?}"
    );
}

#[test]
fn a_syntax_fault_is_an_error_only_in_a_document_of_ours() {
    for accepted_by_kubectl in [
        "args: [apply, -f, -]\n",
        "args: ['{{ .Values.a }}', -]\n",
        "a: \"it\\'s\"\n",
        "a: \"d\"#comment\n",
        "a: |#comment\n  x\n",
        "a:\n  b: [1,\n\t2]\n",
        "a: 1\na: 2\n",
    ] {
        let job = format!("apiVersion: batch/v1\nkind: Job\n{accepted_by_kubectl}");
        let content = documents(&[POLICY, &job, ROLLOUT]);
        let found = lint(&content);
        assert!(
            found.len() == 1 && found[0].contains(": warning: "),
            "{found:?}"
        );
        assert_eq!(plan(content)["policy"]["name"], "checks");
        for ours in [ROLLOUT, CANARY, POLICY] {
            let found = lint(format!("{accepted_by_kubectl}{ours}"));
            assert!(
                found[0].contains(": error: ") && !found[0].contains("template"),
                "{found:?}"
            );
        }
    }
    let unread = format!("{{}}\n{{\"a\": 1,}}\n{}", as_json(ROLLOUT));
    assert!(lint(unread)[0].starts_with("2:9: error: not valid JSON"));
}

#[test]
fn braces_that_are_text_are_not_blamed_for_a_syntax_fault() {
    let text = "data:\n  a: |\n    {{ template \"x\" . }}\n    b: '{{ template \"y\" . }}'\n";
    let broken = edit(CANARY, "  service", "   service");
    for (content, place) in [
        (documents(&[text, &broken]), "12:4"),
        (format!("{text}{broken}"), "11:4"),
    ] {
        let found = lint(content);
        assert!(
            found.len() == 1 && found[0].starts_with(&format!("{place}: error: not valid YAML")),
            "{found:?}"
        );
    }
}

#[test]
fn an_unrendered_document_hides_no_other() {
    let found = lint(documents(&[
        "a: [1\n",
        "b: {{ .Values.b }}\n",
        &edit(POLICY, "selector", "selectr"),
    ]));
    assert_eq!(found.len(), 3, "{found:?}");
    assert!(found[0].starts_with("1:4: warning: not valid YAML"));
    assert!(found[1].starts_with("3:4: error: this is an unrendered template"));
    assert!(found[2].starts_with("10:3: error: ReleasePolicy checks"));
}
