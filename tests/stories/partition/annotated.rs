//! With no Rollout.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::eventually;
use tranche_test_cluster::json::rolled_out;
use tranche_test_support::{App, World};

use crate::scale;

const STRATEGY: &str = "rollouts.kruise.io/deployment-strategy";

fn strategy(partition: Value) -> String {
    let bounds = json!({"maxSurge": 1, "maxUnavailable": 0});
    json!({"rollingUpdate": bounds, "partition": partition}).to_string()
}

pub async fn ask_for(app: &App, partition: Value) -> Result<()> {
    let patch = json!({"metadata": {"annotations": {STRATEGY: strategy(partition)}}});
    app.api().patch(&app.deployment(), &patch).await.map(drop)
}

/// Two of its five pods are on v2.
pub async fn part_way(world: &Arc<World>, name: &str) -> Result<App> {
    let mut app = App::new(world, name, &[]).await?;
    let deployment = &mut app.manifests.deployment;
    deployment["metadata"]["annotations"] =
        json!({"batchrelease.rollouts.kruise.io/control-info": "{}", STRATEGY: strategy(json!(0))});
    deployment["spec"]["paused"] = json!(true);
    deployment["spec"]["strategy"] = json!({"type": "Recreate"});
    app.apply(&app.manifests.deployment).await?;
    app.until_pods(&[("v1", 5)]).await?;
    app.set_image("v2").await?;
    ask_for(&app, json!(2)).await?;
    app.until_pods(&[("v1", 3), ("v2", 2)]).await?;
    Ok(app)
}

pub async fn an_annotation_alone_drives_a_deployment(world: Arc<World>) -> Result<()> {
    let app = part_way(&world, "annotated").await?;
    scale(&app, 10).await?;
    app.until_pods(&[("v1", 6), ("v2", 4)]).await?;

    ask_for(&app, json!("most")).await?;
    let history = async || {
        app.world
            .cli
            .run(&["history", "deployment/web", "-n", &app.namespace])
            .await?
            .ok()
    };
    eventually("the mistake on record", async || {
        ensure!(
            history()
                .await?
                .contains("partition is neither a count nor a percentage")
        );
        Ok(())
    })
    .await?;
    ask_for(&app, json!("100%")).await?;
    app.until_pods(&[("v2", 10)]).await?;
    app.api()
        .until(&app.deployment(), "rolled out", rolled_out)
        .await?;
    ensure!(history().await?.contains("asks for 100% of 10 pods"));
    app.verify().await
}
