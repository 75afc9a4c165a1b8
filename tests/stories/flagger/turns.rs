//! What interrupts a Canary's release, or follows a failed one.

use std::fs;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::json::text;
use tranche_test_cluster::{Kind, ObjectRef, samples};
use tranche_test_support::World;

use super::{Shop, autoscaler_ref, hook};
use crate::column;

fn start_slowly(shop: &mut Shop, seconds: u32) {
    shop.pod_spec()["containers"][0]["readinessProbe"] =
        json!({"initialDelaySeconds": seconds, "tcpSocket": {"port": 8080}});
}

pub async fn a_revision_that_arrives_during_promotion_gets_its_own_release(
    world: Arc<World>,
) -> Result<()> {
    let mut shop = Shop::new(&world, "gatewayapi:v1").await?;
    start_slowly(&mut shop, 3);
    shop.deploy().await?;
    let traffic = shop.traffic().await?;
    shop.set_image("v2").await?;
    let second = shop.until_phase(1, "WaitingPromotion").await?["lastAppliedSpec"].take();
    shop.approve().await?;
    assert_eq!(shop.set_image("v3").await?["spec"]["paused"], true);
    assert_eq!(
        shop.until_phase(2, "WaitingPromotion").await?["lastPromotedSpec"],
        second
    );
    shop.until_pods(&[("v2", 2), ("v3", 2)]).await?;

    shop.set_image("v4").await?;
    shop.until_phase(3, "WaitingPromotion").await?;
    shop.until_pods(&[("v2", 2), ("v4", 2)]).await?;
    assert_eq!(
        column(&shop.events("ReleaseEnded").await?, "/data/outcome"),
        ["Promoted", "Superseded"]
    );
    shop.verify_with(traffic).await
}

pub async fn the_target_serves_after_a_failed_promotion(
    world: Arc<World>,
    strategy: &str,
) -> Result<()> {
    let mut shop = Shop::new(&world, "gatewayapi:v1").await?;
    shop.manifests.deployment["spec"]["strategy"] = json!({ "type": strategy });
    // The other requests must follow too.
    shop.spec()["analysis"]["match"] = json!([{"headers": {"x-team": {"exact": "qa"}}}]);
    shop.deploy().await?;
    let traffic = shop.traffic().await?;
    shop.set_image("unpromotable").await?;
    shop.until_phase(1, "WaitingPromotion").await?;
    // Only now, so that a busy machine cannot make another wait miss it.
    let edited = shop.edit(json!({"progressDeadlineSeconds": 5})).await?;
    // A promotion keeps the plan that it began with, and the approval comes by another watch.
    let is_seen = |status: &Value| {
        status["tranche"]["observedGeneration"] == edited["metadata"]["generation"]
    };
    shop.until("up to date", is_seen).await?;
    shop.approve().await?;
    let failed = shop.until_phase(1, "Failed").await?;
    assert_eq!(failed["canaryWeight"], 100);
    ensure!(
        text(&failed["tranche"]["message"]).contains("0 of 2 are ready in Deployment web-primary"),
        "{failed:#}"
    );
    traffic.until_share("unpromotable", 100.0, 0.0).await?;

    shop.edit(json!({"progressDeadlineSeconds": null})).await?;
    shop.set_image("v3").await?;
    shop.promote(2).await?;
    shop.until_pods(&[("v3", 2)]).await?;
    shop.verify_with(traffic).await
}

pub async fn going_back_after_a_failure_starts_nothing(world: Arc<World>) -> Result<()> {
    let mut shop = Shop::new(&world, "gatewayapi:v1").await?;
    let load_test = hook(&shop.hooks, "rollout");
    shop.spec()["analysis"]["webhooks"] = json!([load_test]);
    shop.hooks.reply("/rollout", 500, "");
    shop.deploy().await?;
    let before = shop.until_pods(&[("v1", 2)]).await?;
    shop.set_image("v2").await?;
    shop.until_phase(1, "Failed").await?;
    shop.set_image("v1").await?;
    let status = shop.until_phase(1, "Initialized").await?;
    assert_eq!(status["lastAppliedSpec"], status["lastPromotedSpec"]);
    let after = shop.until_pods(&[("v1", 2)]).await?;
    assert_eq!(
        column(&after, "/metadata/uid"),
        column(&before, "/metadata/uid")
    );
    let history = world.cluster.history(&shop.namespace).await?;
    assert_eq!(
        history.values(Kind::Canary, "web", |found| found["status"]["failedChecks"]
            .as_u64()
            .unwrap_or(0)),
        [0, 1, 2, 0]
    );
    shop.verify().await
}

