//! The daemon on a small tmpfs, which something else fills.

use std::sync::Arc;
use std::{fs, io};

use anyhow::{Result, ensure};
use tranche_test_support::{App, World, step};

use super::{store, until_health, with_own_log};
use crate::partition::annotated;
use crate::until_message;

pub async fn on_a_full_disk_an_abort_goes_on_and_the_rest_waits_for_room(
    world: Arc<World>,
) -> Result<()> {
    with_own_log(&world, "full", async |daemon| {
        let disk = daemon.start_on_tmpfs("96m").await?;
        let steps = [step(20, None), step(60, Some(0))];
        let (lone, bad, good) = tokio::try_join!(
            annotated::part_way(&world, "lone"),
            App::serving(&world, "bad", &steps),
            App::serving(&world, "good", &steps)
        )?;
        let traffic = bad.traffic().await?;
        for app in [&bad, &good] {
            app.set_image("v2").await?;
        }
        tokio::try_join!(bad.until_paused(1, 1), good.until_paused(1, 1))?;
        until_health("ok", "tranche_log_disk_full 0").await?;

        let filler = disk.join("filler");
        let ended = io::copy(&mut io::repeat(1), &mut fs::File::create(&filler)?);
        ensure!(ended.is_err_and(|error| error.kind() == io::ErrorKind::StorageFull));
        // The filler may have taken the ballast's space too, if that was given up meanwhile.
        let file = fs::File::options().write(true).open(&filler)?;
        until_health(
            "degraded: the log's disk is full",
            "tranche_log_disk_full 1",
        )
        .await?;
        file.set_len(file.metadata()?.len() - (4 << 20))?;
        drop(file);
        ensure!(!disk.join("ballast").exists());

        let approval = good.tranche("approve", &[]).await?;
        approval.refused(1, "the log's disk is full")?;
        let later = App::new(&world, "later", &steps).await?;
        later.apply_manifests().await?;
        until_message(&later, "the log's disk is full").await?;
        bad.tranche("abort", &[]).await?.ok()?;
        bad.until_ended(1, false).await?;
        lone.set_image("v1").await?;
        annotated::ask_for(&lone, "100%".into()).await?;
        lone.until_pods(&[("v1", 5)]).await?;
        assert_eq!(good.events("StepApproved").await?.len(), 0);

        fs::remove_file(&filler)?;
        later.until_at_rest().await?;
        good.approve().await?;
        good.until_ended(1, true).await?;
        until_health("ok", "tranche_log_disk_full 0").await?;
        ensure!(disk.join("ballast").exists() && daemon.errors()?.is_empty());
        store(&world, &["verify"]).await?;
        good.verify().await?;
        bad.verify_with(traffic).await
    })
    .await
}
