//! Steering a release without a change in Git.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use tranche_test_cluster::json::rolled_out;
use tranche_test_support::{App, World, step};

use crate::{column, ensure_share};

async fn tell(app: &App, verb: &str) -> Result<()> {
    app.tranche(verb, &[]).await?.ok().map(drop)
}

pub async fn an_abort_beats_a_promotion_of_unready_pods(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "hurry", &[step(20, None), step(60, None)]).await?;
    let traffic = app.traffic().await?;
    app.set_image("broken").await?;
    app.until("upgrading", |status| {
        status["currentStepState"] == "StepUpgrade"
    })
    .await?;
    tell(&app, "promote").await?;
    tell(&app, "abort").await?;
    app.until_ended(1, false).await?;
    assert_eq!(app.events("PromotionStarted").await?.len(), 0);
    app.verify_with(traffic).await
}

pub async fn one_command_promotes_a_release_that_was_paused_by_hand(
    world: Arc<World>,
) -> Result<()> {
    let app = App::serving(
        &world,
        "skip",
        &[step(20, None), step(40, None), step(60, None)],
    )
    .await?;
    let traffic = app.traffic().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    tell(&app, "pause").await?;
    app.approve().await?;
    let halted = app
        .until("Paused", |status| {
            status["conditions"][0]["reason"] == "Paused"
        })
        .await?;
    assert_eq!(
        halted["message"],
        "step 1 of 3: halted until `tranche resume`"
    );
    tell(&app, "resume").await?;
    app.until_paused(1, 2).await?;

    tell(&app, "pause").await?;
    tell(&app, "promote").await?;
    app.until_ended(1, true).await?;
    assert_eq!(
        column(&app.events("PromotionRequested").await?, "/actor"),
        ["admin"]
    );
    assert_eq!(app.events("StepStarted").await?.len(), 2);
    app.verify_with(traffic).await
}

pub async fn an_aborted_release_can_be_retried_and_undone(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "undo", &[step(40, None)]).await?;
    let traffic = app.traffic().await?;
    let stable = app.api().get(&app.deployment()).await?;
    let mut change = stable["spec"]["template"].clone();
    change["spec"]["containers"][0]["image"] = json!("app:v2");
    change["metadata"]["annotations"] = json!({"example.com/added": "by v2"});
    app.api()
        .patch(&app.deployment(), &json!({"spec": {"template": change}}))
        .await?;
    app.until_paused(1, 1).await?;
    tell(&app, "abort").await?;
    app.until_ended(1, false).await?;
    tell(&app, "retry").await?;
    app.until_paused(2, 1).await?;
    ensure_share(&traffic, "v2", 40.0).await?;

    let refused = app.kubectl(&["rollout", "undo", "deployment/web"]).await?;
    assert_eq!(refused.code, 1, "{refused:?}");
    tell(&app, "undo").await?;
    assert_eq!(app.until_ended(2, false).await?["phase"], "Healthy");
    let undone = app
        .api()
        .until(&app.deployment(), "rolled out", rolled_out)
        .await?;
    assert_eq!(undone["spec"], stable["spec"]);
    app.verify_with(traffic).await
}

pub async fn patching_the_next_step_jumps_forwards_and_backwards(world: Arc<World>) -> Result<()> {
    let steps = [
        json!({"replicas": 1}),
        step(20, None),
        step(60, None),
        step(80, None),
    ];
    let app = App::serving(&world, "jump", &steps).await?;
    let traffic = app.traffic().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    for (target, weight) in [(3, 60), (2, 20), (1, 0), (4, 80)] {
        let jump = json!({"status": {"canaryStatus": {"nextStepIndex": target}}});
        app.api().patch_status(&app.rollout(), &jump).await?;
        let status: Value = app.until_paused(1, target).await?;
        assert_eq!(status["tranche"]["weight"], weight);
    }
    ensure_share(&traffic, "v2", 80.0).await?;
    app.approve().await?;
    app.until_ended(1, true).await?;
    assert_eq!(
        column(&app.events("StepJumped").await?, "/data/to"),
        [3, 2, 1, 4]
    );
    app.verify_with(traffic).await
}

pub async fn scaling_never_waits_for_a_release(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "scale", &[step(40, None)]).await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    tell(&app, "pause").await?;
    app.api().delete(&app.route()).await?;
    app.kubectl(&["scale", "deployment/web", "--replicas=10"])
        .await?
        .ok()?;
    let grown = |found: &Value| found["status"]["availableReplicas"] == 10;
    app.api()
        .until(&app.deployment(), "ten pods", grown)
        .await?;
    app.until("a batch of four", |status| {
        status["canaryStatus"]["canaryReadyReplicas"] == 4
    })
    .await?;
    assert_eq!(
        column(&app.events("WorkloadScaled").await?, "/data"),
        [&json!({"from": 5, "to": 10})]
    );
    app.verify().await
}

pub async fn after_an_undo_the_same_manifest_is_held_again(world: Arc<World>) -> Result<()> {
    let mut app = App::new(&world, "again", &[step(40, None)]).await?;
    let id = |id| json!({"rollouts.kruise.io/rollout-id": id});
    app.manifests.deployment["metadata"]["annotations"] = id("1");
    app.deploy().await?;
    let mut next = app.manifests.deployment.clone();
    next["metadata"]["annotations"] = id("2");
    next["spec"]["template"]["spec"]["containers"][0]["image"] = json!("app:v2");
    app.apply(&next).await?;
    app.until_paused(1, 1).await?;
    tell(&app, "undo").await?;
    app.until_ended(1, false).await?;
    app.apply(&next).await?;
    app.until_paused(2, 1).await?;
    app.verify().await
}
