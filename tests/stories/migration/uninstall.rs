//! `tranche uninstall`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::json::{items, name, remove, rolled_out, text};
use tranche_test_cluster::{Kind, eventually, samples};
use tranche_test_support::{App, Style, World, step};

use super::{ensure_unharmed, in_namespace, let_the_daemon_in};
use crate::{column, ensure_share, flagger};

pub(super) async fn outcomes(app: &App, flags: &str) -> Result<(i32, Value)> {
    let output = in_namespace(app, &format!("uninstall -o json --timeout=90s {flags}")).await?;
    ensure!(output.stderr.is_empty(), "{output:?}");
    let mut report: Value = serde_json::from_str(&output.stdout)?;
    Ok((output.code, report["rollouts"].take()))
}

pub(super) async fn ensure_done(app: &App, flags: &str) -> Result<()> {
    let (code, all) = outcomes(app, flags).await?;
    ensure!(code == 0 && all[0]["outcome"] == "done", "{all}");
    Ok(())
}

pub async fn an_unreleased_revision_is_refused_and_can_be_undone(world: Arc<World>) -> Result<()> {
    let app = App::new(&world, "leaving", &[step(40, None)])
        .await?
        .in_style(Style::Partition);
    app.deploy().await?;
    let (traffic, own) = (app.traffic().await?, app.api().get(&app.workload()).await?);
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;

    let (code, refused) = outcomes(&app, "--unreleased=refuse").await?;
    assert_eq!((code, &refused[0]["outcome"]), (1, &json!("refused")));
    ensure!(
        text(&refused[0]["message"]).ends_with("has not passed step 1"),
        "{refused}"
    );
    ensure!(
        text(&refused[0]["advice"]).contains("tranche undo"),
        "{refused}"
    );
    let (code, dry) = outcomes(&app, "--unreleased=ship --dry-run").await?;
    assert_eq!((code, &dry[0]["outcome"]), (0, &json!("ready")));
    assert_eq!(
        outcomes(&app, "--unreleased=ship -l team=other").await?,
        (0, json!([]))
    );
    assert_eq!(
        app.api().get(&app.rollout()).await?["metadata"]["labels"],
        Value::Null
    );

    ensure_done(&app, "--unreleased=undo").await?;
    app.until_pods(&[("v1", 5)]).await?;
    let (workload, rollout) = (
        app.api().get(&app.workload()).await?,
        app.api().get(&app.rollout()).await?,
    );
    assert_eq!(workload["spec"], own["spec"]);
    assert_eq!(
        [
            &workload["metadata"]["labels"],
            &rollout["metadata"]["finalizers"]
        ],
        [&Value::Null; 2]
    );
    let route = app.api().get(&app.route()).await?;
    assert_eq!(route["spec"]["rules"][0]["backendRefs"][1], Value::Null);
    app.set_image("v3").await?;
    app.until_pods(&[("v3", 5)]).await?;

    app.api()
        .until(&app.workload(), "rolled out", rolled_out)
        .await?;
    let_the_daemon_in(&app, &app.rollout()).await?;
    app.until("managed again", |status| status["phase"] == "Healthy")
        .await?;
    app.set_image("v4").await?;
    app.until_paused(2, 1).await?;
    ensure_unharmed(&app, &traffic).await
}

pub async fn a_canary_leaves_its_address_with_nothing_running(world: Arc<World>) -> Result<()> {
    let (mut app, _hooks) = flagger::shop(&world, "gatewayapi:v1").await?;
    (app.manifests.service, app.manifests.route) = (Value::Null, Value::Null);
    let scaler = samples::autoscaler(Kind::Deployment, "web");
    app.manifests.rollout["spec"]["autoscalerRef"] =
        json!({"apiVersion": scaler["apiVersion"], "kind": scaler["kind"], "name": "web"});
    app.apply(&scaler).await?;
    app.apply_manifests().await?;
    app.until("initialised", |status| status["phase"] == "Initialized")
        .await?;
    let traffic = app.traffic().await?;
    app.set_image("v2").await?;
    app.until("waiting", |status| status["phase"] == "WaitingPromotion")
        .await?;

    world.kill().await?;
    let done = ensure_done(&app, "--unreleased=undo").await;
    world.start().await?;
    done?;
    app.api().delete(&app.rollout()).await?;
    app.api().until_gone(&app.rollout()).await?;
    app.until_pods(&[("v1", 2)]).await?;
    ensure_share(&traffic, "v1", 100.0).await?;
    let kinds = [Kind::Deployment, Kind::Service, Kind::HttpRoute];
    let kinds = kinds.map(|kind| (kind.api_version(), kind.name()));
    for (version, kind) in kinds
        .into_iter()
        .chain([("autoscaling/v2", "HorizontalPodAutoscaler")])
    {
        let all = app.api().list(version, kind, &app.namespace).await?;
        assert_eq!(Vec::from_iter(all.iter().map(name)), ["web"], "{kind}");
        assert_eq!(
            column(&all, "/metadata/ownerReferences"),
            [&Value::Null],
            "{kind:?}"
        );
    }
    ensure_unharmed(&app, &traffic).await
}

pub async fn an_abort_that_no_daemon_has_recorded_counts(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "aborted", &[step(20, None)]).await?;
    let traffic = app.traffic().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    world.kill().await?;
    let story = async {
        let way_out = format!("--direct -n {}`", app.namespace);
        (app.tranche("abort", &["--timeout=1s"]).await?).refused(1, &way_out)?;
        app.tranche("abort", &["--direct"]).await?.ok()?;
        for (flags, why) in [("--to kruise", "is ending"), ("--dry-run", "was aborted")] {
            let (code, all) = outcomes(&app, flags).await?;
            ensure!(
                code == 1 && text(&all[0]["message"]).ends_with(why),
                "{all}"
            );
        }
        ensure_done(&app, "--unreleased=undo").await
    };
    let done = story.await;
    world.start().await?;
    done?;
    app.until_pods(&[("v1", 5)]).await?;
    ensure_unharmed(&app, &traffic).await
}

