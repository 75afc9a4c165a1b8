//! Canaries that Flagger has initialised.

use std::sync::Arc;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tranche_test_cluster::json::{rolled_out, text};
use tranche_test_cluster::{Kind, ObjectRef, eventually, samples};
use tranche_test_support::{App, World};

use super::{KEPT_OFF, controller, ensure_unharmed, in_namespace, let_the_daemon_in, pods};
use crate::{column, ensure_share, flagger};

/// Of `{"mode":"old"}`, as Flagger works it out.
const CHECKSUM: &str = "fd95b64cf9025449";

/// Builds what Flagger does for a Canary whose pods read a ConfigMap, with the target at zero.
pub(super) async fn initialize(app: &App, canary: &Value, size: u32) -> Result<ObjectRef> {
    let (mut canary, name) = (canary.clone(), text(&canary["metadata"]["name"]).to_owned());
    canary["metadata"]["labels"] = json!({KEPT_OFF: "flagger"});
    let (reference, primary) = (app.apply(&canary).await?, format!("{name}-primary"));
    let owners = json!([controller(&app.api().get(&reference).await?)]);
    let config = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"mode": "old"}});
    let workload = |name: &str, size| {
        let mut workload = samples::deployment(name, size);
        let container = &mut workload["spec"]["template"]["spec"]["containers"][0];
        container["envFrom"] = json!([{"configMapRef": {"name": name}}]);
        workload
    };
    let service = |own: &str, selected: &str| {
        let mut service = samples::service(selected);
        service["metadata"]["name"] = json!(own);
        service
    };
    let mut stable = workload(&primary, size);
    stable["spec"]["template"]["metadata"]["annotations"] = json!({"flagger-id": "0b5ac1d4-6e0f", "kubectl.kubernetes.io/restartedAt": "2026-01-01T00:00:00Z"});
    let sides = [
        service(&primary, &primary),
        service(&format!("{name}-canary"), &name),
    ];
    for mut object in [config(&primary), stable, service(&name, &primary)]
        .into_iter()
        .chain(sides)
    {
        object["metadata"]["ownerReferences"] = owners.clone();
        app.apply(&object).await?;
    }
    for own in [config(&name), workload(&name, 0)] {
        app.apply(&own).await?;
    }
    let primary = Kind::Deployment.named(&app.namespace, &primary);
    app.api().until(&primary, "rolled out", rolled_out).await?;
    report(app, &reference, "Succeeded", 0).await?;
    Ok(reference)
}

async fn report(app: &App, canary: &ObjectRef, phase: &str, weight: u32) -> Result<()> {
    // Kubernetes keeps whole seconds, and Flagger looks at a template only after it has.
    let now = Timestamp::now().checked_add(SignedDuration::from_secs(2))?;
    let status = json!({"status": {
        "phase": phase,
        "canaryWeight": weight,
        "failedChecks": u32::from(phase == "Progressing"),
        "iterations": 0,
        "lastAppliedSpec": "5d8f7c6b94",
        "lastPromotedSpec": if phase == "Succeeded" { "5d8f7c6b94" } else { "78b4d5f9c6" },
        "lastTransitionTime": format!("{now:.0}"),
        "trackedConfigs": {format!("configmap/{}", canary.name): CHECKSUM},
    }});
    app.api().patch_status(canary, &status).await.map(drop)
}

async fn route(app: &App, weight: u32) -> Result<()> {
    let mut route = samples::http_route("web", &app.host);
    route["metadata"]["ownerReferences"] =
        json!([controller(&app.api().get(&app.rollout()).await?)]);
    let backend = |name, weight| json!({"name": name, "port": 80, "weight": weight});
    let backends = [
        backend("web-primary", 100 - weight),
        backend("web-canary", weight),
    ];
    route["spec"]["rules"] = json!([{ "backendRefs": backends }]);
    app.apply(&route).await.map(drop)
}

async fn until_phase(app: &App, phase: &str) -> Result<Value> {
    let is_ours =
        |status: &Value| status["phase"] == phase && status["tranche"]["checkpoint"].is_string();
    app.until(phase, is_ours).await
}

async fn primary(app: &App) -> Result<Value> {
    app.api()
        .get(&Kind::Deployment.named(&app.namespace, "web-primary"))
        .await
}

async fn until_taken_over(app: &App) -> Result<()> {
    eventually("the takeover to be on record", async || {
        ensure!(!app.events("WorkloadTakenOver").await?.is_empty());
        Ok(())
    })
    .await
}

