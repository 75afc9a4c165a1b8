//! A whole fleet moves in.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use tranche_test_cluster::json::rolled_out;
use tranche_test_cluster::{ObjectRef, eventually, samples};
use tranche_test_support::{App, World};

use super::{KEPT_OFF, from_flagger, in_namespace, let_the_daemon_in, pods};
use crate::column;

const OF_EACH: usize = 25;

/// With Kruise's own hash in its status.
pub(super) async fn settled_rollout(app: &App, name: &str) -> Result<ObjectRef> {
    let workload = app.apply(&samples::deployment(name, 1)).await?;
    app.api().until(&workload, "rolled out", rolled_out).await?;
    let rollout = json!({
        "apiVersion": "rollouts.kruise.io/v1beta1",
        "kind": "Rollout",
        "metadata": {"name": name, "labels": {KEPT_OFF: "kruise"}},
        "spec": {"workloadRef": target(name), "strategy": {"canary": {"steps": [{"replicas": 1}]}}},
    });
    let steps = json!({
        "canaryRevision": "6bd5c9f7d8", "podTemplateHash": "", "canaryReplicas": 0, "canaryReadyReplicas": 0,
        "currentStepIndex": 1, "nextStepIndex": -1, "currentStepState": "Completed", "finalisingStep": "",
    });
    let status = json!({"phase": "Healthy", "currentStepIndex": 1, "currentStepState": "Completed", "canaryStatus": steps});
    let rollout = app.apply(&rollout).await?;
    app.api()
        .patch_status(&rollout, &json!({ "status": status }))
        .await?;
    Ok(rollout)
}

pub(super) async fn settled_canary(app: &App, name: &str) -> Result<ObjectRef> {
    let canary = json!({
        "apiVersion": "flagger.app/v1beta1",
        "kind": "Canary",
        "metadata": {"name": name},
        "spec": {
            "provider": "kubernetes",
            "targetRef": target(name),
            "service": {"port": 80, "targetPort": 8080},
            "analysis": {"interval": "10s", "threshold": 1, "iterations": 1},
        },
    });
    from_flagger::initialize(app, &canary, 1).await
}

fn target(name: &str) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name})
}

/// F35, with a restart of the daemon after it.
pub async fn fifty_settled_workloads_start_no_release_and_restart_no_pod(
    world: Arc<World>,
) -> Result<()> {
    let app = App::new(&world, "fleet", &[]).await?;
    let pair = async |number| {
        let (rollout, canary) = (format!("r{number}"), format!("c{number}"));
        anyhow::Ok([
            settled_rollout(&app, &rollout).await?,
            settled_canary(&app, &canary).await?,
        ])
    };
    let all = try_join_all((0..OF_EACH).map(pair)).await?.concat();
    let sets = async || {
        anyhow::Ok(
            app.api()
                .list("apps/v1", "ReplicaSet", &app.namespace)
                .await?
                .len(),
        )
    };
    let before = (pods(&app).await?, sets().await?);
    assert_eq!(before.0.len(), 2 * OF_EACH);

    try_join_all(all.iter().map(|it| let_the_daemon_in(&app, it))).await?;
    let types = async || {
        let lines = in_namespace(&app, "history -o json").await?.ok()?;
        let all: Vec<Value> = lines
            .lines()
            .map(serde_json::from_str)
            .collect::<Result<_, _>>()?;
        anyhow::Ok(Vec::from_iter(column(&all, "/type").into_iter().cloned()))
    };
    let count = |types: &[Value], kind: &str| types.iter().filter(|it| *it == kind).count();
    let taken_over = eventually("all to be taken over", async || {
        let types = types().await?;
        let counts =
            ["Adopted", "WorkloadTakenOver", "RoutesTakenOver"].map(|it| count(&types, it));
        ensure!(counts == [2 * OF_EACH, OF_EACH, OF_EACH], "{counts:?}");
        Ok(types)
    })
    .await?;
    assert_eq!(count(&taken_over, "ReleaseStarted"), 0);

    world.daemon.restart().await?;
    let witness = App::serving(&world, "witness", &[tranche_test_support::step(20, None)]).await?;
    assert_eq!((pods(&app).await?, sets().await?), before);
    let after = types().await?;
    assert_eq!(
        ["Adopted", "ReleaseStarted"].map(|it| count(&after, it)),
        [2 * OF_EACH, 0]
    );
    witness.verify().await
}
