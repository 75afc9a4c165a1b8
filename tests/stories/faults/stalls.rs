//! An append that takes long.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;
use tranche_test_cluster::eventually;
use tranche_test_support::{App, DAEMON_USER, World, step};

use super::set_tripwire;

/// Setting up an application next door is the time in which nothing must happen.
pub async fn nothing_is_done_until_its_event_is_on_disk(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "stalled", &[step(40, None), step(80, None)]).await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    let (audit, logged) = (world.cluster.audit_log(), world.daemon.mark()?);
    set_tripwire(&app, Some("stall each append")).await?;
    let mark = audit.mark()?;
    let approval = json!({"status": {"canaryStatus": {"currentStepState": "StepReady"}}});
    app.api().patch_status(&app.rollout(), &approval).await?;
    eventually("the append to stall", async || {
        ensure!(
            world
                .daemon
                .logged_since(logged)?
                .contains("stalled by a tripwire")
        );
        Ok(())
    })
    .await?;
    App::serving(&world, "unstalled", &[step(50, None)]).await?;

    let scalings = || {
        let mut calls = audit.calls_since(mark, DAEMON_USER)?;
        calls.retain(|call| call.namespace() == app.namespace && call.resource() == "deployments");
        anyhow::Ok(calls.len())
    };
    assert_eq!(scalings()?, 0);
    set_tripwire(&app, None).await?;
    app.until_paused(1, 2).await?;
    assert_ne!(scalings()?, 0);
    app.verify().await
}