pub async fn a_run_goes_on_from_its_weight_and_keeps_the_primary(world: Arc<World>) -> Result<()> {
    let (mut app, hooks) = flagger::shop(&world, "gatewayapi:v1").await?;
    let analysis = &mut app.manifests.rollout["spec"]["analysis"];
    analysis["stepWeights"] = json!([10, 30, 50]);
    let hook =
        |kind: &str| json!({"name": kind, "type": kind, "url": hooks.url(&format!("/{kind}"))});
    analysis["webhooks"] = json!([hook("pre-rollout"), hook("confirm-traffic-increase")]);
    hooks.reply("/confirm-traffic-increase", 403, "");
    let canary = initialize(&app, &app.manifests.rollout, 2).await?;
    // Flagger neither copies that nor counts it.
    let config = ObjectRef::new("v1", "ConfigMap", &app.namespace, "web");
    app.api()
        .patch(&config, &json!({"binaryData": {"logo": "AA=="}}))
        .await?;
    app.set_image("v2").await?;
    app.api()
        .patch(&app.workload(), &json!({"spec": {"replicas": 2}}))
        .await?;
    app.until_pods(&[("v1", 2), ("v2", 2)]).await?;
    route(&app, 30).await?;
    report(&app, &canary, "Progressing", 30).await?;
    let (traffic, before, stable) = (
        app.traffic().await?,
        pods(&app).await?,
        primary(&app).await?,
    );

    let_the_daemon_in(&app, &canary).await?;
    hooks.until_called("/confirm-traffic-increase", 1).await?;
    ensure_share(&traffic, "v2", 30.0).await?;
    let status = until_phase(&app, "Progressing").await?;
    assert_eq!(
        [&status["tranche"]["step"], &status["failedChecks"]],
        [3, 1]
    );
    assert_eq!(pods(&app).await?, before);
    assert_eq!(primary(&app).await?["spec"], stable["spec"]);

    hooks.reply("/confirm-traffic-increase", 200, "");
    until_phase(&app, "Succeeded").await?;
    app.until_pods(&[("v2", 2)]).await?;
    ensure!(hooks.calls("/pre-rollout").is_empty());
    let history = app.history().await?;
    for unwanted in ["ReleaseStarted", "DriftRepaired"] {
        ensure!(
            !column(&history, "/type").contains(&&json!(unwanted)),
            "{unwanted}"
        );
    }
    ensure_unharmed(&app, &traffic).await
}

pub async fn a_failed_revision_stays_back_there_and_back_again(world: Arc<World>) -> Result<()> {
    let (app, _hooks) = flagger::shop(&world, "gatewayapi:v1").await?;
    let canary = initialize(&app, &app.manifests.rollout, 2).await?;
    route(&app, 0).await?;
    app.set_image("v2").await?;
    report(&app, &canary, "Failed", 0).await?;
    let (traffic, before) = (app.traffic().await?, pods(&app).await?);
    let_the_daemon_in(&app, &canary).await?;
    until_phase(&app, "Failed").await?;
    until_taken_over(&app).await?;

    in_namespace(&app, "uninstall --to flagger").await?.ok()?;
    let left = app.api().get(&canary).await?;
    assert_eq!(left["status"]["phase"], "Initializing");
    assert_eq!(
        [&left["status"]["tranche"], &left["metadata"]["finalizers"]],
        [&Value::Null; 2]
    );
    for (api_version, kind) in [
        ("apps/v1", "Deployment"),
        ("apps/v1", "ControllerRevision"),
        ("v1", "Service"),
    ] {
        let all = app.api().list(api_version, kind, &app.namespace).await?;
        let marks = json!(column(&all, "/metadata/annotations")).to_string();
        ensure!(!marks.contains("tranche.dev/"), "{marks}");
    }
    report(&app, &canary, "Initialized", 0).await?;
    in_namespace(&app, "uninstall --to flagger").await?.ok()?;
    assert_eq!(app.api().get(&canary).await?["status"]["phase"], "Failed");

    let_the_daemon_in(&app, &canary).await?;
    assert_eq!(until_phase(&app, "Failed").await?["tranche"]["release"], 2);
    // The stable template was worked out from the primary, and is known when it comes back.
    app.set_image("v1").await?;
    until_phase(&app, "Initialized").await?;
    assert_eq!(pods(&app).await?, before);
    ensure!(app.events("ReleaseStarted").await?.is_empty());
    ensure_unharmed(&app, &traffic).await
}

