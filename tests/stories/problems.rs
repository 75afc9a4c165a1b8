//! What is missing or wrong is named, and mends by itself.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::json::{items, rolled_out};
use tranche_test_cluster::{ObjectRef, eventually, status_code};
use tranche_test_support::{App, World, step};

async fn until_blocked(app: &App, reason: &str, message: &str) -> Result<Value> {
    app.until(message, |status| {
        let mut conditions = items(&status["conditions"]).iter();
        conditions.any(|found| found["type"] == "Blocked" && found["reason"] == reason)
            && status["message"] == message
    })
    .await
}

pub async fn missing_objects_are_named_and_the_release_goes_on_once_they_exist(
    world: Arc<World>,
) -> Result<()> {
    let app = App::new(&world, "missing", &[step(40, None), step(60, Some(0))]).await?;
    app.apply(&app.manifests.rollout).await?;
    let status = until_blocked(&app, "WorkloadMissing", "Deployment web does not exist").await?;
    assert_eq!(status["phase"], "Initial");

    app.apply(&app.manifests.deployment).await?;
    app.api()
        .until(&app.deployment(), "rolled out", rolled_out)
        .await?;
    app.until("Healthy", |status| status["phase"] == "Healthy")
        .await?;
    assert_eq!(app.set_image("v2").await?["spec"]["paused"], true);
    app.until("Initializing", |status| {
        status["conditions"][0]["reason"] == "Initializing"
    })
    .await?;
    until_blocked(&app, "ServiceMissing", "Service web does not exist").await?;

    app.apply(&app.manifests.service).await?;
    until_blocked(&app, "RouteMissing", "HTTPRoute web does not exist").await?;
    let mut elsewhere = app.manifests.route.clone();
    elsewhere["spec"]["rules"][0]["backendRefs"][0]["name"] = json!("api");
    app.apply(&elsewhere).await?;
    let unrelated = "no rule of HTTPRoute web sends requests to Service web";
    until_blocked(&app, "RouteUnusable", unrelated).await?;
    app.apply(&app.manifests.route).await?;
    app.until_paused(1, 1).await?;

    // The same in the middle of a release, where an approval waits for the mending.
    app.api().delete(&app.route()).await?;
    until_blocked(&app, "RouteMissing", "HTTPRoute web does not exist").await?;
    app.approve().await?;
    app.apply(&app.manifests.route).await?;
    app.until_ended(1, true).await?;
    app.verify().await
}

pub async fn invalid_plans_are_refused_by_field(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "invalid", &[step(20, None)]).await?;
    let steps = |steps| json!({"spec": {"strategy": {"canary": {"steps": steps}}}});
    for (edit, complaint) in [
        (
            steps(json!([step(50, None), step(20, None)])),
            "steps[1].replicas: 20% is less than",
        ),
        (
            steps(json!([{"replicas": 1, "traffic": "lots"}])),
            r#"steps[0].traffic: "lots" is not a percentage"#,
        ),
        (
            json!({"spec": {"workloadRef": {"kind": "CronJob"}}}),
            "spec.workloadRef: apps/v1 CronJob",
        ),
    ] {
        let refusal = app.api().patch(&app.rollout(), &edit).await.unwrap_err();
        assert_eq!(status_code(&refusal), Some(422));
        let patch = [
            "patch",
            "rollout",
            "web",
            "--type=merge",
            "-p",
            &edit.to_string(),
        ];
        app.kubectl(&patch).await?.refused(1, complaint)?;
    }
    let mut second = app.manifests.rollout.clone();
    second["metadata"]["name"] = json!("second");
    let refusal = app.apply(&second).await.unwrap_err();
    ensure!(format!("{refusal:#}").contains("Deployment web already belongs to Rollout web"));
    app.verify().await
}

pub async fn a_stored_invalid_plan_affects_only_its_own_rollout(world: Arc<World>) -> Result<()> {
    world.daemon.start().await?;
    let sound = App::serving(&world, "sound", &[step(50, Some(0))]).await?;
    let app = App::serving(&world, "stored", &[step(50, None)]).await?;
    world.daemon.kill().await?;
    let validation = ObjectRef::new(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "",
        "tranche",
    );
    let mutation = ObjectRef {
        kind: "MutatingWebhookConfiguration".into(),
        ..validation.clone()
    };
    for configuration in [&validation, &mutation] {
        app.api()
            .patch(configuration, &json!({"webhooks": null}))
            .await?;
    }
    let steps = |steps| json!({"spec": {"strategy": {"canary": {"steps": steps}}}});
    let (rollout, odd) = (app.rollout(), steps(json!([{"replicas": "half"}])));
    eventually("admission to be off", || app.api().patch(&rollout, &odd)).await?;
    world.daemon.start().await?;

    let complaint =
        r#"spec.strategy.canary.steps[0].replicas: "half" is not a percentage such as "20%""#;
    until_blocked(&app, "InvalidPlan", complaint).await?;
    assert_eq!(app.set_image("v2").await?["spec"]["paused"], true);
    sound.set_image("v2").await?;
    sound.until_ended(1, true).await?;
    assert_eq!(app.events("BatchStarted").await?.len(), 0);

    app.api()
        .patch(&rollout, &steps(json!([step(50, Some(0))])))
        .await?;
    app.until_ended(1, true).await?;
    sound.verify().await?;
    app.verify().await
}
