//! `tranche uninstall --to`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::json::text;
use tranche_test_cluster::{Kind, MockServer, ObjectRef};
use tranche_test_support::{App, World, step};

use super::uninstall::{ensure_done, outcomes};
use super::{as_a_peer, ensure_unharmed, let_the_daemon_in, pods};
use crate::policy::deploy_under;
use crate::{column, ensure_share, flagger};

async fn ensure_refused(app: &App, flags: &str, why: &str) -> Result<()> {
    let (code, all) = outcomes(app, flags).await?;
    ensure!(code == 1 && text(&all[0]["message"]).contains(why), "{all}");
    Ok(())
}

pub async fn a_release_is_left_as_kruise_resumes_it(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "to-kruise", &[step(20, None), step(40, None)]).await?;
    let traffic = app.traffic().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    let before = pods(&app).await?;
    app.tranche("pause", &[]).await?.ok()?;
    assert_eq!(outcomes(&app, "--to kruise").await?.0, 1);
    app.tranche("resume", &[]).await?.ok()?;

    ensure_done(&app, "--to kruise").await?;
    let status = &app.api().get(&app.rollout()).await?["status"];
    let steps = &status["canaryStatus"];
    assert_eq!(status["tranche"], Value::Null);
    assert_eq!(
        [&steps["canaryRevision"], &steps["currentStepState"]],
        ["", "StepPaused"]
    );
    assert_eq!(
        app.api().get(&app.route()).await?["metadata"]["annotations"],
        Value::Null
    );
    let all = app.api().list("v1", "Pod", &app.namespace).await?;
    let named = column(&all, "/metadata/labels/controller-revision-hash");
    assert_eq!(named, [&Value::Null; 6]);
    assert_eq!(
        outcomes(&app, "--to kruise").await?.1[0]["outcome"],
        "skipped"
    );
    let shown = ObjectRef::new(
        "rollouts.kruise.io/v1beta1",
        "BatchRelease",
        &app.namespace,
        "web",
    );
    let hashed = json!({"status": {"updateRevision": "6bd5c9f7d8"}});
    as_a_peer(&app).await?.patch_status(&shown, &hashed).await?;
    ensure_done(&app, "--to kruise").await?;
    let status = &app.api().get(&app.rollout()).await?["status"];
    assert_eq!(status["canaryStatus"]["canaryRevision"], "6bd5c9f7d8");

    // The log has the release as it was left, and must not be gone by.
    let_the_daemon_in(&app, &app.rollout()).await?;
    app.until_paused(2, 1).await?;
    ensure_share(&traffic, "v2", 20.0).await?;
    assert_eq!(pods(&app).await?, before);
    app.tranche("abort", &[]).await?.ok()?;
    app.until_ended(2, false).await?;
    ensure_refused(&app, "--to kruise", "was aborted").await?;
    ensure_unharmed(&app, &traffic).await
}

pub async fn the_checks_that_a_release_began_with_are_not_left_out(
    world: Arc<World>,
) -> Result<()> {
    let (app, hooks) = (
        App::new(&world, "gated", &[step(20, None)]).await?,
        MockServer::start().await?,
    );
    hooks.reply("/rollout", 200, "");
    let hook = json!({"name": "load", "type": "rollout", "url": hooks.url("/rollout")});
    let policy = deploy_under(
        &app,
        json!({"analysis": {"interval": "1s", "webhooks": [hook]}}),
    )
    .await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    app.api().delete(&policy).await?;
    ensure_refused(&app, "--to kruise", "without the checks").await?;
    let (code, all) = outcomes(&app, "--to kruise --unreleased=ship --dry-run").await?;
    ensure!(code == 0, "{all}");
    Ok(())
}

pub async fn the_primary_keeps_the_configs_that_it_reads(world: Arc<World>) -> Result<()> {
    let (mut app, _hooks) = flagger::shop(&world, "gatewayapi:v1").await?;
    let container = &mut app.manifests.deployment["spec"]["template"]["spec"]["containers"][0];
    container["envFrom"] = json!([{"configMapRef": {"name": "web"}}]);
    app.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}}))
        .await?;
    app.apply_manifests().await?;
    app.until("initialised", |status| status["phase"] == "Initialized")
        .await?;
    app.set_image("v2").await?;
    app.until("waiting", |status| status["phase"] == "WaitingPromotion")
        .await?;
    app.tranche("abort", &[]).await?.ok()?;
    app.until("failed", |status| status["phase"] == "Failed")
        .await?;
    app.until_pods(&[("v1", 2)]).await?;

    let suspended = |it: bool| json!({"spec": {"suspend": it}});
    app.api().patch(&app.rollout(), &suspended(true)).await?;
    ensure_refused(&app, "--to flagger", "is suspended").await?;
    app.api().patch(&app.rollout(), &suspended(false)).await?;
    ensure_done(&app, "--to flagger").await?;
    let primary = app
        .api()
        .get(&Kind::Deployment.named(&app.namespace, "web-primary"))
        .await?;
    let read =
        &primary["spec"]["template"]["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"];
    let configs = app.api().list("v1", "ConfigMap", &app.namespace).await?;
    ensure!(
        read != "web" && column(&configs, "/metadata/name").contains(&read),
        "{read}"
    );
    Ok(())
}
