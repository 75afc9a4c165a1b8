//! Traffic while the stable side shrinks and comes back.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use tranche_test_cluster::json::name;
use tranche_test_cluster::{Kind, ObjectRef};
use tranche_test_support::{App, World};

use super::partitioned;
use crate::{column, ensure_share, until_message};

fn start_slowly(app: &mut App, seconds: u32) {
    let probe = json!({"tcpSocket": {"port": 8080}, "initialDelaySeconds": seconds});
    app.manifests.deployment["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = probe;
}

pub async fn a_newer_revision_waits_until_the_old_pods_can_take_the_load(
    world: Arc<World>,
) -> Result<()> {
    let mut app = partitioned(
        &world,
        "shrunk",
        &[json!({"replicas": 3, "traffic": "80%"})],
    )
    .await?;
    start_slowly(&mut app, 4);
    app.deploy().await?;
    let traffic = app.traffic().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    app.until_pods(&[("v1", 2), ("v2", 3)]).await?;
    app.set_image("v3").await?;
    until_message(&app, "2 of 5 old pods take requests").await?;
    app.until_paused(2, 1).await?;

    let weights = world
        .cluster
        .history(&app.namespace)
        .await?
        .weights("web", "web-canary");
    // v2 falls at once to the share of the pods that stable lacks, and v3 starts from nothing.
    assert_eq!(weights[..3], [None, Some(80), Some(60)]);
    assert_eq!(weights[weights.len() - 2..], [None, Some(80)]);
    app.verify_with(traffic).await
}

pub async fn an_unready_old_pod_neither_strands_traffic_nor_blocks_a_newer_revision(
    world: Arc<World>,
) -> Result<()> {
    let app = partitioned(
        &world,
        "unready",
        &[json!({"replicas": 2, "traffic": "30%"})],
    )
    .await?;
    app.deploy().await?;
    let traffic = app.traffic().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    app.until_pods(&[("v1", 3), ("v2", 2)]).await?;
    app.make_a_pod_unready("v1").await?;
    app.set_image("v3").await?;
    app.until_paused(2, 1).await?;
    app.until_pods(&[("v1", 3), ("v3", 2)]).await?;
    app.verify_with(traffic).await
}

pub async fn new_pods_that_alone_answer_outlast_an_abort_until_a_fix_replaces_them(
    world: Arc<World>,
) -> Result<()> {
    for step in [
        json!({"replicas": 1}),
        json!({"replicas": 1, "traffic": "50%"}),
    ] {
        let is_pinned = !step["traffic"].is_null();
        let mut app = partitioned(&world, "down", &[step]).await?;
        let spec = &mut app.manifests.deployment["spec"];
        spec["replicas"] = json!(2);
        spec["strategy"]["rollingUpdate"] = json!({"maxSurge": 0, "maxUnavailable": 1});
        app.deploy().await?;
        app.set_image("v2").await?;
        app.until_paused(1, 1).await?;
        app.until_pods(&[("v1", 1), ("v2", 1)]).await?;
        app.make_a_pod_unready("v1").await?;
        let sets = || app.api().list("apps/v1", "ReplicaSet", &app.namespace);
        app.tranche("abort", &[]).await?.ok()?;
        let wait = match is_pinned {
            true => "has no ready endpoint to take the traffic back",
            false => "0 of 2 old pods are ready",
        };
        until_message(&app, wait).await?;
        assert_eq!(column(&sets().await?, "/spec/replicas"), [1, 1]);

        app.set_image("v3").await?;
        app.until_paused(2, 1).await?;
        app.approve().await?;
        app.until_ended(2, true).await?;
        app.until_pods(&[("v3", 2)]).await?;
        app.verify().await?;
    }
    Ok(())
}

pub async fn a_step_without_traffic_lets_requests_follow_the_pods(world: Arc<World>) -> Result<()> {
    let steps = [
        json!({"replicas": 1, "traffic": "50%"}),
        json!({"replicas": 3}),
        json!({"replicas": 4, "traffic": "90%"}),
    ];
    let app = partitioned(&world, "merge", &steps).await?;
    app.deploy().await?;
    let traffic = app.traffic().await?;
    app.set_image("v2").await?;
    for (step, share) in [(1, 50.0), (2, 60.0), (3, 90.0)] {
        app.until_paused(1, step).await?;
        ensure_share(&traffic, "v2", share).await?;
        app.approve().await?;
    }
    app.until_ended(1, true).await?;
    app.verify_with(traffic).await
}

pub async fn without_room_to_surge_old_pods_take_the_places_of_new_ones(
    world: Arc<World>,
) -> Result<()> {
    for surge in [0, 1] {
        let mut app =
            partitioned(&world, "quota", &[json!({"replicas": 3, "traffic": "60%"})]).await?;
        app.manifests.deployment["spec"]["strategy"]["rollingUpdate"] =
            json!({"maxSurge": surge, "maxUnavailable": 1});
        app.deploy().await?;
        let traffic = app.traffic().await?;
        app.set_image("v2").await?;
        app.until_paused(1, 1).await?;
        app.until_pods(&[("v1", 2), ("v2", 3)]).await?;
        let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "pods"}, "spec": {"hard": {"pods": "5"}}});
        let quota = app.apply(&quota).await?;
        app.api()
            .until(&quota, "full", |found| {
                found["status"]["used"]["pods"] == "5"
            })
            .await?;
        app.tranche("abort", &[]).await?.ok()?;
        tokio::select! {
            ended = app.until_ended(1, false) => drop(ended?),
            failed = retry_when_there_is_room(&app, &quota) => failed?,
        }
        traffic.until_share("v1", 100.0, 0.0).await?;
        app.verify_with(traffic).await?;
    }
    Ok(())
}

/// A ReplicaSet that its quota refused waits ever longer to try again, unless it changes.
async fn retry_when_there_is_room(app: &App, quota: &ObjectRef) -> Result<()> {
    let mut seen = Value::Null;
    loop {
        let has_room = |found: &Value| {
            found["status"]["used"]["pods"] != "5" && found["metadata"]["resourceVersion"] != seen
        };
        seen =
            app.api().until(quota, "room", has_room).await?["metadata"]["resourceVersion"].take();
        for set in app
            .api()
            .list("apps/v1", "ReplicaSet", &app.namespace)
            .await?
        {
            let set = Kind::ReplicaSet.named(&app.namespace, name(&set));
            app.api()
                .patch(
                    &set,
                    &json!({"metadata": {"annotations": {"room-at": seen}}}),
                )
                .await?;
        }
    }
}