pub async fn a_template_that_came_after_a_failure_is_released_by_a_retry(
    world: Arc<World>,
) -> Result<()> {
    let (app, _hooks) = flagger::shop(&world, "gatewayapi:v1").await?;
    let canary = initialize(&app, &app.manifests.rollout, 2).await?;
    route(&app, 0).await?;
    let failed = json!({"phase": "Failed", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    app.api()
        .patch_status(&canary, &json!({ "status": failed }))
        .await?;
    app.set_image("v3").await?;
    app.api().until(&app.workload(), "seen", rolled_out).await?;
    let_the_daemon_in(&app, &canary).await?;
    until_phase(&app, "Failed").await?;
    app.tranche("retry", &[]).await?.ok()?;
    until_phase(&app, "WaitingPromotion").await.map(drop)
}

pub async fn a_failed_promotion_is_left_by_way_of_the_primary(world: Arc<World>) -> Result<()> {
    let (app, _hooks) = flagger::shop(&world, "gatewayapi:v1").await?;
    let canary = initialize(&app, &app.manifests.rollout, 2).await?;
    run_both_at(&app, "unpromotable").await?;
    report(&app, &canary, "Failed", 100).await?;
    let traffic = app.traffic().await?;
    let_the_daemon_in(&app, &canary).await?;
    until_taken_over(&app).await?;
    until_phase(&app, "Failed").await?;
    let refusal = in_namespace(&app, "uninstall --unreleased=undo").await?;
    ensure!(
        refusal.code == 1 && refusal.stdout.contains("no record"),
        "{refusal:?}"
    );

    app.set_image("v3").await?;
    until_the_primary_is_awaited(&app).await?;
    let mend = ["set", "image", "deployment/web-primary", "app=app:v1"];
    app.kubectl(&mend).await?.ok()?;
    until_phase(&app, "WaitingPromotion").await?;
    app.until_pods(&[("v1", 2), ("v3", 2)]).await?;
    ensure_unharmed(&app, &traffic).await
}

pub async fn flaggers_share_does_not_return_to_a_primary_without_pods(
    world: Arc<World>,
) -> Result<()> {
    let (app, _hooks) = flagger::shop(&world, "gatewayapi:v1").await?;
    let canary = initialize(&app, &app.manifests.rollout, 2).await?;
    run_both_at(&app, "unpromotable").await?;
    app.set_image("v2").await?;
    app.api()
        .until(&app.workload(), "rolled out", rolled_out)
        .await?;
    report(&app, &canary, "Progressing", 100).await?;
    app.api()
        .patch_status(&canary, &json!({"status": {"failedChecks": 99}}))
        .await?;
    let traffic = app.traffic().await?;
    let_the_daemon_in(&app, &canary).await?;
    until_the_primary_is_awaited(&app).await?;
    ensure_share(&traffic, "v2", 100.0).await?;

    app.set_image("v3").await?;
    let waits =
        |status: &Value| status["tranche"]["workload"]["revision"] != status["tranche"]["revision"];
    app.until("aware of the fix", waits).await?;
    ensure_share(&traffic, "v2", 100.0).await
}

pub async fn a_fix_is_released_though_the_primary_has_no_pod(world: Arc<World>) -> Result<()> {
    let (app, _hooks) = flagger::shop(&world, "gatewayapi:v1").await?;
    let canary = initialize(&app, &app.manifests.rollout, 2).await?;
    run_both_at(&app, "unpromotable").await?;
    route(&app, 30).await?;
    report(&app, &canary, "Progressing", 30).await?;
    let before_the_fix = json!({"status": {"lastTransitionTime": "2020-01-01T00:00:00Z"}});
    app.api().patch_status(&canary, &before_the_fix).await?;
    app.set_image("v3").await?;
    app.api()
        .until(&app.workload(), "rolled out", rolled_out)
        .await?;
    let_the_daemon_in(&app, &canary).await?;
    until_phase(&app, "WaitingPromotion").await.map(drop)
}

/// The target has all the traffic, and the primary no ready pod.
async fn run_both_at(app: &App, tag: &str) -> Result<()> {
    app.set_image(tag).await?;
    app.api()
        .patch(&app.workload(), &json!({"spec": {"replicas": 2}}))
        .await?;
    app.until_pods(&[("v1", 2), (tag, 2)]).await?;
    route(app, 100).await?;
    let mut template = primary(app).await?["spec"]["template"].take();
    template["spec"]["containers"][0]["image"] = json!(format!("app:{tag}"));
    let strategy = json!({"type": "Recreate", "rollingUpdate": null});
    let spec = json!({"spec": {"template": template, "strategy": strategy}});
    let primary = Kind::Deployment.named(&app.namespace, "web-primary");
    app.api().patch(&primary, &spec).await?;
    let is_stuck = |it: &Value| {
        it["status"]["updatedReplicas"] == 2 && it["status"]["readyReplicas"].is_null()
    };
    app.api().until(&primary, "stuck", is_stuck).await.map(drop)
}

async fn until_the_primary_is_awaited(app: &App) -> Result<()> {
    let waits = |status: &Value| {
        text(&status["tranche"]["message"]).contains("web-primary has no ready endpoint")
    };
    app.until("waiting for the primary", waits).await.map(drop)
}

/// Its primary has been scaled by itself.
pub async fn a_suspended_run_is_guarded_and_its_primary_left_alone(
    world: Arc<World>,
) -> Result<()> {
    let (mut app, _hooks) = flagger::shop(&world, "gatewayapi:v1").await?;
    app.manifests.rollout["spec"]["suspend"] = json!(true);
    let canary = initialize(&app, &app.manifests.rollout, 3).await?;
    app.set_image("v2").await?;
    app.api()
        .patch(&app.workload(), &json!({"spec": {"replicas": 1}}))
        .await?;
    app.until_pods(&[("v1", 3), ("v2", 1)]).await?;
    route(&app, 30).await?;
    report(&app, &canary, "Progressing", 30).await?;
    let (traffic, before) = (app.traffic().await?, pods(&app).await?);
    let_the_daemon_in(&app, &canary).await?;
    until_taken_over(&app).await?;

    app.set_image("v3").await?;
    assert_eq!(
        app.api().get(&app.workload()).await?["spec"]["paused"],
        true
    );
    assert_eq!(pods(&app).await?, before);
    app.set_image("v2").await?;
    app.api()
        .patch(&canary, &json!({"spec": {"suspend": false}}))
        .await?;
    until_phase(&app, "WaitingPromotion").await?;
    assert_eq!(primary(&app).await?["spec"]["replicas"], 3);
    ensure_unharmed(&app, &traffic).await
}

pub async fn a_size_that_came_with_the_release_reaches_the_primary(
    world: Arc<World>,
) -> Result<()> {
    let (app, _hooks) = flagger::shop(&world, "gatewayapi:v1").await?;
    let canary = initialize(&app, &app.manifests.rollout, 1).await?;
    app.set_image("v2").await?;
    app.api()
        .patch(&app.workload(), &json!({"spec": {"replicas": 3}}))
        .await?;
    app.until_pods(&[("v1", 1), ("v2", 3)]).await?;
    route(&app, 30).await?;
    report(&app, &canary, "Progressing", 30).await?;
    let_the_daemon_in(&app, &canary).await?;
    app.until_pods(&[("v1", 3), ("v2", 3)]).await.map(drop)
}

pub async fn a_refused_canary_keeps_flaggers_status(world: Arc<World>) -> Result<()> {
    let (app, _hooks) = flagger::shop(&world, "linkerd").await?;
    let canary = initialize(&app, &app.manifests.rollout, 1).await?;
    let before = app.api().get(&canary).await?;
    let_the_daemon_in(&app, &canary).await?;
    let is_told = |status: &Value| {
        text(&status["tranche"]["message"]).contains("not taken it over from Flagger")
    };
    app.until("refused", is_told).await?;
    let mut after = app.api().get(&canary).await?;
    tranche_test_cluster::json::remove(&mut after["status"], "tranche");
    assert_eq!(
        (&after["status"], &after["metadata"]["finalizers"]),
        (&before["status"], &Value::Null)
    );

    let refusal = in_namespace(&app, "uninstall").await?;
    ensure!(
        refusal.code == 1 && refusal.stdout.contains("no Flagger runs"),
        "{refusal:?}"
    );

    let mended = json!({"spec": {"provider": "kubernetes"}});
    app.api().patch(&canary, &mended).await?;
    until_phase(&app, "Initialized").await?;
    until_taken_over(&app).await
}
