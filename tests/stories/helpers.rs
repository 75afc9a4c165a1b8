//! What stories of several topics do.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::json::text;
use tranche_test_cluster::{Kind, Traffic, eventually};
use tranche_test_support::App;

/// Measures a version's share of the next 300 answers, once the proxy has taken up the route.
pub async fn ensure_share(traffic: &Traffic, version: &str, percent: f64) -> Result<()> {
    // Well inside the ten points to a weight that the route may have had just before.
    traffic.until_share(version, percent, 2.0).await?;
    let split = traffic.next_split(300).await?;
    let measured = split.percent(version);
    ensure!(
        (measured - percent).abs() <= 3.0,
        "expected {percent}% of {version}: {split:?}"
    );
    Ok(())
}

/// The values at a JSON pointer in each envelope.
pub fn column<'a>(envelopes: &'a [Value], pointer: &str) -> Vec<&'a Value> {
    let cell = |envelope: &'a Value| envelope.pointer(pointer).unwrap_or(&Value::Null);
    envelopes.iter().map(cell).collect()
}

pub async fn until_message(app: &App, part: &str) -> Result<Value> {
    app.until(part, |status| text(&status["message"]).contains(part))
        .await
}

/// As an autoscaler does, past admission.
pub async fn scale(app: &App, replicas: u32) -> Result<Value> {
    let (path, size) = (
        format!("{}/scale", app.workload().path()),
        json!({"spec": {"replicas": replicas}}),
    );
    app.api().call(http::Method::PATCH, &path, &size).await
}

/// Scales a Deployment to zero, and waits until a held one has only its stable ReplicaSet.
pub async fn sleep_at_zero(app: &App) -> Result<()> {
    scale(app, 0).await?;
    let empty = |found: &Value| found["status"]["replicas"].is_null();
    let deployment = app
        .api()
        .until(&app.deployment(), "without pods", empty)
        .await?;
    eventually("one ReplicaSet", async || {
        let sets = app
            .api()
            .list("apps/v1", Kind::ReplicaSet.name(), &app.namespace)
            .await?;
        let owners = column(&sets, "/metadata/ownerReferences/0/uid");
        ensure!(
            owners
                .iter()
                .filter(|uid| ***uid == deployment["metadata"]["uid"])
                .count()
                == 1
        );
        Ok(())
    })
    .await
}

/// As `kubectl replace` does: whatever the manifest lacks is dropped.
pub async fn replace(app: &App, manifest: &Value) -> Result<Value> {
    let workload = app.workload();
    eventually("the workload to be replaced", async || {
        let (mut manifest, live) = (manifest.clone(), app.api().get(&workload).await?);
        manifest["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        app.api()
            .call(http::Method::PUT, &workload.path(), &manifest)
            .await
    })
    .await
}

/// The batch of each pod that carries this rollout id, in order.
pub fn pods_by_batch<'a>(pods: &'a [Value], rollout_id: &Value) -> Vec<&'a str> {
    let labels = pods.iter().map(|pod| &pod["metadata"]["labels"]);
    let mut batches: Vec<_> = labels
        .filter(|labels| labels["rollouts.kruise.io/rollout-id"] == *rollout_id)
        .map(|labels| text(&labels["rollouts.kruise.io/rollout-batch-id"]))
        .collect();
    batches.sort_unstable();
    batches
}

/// A line without its padding.
pub fn words(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}
