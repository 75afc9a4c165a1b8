//! `history --follow`, for longer than one stream lasts and across a change of log.

use std::sync::Arc;

use anyhow::{Result, ensure};
use tranche_test_support::{App, World, step};

use crate::access;

pub async fn a_follower_goes_on_past_a_minute_unless_its_right_is_taken(
    world: Arc<World>,
) -> Result<()> {
    let app = App::serving(&world, "minute", &[step(20, None)]).await?;
    let mut kept = app.start("history", &["--follow"])?;
    kept.until("SetupCompleted").await?;
    let reader = access::user(&app, "reader", &["get"]).await?;
    let mut revoked = reader.start(&["history", "--follow", "-n", &app.namespace])?;
    app.set_image("v2").await?;
    revoked.until("waiting for approval").await?;
    app.kubectl(&["delete", "rolebinding", "reader"])
        .await?
        .ok()?;
    revoked.end().await?.refused(1, "user reader may not get")?;

    app.approve().await?;
    kept.until("The release ended: promoted").await?;
    let printed = &kept.output;
    ensure!(printed.stderr.is_empty(), "{printed:?}");
    assert_eq!(printed.stdout.matches("ReleaseStarted").count(), 1);
    assert_eq!(printed.stdout.matches(", release 1").count(), 1);
    app.verify().await
}

pub async fn a_follower_is_told_of_a_restored_log(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "restored", &[step(20, None)]).await?;
    let backup = format!("{}.jsonl", app.namespace);
    world.cli.run(&["store", "backup", &backup]).await?.ok()?;
    let mut follow = app.start("history", &["--follow"])?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    follow.until("waiting for approval").await?;

    world.daemon.kill().await?;
    let directory = world.daemon.data_dir.to_string_lossy();
    let import = [
        "store",
        "import",
        &backup,
        "--replace",
        "--data-dir",
        &directory,
    ];
    world.cli.run(&import).await?.ok()?;
    world.daemon.start().await?;
    follow.until("another log now").await?;
    // The two outputs keep no order between them.
    if !follow.output.stdout.contains("Adopted") {
        follow.until("Adopted").await?;
    }
    let why = app.tranche("why", &[]).await?.ok()?;
    ensure!(
        why.contains("Release 1 waits for approval at step 1 of 1"),
        "{why}"
    );
    app.verify().await
}