pub async fn a_deleted_primary_comes_back_on_the_stable_revision(world: Arc<World>) -> Result<()> {
    let mut shop = Shop::new(&world, "gatewayapi:v1").await?;
    let spread = json!([{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    shop.pod_spec()["topologySpreadConstraints"] = spread.clone();
    shop.deploy().await?;
    shop.set_image("v2").await?;
    shop.abort(1).await?;
    let first = shop.api().get(&shop.primary()).await?;
    shop.api().delete(&shop.primary()).await?;
    let is_new =
        |found: &Value| found.is_object() && found["metadata"]["uid"] != first["metadata"]["uid"];
    let second = shop
        .api()
        .until(&shop.primary(), "made again", is_new)
        .await?;
    assert_eq!(second["spec"], first["spec"]);

    // So does a target, with a revision of its own.
    shop.api().delete(&shop.workload()).await?;
    shop.until_told("Deployment web does not exist").await?;
    let mut target = shop.manifests.deployment.clone();
    target["spec"]["template"]["spec"]["containers"][0]["image"] = json!("app:v3");
    shop.apply(&target).await?;
    shop.promote(2).await?;
    shop.until_pods(&[("v3", 2)]).await?;

    // And so does the record of the stable template.
    shop.set_image("v4").await?;
    shop.abort(3).await?;
    shop.kubectl(&["delete", "controllerrevisions", "--all"])
        .await?
        .ok()?;
    let traffic = shop.traffic().await?;
    shop.until_names("apps/v1", "ControllerRevision", |names| names.len() == 1)
        .await?;
    shop.kubectl(&["delete", "canary/web", "--cascade=foreground"])
        .await?
        .ok()?;
    let pods = shop.until_pods(&[("v3", 2)]).await?;
    assert_eq!(
        column(&pods, "/spec/topologySpreadConstraints"),
        [&spread; 2]
    );
    shop.verify_with(traffic).await
}

pub async fn deletion_hands_back_the_stable_revision(
    world: Arc<World>,
    cascade: &str,
) -> Result<()> {
    let mut shop = Shop::new(&world, "nginx").await?;
    start_slowly(&mut shop, 2);
    // The primary's pods have this label too.
    shop.manifests.deployment["spec"]["template"]["metadata"]["labels"]["tier"] = json!("front");
    if cascade == "foreground" {
        shop.manifests.service["spec"]["selector"] = json!({"tier": "front"});
    }
    shop.spec()["autoscalerRef"] = autoscaler_ref("HorizontalPodAutoscaler");
    shop.apply(&samples::autoscaler(Kind::Deployment, "web"))
        .await?;
    shop.deploy_bare(2).await?;
    let (target, service) = (
        shop.api().get(&shop.workload()).await?,
        shop.api().get(&shop.service()).await?,
    );
    shop.deploy().await?;
    let traffic = shop.traffic().await?;
    shop.set_image("v2").await?;
    shop.abort(1).await?;
    shop.kubectl(&["delete", "canary/web", &format!("--cascade={cascade}")])
        .await?
        .ok()?;

    for (object, before) in [(shop.workload(), target), (shop.service(), service)] {
        let after = shop.api().get(&object).await?;
        assert_eq!(
            (&after["spec"], &after["metadata"]["labels"]),
            (&before["spec"], &before["metadata"]["labels"])
        );
        let annotations = after["metadata"]["annotations"].to_string();
        ensure!(
            ["tranche", "flagger", "flux"]
                .iter()
                .all(|ours| !annotations.contains(ours)),
            "{annotations}"
        );
    }
    for kind in [
        Kind::Deployment,
        Kind::Service,
        Kind::Ingress,
        Kind::HorizontalPodAutoscaler,
    ] {
        shop.until_names(kind.api_version(), kind.name(), |names| names == ["web"])
            .await?;
    }
    shop.until_names("apps/v1", "ControllerRevision", |names| names.is_empty())
        .await?;
    shop.until_pods(&[("v1", 2)]).await?;
    shop.verify_with(traffic).await
}

pub async fn deleting_the_namespace_mid_release_finishes(world: Arc<World>) -> Result<()> {
    let shop = Shop::serving(&world, "gatewayapi:v1").await?;
    shop.set_image("v2").await?;
    shop.until_phase(1, "WaitingPromotion").await?;
    let namespace = ObjectRef::new("v1", "Namespace", "", &shop.namespace);
    shop.api().delete(&namespace).await?;
    shop.api().until_gone(&namespace).await?;
    assert_eq!(shop.events("TeardownCompleted").await?.len(), 1);
    Ok(())
}

pub async fn an_approval_and_a_step_survive_a_crash_and_a_lost_log(
    world: Arc<World>,
) -> Result<()> {
    let mut shop = Shop::new(&world, "gatewayapi:v1").await?;
    let gates = ["confirm-rollout", "confirm-promotion"].map(|kind| hook(&shop.hooks, kind));
    shop.spec()["analysis"]["webhooks"] = json!(gates);
    shop.hooks.reply("/confirm-rollout", 403, "");
    shop.deploy().await?;
    let traffic = shop.traffic().await?;
    shop.set_image("v2").await?;
    shop.until_phase(1, "Waiting").await?;
    shop.approve().await?;
    world.daemon.restart().await?;
    shop.until_phase(1, "WaitingPromotion").await?;
    let before = shop.until_pods(&[("v1", 2), ("v2", 2)]).await?;

    world.daemon.kill().await?;
    fs::remove_dir_all(&world.daemon.data_dir)?;
    world.daemon.start().await?;
    shop.until_phase(1, "WaitingPromotion").await?;
    shop.tranche("pause", &[]).await?.ok()?;
    assert_eq!(shop.events("Adopted").await?.len(), 1);
    let after = shop.until_pods(&[("v1", 2), ("v2", 2)]).await?;
    assert_eq!(
        column(&after, "/metadata/uid"),
        column(&before, "/metadata/uid")
    );
    shop.tranche("resume", &[]).await?.ok()?;
    shop.promote(1).await?;

    shop.set_image("v3").await?;
    shop.until_phase(2, "Waiting").await?;
    shop.verify_with(traffic).await
}
