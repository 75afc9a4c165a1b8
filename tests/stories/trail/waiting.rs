//! `wait`, as a job runs it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::{Faults, eventually};
use tranche_test_support::{App, Running, World, step};

use super::json_lines;
use crate::{access, column, flagger};

async fn ends(waiting: Running, code: i32, part: &str) -> Result<()> {
    let output = waiting.end().await?;
    ensure!(
        output.code == code && output.stdout.contains(part),
        "{output:?}"
    );
    Ok(())
}

pub async fn each_ending_has_its_exit_code(world: Arc<World>) -> Result<()> {
    let app = App::new(&world, "wait", &[step(20, None)]).await?;
    let mut first = app.start("wait", &["--image", "app:v1"])?;
    first.until("to exist").await?;
    app.apply_manifests().await?;
    ends(first, 0, "is released").await?;
    assert_eq!(world.cluster.ready_pods(&app.namespace).await?.len(), 5);

    // It may neither list nor watch.
    let job = access::user(&app, "job", &["get"]).await?;
    let wait =
        |flags: &[&str]| job.start(&[&["wait", "web", "-n", &app.namespace], flags].concat());
    wait(&[])?
        .end()
        .await?
        .refused(2, "cannot read deployment/web")?;
    let read = json!([{"op": "add", "path": "/rules/-", "value": {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]}}]);
    app.kubectl(&[
        "patch",
        "role",
        "job",
        "--type=json",
        "-p",
        &read.to_string(),
    ])
    .await?
    .ok()?;
    eventually("the role to apply", async || wait(&[])?.end().await?.ok()).await?;

    let mut by_image = wait(&["--image", "app:v2"])?;
    by_image.until("waiting for app:v2 to arrive").await?;
    app.set_image("v2").await?;
    by_image.until("waiting for approval").await?;
    ends(wait(&["--timeout", "1s"])?, 3, "timed out").await?;
    app.set_image("v3").await?;
    ends(by_image, 4, "superseded by revision").await?;

    let of_v3 = wait(&["-o", "json"])?;
    app.until_paused(2, 1).await?;
    app.tranche("abort", &["--reason", "too slow"])
        .await?
        .ok()?;
    let output = of_v3.end().await?;
    let report: Value = output.stdout.parse()?;
    ensure!(
        output.code == 1 && report["result"] == "Failed",
        "{output:?}"
    );
    ends(wait(&[])?, 1, "aborted by admin: too slow").await?;

    let mut by_commit = wait(&["--annotation", "example.com/commit=9f2c1ab"])?;
    by_commit.until("to arrive").await?;
    let noted = json!({"annotations": {"example.com/commit": "9f2c1ab"}});
    (app.api().patch(
        &app.workload(),
        &json!({"spec": {"template": {"metadata": noted}}}),
    ))
    .await?;
    app.until_paused(3, 1).await?;
    app.approve().await?;
    ends(by_commit, 0, "is released").await?;
    assert_eq!(
        app.api().get(&app.rollout()).await?["status"]["phase"],
        "Healthy"
    );
    app.verify().await
}

/// Row F58. The daemon's watches lag, so that status still tells of the last success.
pub async fn the_last_success_is_never_taken_for_the_next(world: Arc<World>) -> Result<()> {
    let rollout = App::serving(&world, "stale", &[step(20, None)]).await?;
    let (mut canary, _hooks) = flagger::shop(&world, "gatewayapi:v1").await?;
    let container = &mut canary.manifests.deployment["spec"]["template"]["spec"]["containers"][0];
    container["envFrom"] = json!([{"configMapRef": {"name": "settings"}}]);
    let settings = |mode| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"mode": mode}});
    canary.apply(&settings("old")).await?;
    canary.apply_manifests().await?;
    rollout.set_image("v2").await?;
    rollout.until_paused(1, 1).await?;
    rollout.approve().await?;
    for app in [&rollout, &canary] {
        app.tranche("wait", &[]).await?.ok()?;
    }

    let proxy = world.restart_daemon_behind(Faults::default()).await?;
    canary.tranche("wait", &[]).await?.ok()?;
    proxy.set_faults(Faults {
        watch_delay: Duration::from_secs(8),
        conflict_percent: 0,
    });
    let applied = rollout.set_image("v3").await?;
    canary.apply(&settings("new")).await?;
    let mut waits = [rollout.start("wait", &[])?, canary.start("wait", &[])?];
    let status = rollout.api().get(&rollout.rollout()).await?["status"].take();
    let described = &status["tranche"]["workload"];
    assert_eq!(
        (&status["phase"], &described["fate"]),
        (&json!("Healthy"), &json!("Released"))
    );
    ensure!(described["generation"].as_i64() < applied["metadata"]["generation"].as_i64());
    assert_eq!(
        described["revision"],
        status["canaryStatus"]["canaryRevision"]
    );
    for waiting in &mut waits {
        waiting
            .until("waiting for the daemon to see the workload")
            .await?;
    }
    proxy.set_faults(Faults::default());

    rollout.until_paused(2, 1).await?;
    canary
        .until("at the gate", |status| {
            status["phase"] == "WaitingPromotion"
        })
        .await?;
    for (app, waiting) in [&rollout, &canary].into_iter().zip(waits) {
        app.tranche("abort", &[]).await?.ok()?;
        ends(waiting, 1, "aborted by admin").await?;
    }
    let started = canary.events("ReleaseStarted").await?;
    assert_eq!(
        started[0]["data"]["changes"],
        json!([{"field": "configmap/settings", "how": "Changed"}])
    );
    world.daemon.restart().await?;
    rollout.verify().await
}

pub async fn waiting_and_following_outlast_a_restart(world: Arc<World>) -> Result<()> {
    let flags = ["--record-annotations", "example.com/ticket"];
    world.daemon.restart_with_flags(&flags).await?;
    let app = App::serving(&world, "restart", &[step(20, None)]).await?;
    let mut follow = app.start("history", &["--follow", "-o", "json"])?;
    app.kubectl(&["annotate", "deployment/web", "example.com/ticket=T-1"])
        .await?
        .ok()?;
    app.set_image("v2").await?;
    let mut waiting = app.start("wait", &[])?;
    waiting.until("waiting for approval").await?;
    follow.until("PauseStarted").await?;

    world.daemon.kill().await?;
    follow.until("trying again").await?;
    let why = app.tranche("why", &[]).await?;
    let directory = world.daemon.data_dir.to_string_lossy();
    let from_the_log = app.tranche("why", &["--data-dir", &directory]).await?;
    world.daemon.start().await?;
    ensure!(why.stderr.contains("from its status alone"), "{why:?}");
    ensure!(
        from_the_log.stdout.contains("example.com/ticket: T-1"),
        "{from_the_log:?}"
    );
    for answer in [why, from_the_log] {
        ensure!(
            answer
                .ok()?
                .contains("Release 1 waits for approval at step 1 of 1")
        );
    }

    app.approve().await?;
    ends(waiting, 0, "is released").await?;
    follow.until("ReleaseEnded").await?;
    let (followed, all) = (json_lines(&follow.output.stdout)?, app.history().await?);
    assert_eq!(column(&followed, "/hash"), column(&all, "/hash"));
    app.verify().await
}