pub async fn a_canary_is_handed_back_by_the_flags_that_shaped_it(world: Arc<World>) -> Result<()> {
    let (mut app, _hooks) = flagger::shop(&world, "nginx").await?;
    remove(&mut app.manifests.rollout["spec"], "provider");
    let container = &mut app.manifests.deployment["spec"]["template"]["spec"]["containers"][0];
    container["envFrom"] = json!([{"configMapRef": {"name": "web"}}]);
    app.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}}))
        .await?;
    let flags = [
        "--ingress-annotations-prefix=custom.example.com",
        "--enable-config-tracking=false",
        "--mesh-provider=nginx",
    ];
    world.daemon.restart_with_flags(&flags).await?;
    let story = async {
        app.apply_manifests().await?;
        app.until("initialised", |status| status["phase"] == "Initialized")
            .await?;
        ensure_done(&app, "--unreleased=refuse").await
    };
    let done = story.await;
    world.daemon.restart().await?;
    done?;
    let history = world.cluster.history(&app.namespace).await?;
    let mut versions = (history.changes.iter())
        .filter(|it| it.kind == Kind::Ingress && name(&it.object) == "web-canary")
        .map(|it| &it.object["metadata"]["annotations"]["custom.example.com/canary"])
        .peekable();
    ensure!(versions.peek().is_some() && versions.all(|it| it == "true"));
    let ingresses = app
        .api()
        .list("networking.k8s.io/v1", "Ingress", &app.namespace)
        .await?;
    assert_eq!(Vec::from_iter(ingresses.iter().map(name)), ["web"]);
    let pods = app.until_pods(&[("v1", 2)]).await?;
    assert_eq!(
        column(&pods, "/spec/containers/0/envFrom/0/configMapRef/name"),
        ["web"; 2]
    );
    Ok(())
}

pub async fn none_is_taken_from_the_daemon_unless_all_can_be(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "all-or-none", &[step(20, None)]).await?;
    let mut other = app.manifests.rollout.clone();
    (
        other["metadata"]["name"],
        other["spec"]["workloadRef"]["name"],
    ) = (json!("other"), json!("other"));
    app.apply(&other).await?;
    let of_kind = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": app.namespace}, "spec": spec});
    let rule = json!({"apiGroups": ["rollouts.kruise.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["rollouts"], "resourceNames": ["other"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": app.namespace}});
    let no_labels =
        json!({"expression": "!has(object.metadata.labels)", "message": "no labels here"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule], "namespaceSelector": here}, "validations": [no_labels]});
    let binding = json!({"policyName": app.namespace, "validationActions": ["Deny"]});
    for object in [
        of_kind("ValidatingAdmissionPolicy", policy),
        of_kind("ValidatingAdmissionPolicyBinding", binding),
    ] {
        app.api().apply("", &object).await?;
    }
    eventually("the policy to apply", async || {
        let label = ["label", "rollout/other", "a=b", "--dry-run=server"];
        app.kubectl(&label).await?.refused(1, "no labels here")
    })
    .await?;

    (in_namespace(&app, "uninstall").await?).refused(1, "no labels here")?;
    let rollout = app.api().get(&app.rollout()).await?;
    assert_eq!(rollout["metadata"]["labels"], Value::Null);
    app.set_image("v2").await?;
    app.until_paused(1, 1).await.map(drop)
}

pub async fn shared_routes_are_restored_with_their_last_rollout(world: Arc<World>) -> Result<()> {
    let mut app = App::new(
        &world,
        "leaving-shared",
        &[json!({"replicas": 1, "pause": {}})],
    )
    .await?;
    let own = samples::virtual_service("web");
    let reference = json!({"apiVersion": own["apiVersion"], "kind": own["kind"], "name": "web"});
    let shared = json!({
        "apiVersion": "rollouts.kruise.io/v1alpha1",
        "kind": "TrafficRouting",
        "metadata": {"name": "shared"},
        "spec": {"objectRef": [{"service": "web", "customNetworkRefs": [reference]}], "strategy": {"weight": 10}},
    });
    remove(app.strategy(), "trafficRoutings");
    app.strategy()["trafficRoutingRef"] = json!("shared");
    let (route, shared) = (app.apply(&own).await?, app.apply(&shared).await?);
    app.deploy().await?;
    let traffic = app.traffic().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    assert_ne!(app.api().get(&route).await?["spec"], own["spec"]);

    // Under Kruise, they are not ours to restore.
    ensure_done(&app, "--to kruise").await?;
    let (_, theirs) = outcomes(&app, "--dry-run").await?;
    assert_eq!(column(items(&theirs), "/kind"), ["Rollout"]);
    for object in [&shared, &app.rollout()] {
        let_the_daemon_in(&app, object).await?;
    }
    app.until_paused(2, 1).await?;

    ensure_done(&app, "--unreleased=ship").await?;
    app.until_pods(&[("v2", 5)]).await?;
    assert_eq!(app.api().get(&route).await?["spec"], own["spec"]);
    assert_eq!(
        app.api().get(&shared).await?["metadata"]["finalizers"],
        Value::Null
    );
    ensure_unharmed(&app, &traffic).await
}
