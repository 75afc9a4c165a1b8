//! What the commands print, and what a rollout costs.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tranche_test_support::{App, World, step};

use crate::words;

pub async fn list_and_status_show_where_a_release_stands(world: Arc<World>) -> Result<()> {
    let app = App::serving(
        &world,
        "show",
        &[step(20, Some(0)), step(40, None), step(80, Some(30))],
    )
    .await?;
    let mut watch = app.start("status", &["--watch"])?;
    watch.until("waiting for a new revision").await?;
    app.set_image("v2").await?;
    watch.until("waiting for approval").await?;

    let listed = world.cli.run(&["list", "-A"]).await?.ok()?;
    let row = format!(
        "{} rollout/web Progressing 2/3 40% step 2 of 3: waiting for approval",
        app.namespace
    );
    ensure!(listed.lines().any(|line| words(line) == row), "{listed}");
    let shown = app.tranche("status", &[]).await?.ok()?;
    for row in [
        "Old pods: 5 of 5 ready",
        "New pods: 2 of 2 ready",
        "Time left: at least 30s in all, 1 approval",
        "1 20% 20% - passed",
        "2 40% 40% approval StepPaused",
        "3 80% 80% 30s",
    ] {
        ensure!(
            shown.lines().any(|line| words(line) == row),
            "{row:?} in {shown}"
        );
    }

    let mut data: Value =
        serde_json::from_str(&app.tranche("status", &["-o", "json"]).await?.ok()?)?;
    let as_yaml = world
        .cli
        .run(&["list", "-n", &app.namespace, "-o", "yaml"])
        .await?
        .ok()?;
    assert_eq!(serde_saphyr::from_str::<Value>(&as_yaml)?, json!([data]));
    ensure!(data["revision"].take().is_string() && data["changedAt"].take().is_string());
    assert_eq!(
        data,
        json!({
            "kind": "Rollout", "namespace": app.namespace, "name": "web", "workload": "Deployment/web",
            "phase": "Progressing", "message": "step 2 of 3: waiting for approval",
            "release": 1, "succeeded": null, "revision": null, "step": 2, "stepState": "StepPaused",
            "weight": 40, "newPods": 2, "readyNewPods": 2, "pausedUntil": null,
            "standing": "AwaitingApproval", "stablePods": 5, "readyStablePods": 5,
            "outcome": null, "failedChecks": 0, "changedAt": null,
            "steps": [
                {"replicas": "20%", "weight": 20, "pauseSeconds": 0},
                {"replicas": "40%", "weight": 40, "pauseSeconds": null},
                {"replicas": "80%", "weight": 80, "pauseSeconds": 30},
            ],
        })
    );
    app.verify().await
}

pub async fn mistakes_get_a_reason_and_an_exit_code(world: Arc<World>) -> Result<()> {
    for (arguments, code, reason) in [
        (
            &["status", "nothing"][..],
            1,
            "rollout/nothing does not exist in namespace default",
        ),
        (&["approve", "nothing"], 1, "does not exist"),
        (
            &["history", "nothing"],
            1,
            "the log has nothing on rollout/nothing",
        ),
        (&["history", "web", "--data-dir", "nowhere"], 1, "nowhere"),
        (
            &["status", "deployment/web"],
            2,
            "deployment is not a kind of rollout",
        ),
        (&["status", "web?watch=1"], 2, "a name has only"),
        (
            &["history", "--type", "Aproved"],
            2,
            "no event has the type",
        ),
        (&["history", "--since", "14:00"], 2, "with its offset"),
        (&["why", "nothing"], 1, "the log has nothing on"),
        (
            &["replay", "nothing", "--at", "1"],
            1,
            "the log has nothing on",
        ),
        (&["wait", "nothing"], 2, "does not exist"),
        (&["list", "-o", "csv"], 2, "only history prints CSV"),
        (
            &["dashboard", "--listen", "0.0.0.0:0"],
            2,
            "only a loopback address",
        ),
        (&["abort", "web", "-A"], 2, "use -n instead of -A"),
        (
            &["list", "--kubeconfig", "nowhere"],
            2,
            "cannot load a kubeconfig",
        ),
        (&["list", "--context", "other"], 2, "other"),
        (
            &["run", "--data-dir", "unused"],
            1,
            "outside the cluster, run with --local",
        ),
        (
            &["run", "--data-dir", "unused", "--local"],
            1,
            "Tranche, in the cluster",
        ),
    ] {
        world.cli.run(arguments).await?.refused(code, reason)?;
    }
    Ok(())
}
