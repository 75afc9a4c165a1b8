//! Approvals, by command and by the status patch that `kubectl-kruise` sends.

use std::sync::Arc;

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};
use tranche_test_support::{App, World, step};

use crate::column;

async fn patch_as_kubectl_kruise(app: &App) -> Result<Value> {
    let path = format!(
        "{}/status?fieldManager=kubectl-kruise",
        app.rollout().path()
    );
    let patch = json!({"status": {"canaryStatus": {"currentStepState": "StepReady"}}});
    app.api().call(Method::PATCH, &path, &patch).await
}

pub async fn a_status_patch_is_never_lost_to_our_own_status_writes(
    world: Arc<World>,
) -> Result<()> {
    const STEPS: u32 = 20;
    let app = App::serving(&world, "patch", &vec![step(20, None); STEPS as usize]).await?;
    app.set_image("v2").await?;
    for number in 1..=STEPS {
        app.until_paused(1, number).await?;
        // Each of these makes the daemon write status, just as the approval arrives.
        let label = json!({"metadata": {"labels": {"rollouts.kruise.io/rollout-id": format!("id-{number}")}}});
        app.api().patch(&app.deployment(), &label).await?;
        patch_as_kubectl_kruise(&app).await?;
    }
    app.until_ended(1, true).await?;
    let approvals = app.events("StepApproved").await?;
    assert_eq!(
        column(&approvals, "/data/step"),
        (1..=STEPS).collect::<Vec<_>>()
    );
    assert_eq!(
        column(&approvals, "/actor"),
        ["kubectl-kruise"; STEPS as usize]
    );
    assert_eq!(app.events("CommandRefused").await?, [] as [Value; 0]);
    app.verify().await
}

pub async fn an_approval_covers_one_paused_step_of_one_revision(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "approve", &[step(20, None), step(40, None)]).await?;
    app.tranche("approve", &[])
        .await?
        .refused(1, "no release is running")?;
    app.set_image("broken").await?;
    let upgrading = |status: &Value| status["currentStepState"] == "StepUpgrade";
    let broken = app.until("upgrading", upgrading).await?;
    patch_as_kubectl_kruise(&app).await?;
    let put_right = |status: &Value| status["canaryStatus"]["currentStepState"] == "StepUpgrade";
    app.until("the early approval to be withdrawn", put_right)
        .await?;

    app.set_image("v2").await?;
    app.until_paused(2, 1).await?;
    let old_revision = broken["canaryStatus"]["canaryRevision"]
        .as_str()
        .unwrap_or_default();
    (app.tranche("approve", &["--revision", old_revision])
        .await?)
        .refused(1, "is being released")?;
    (app.tranche("approve", &["--step", "2"]).await?).refused(1, "the release is at step 1")?;
    app.tranche("approve", &["--step", "1"]).await?.ok()?;
    app.until_paused(2, 2).await?;
    (app.tranche("approve", &["--step", "1"]).await?).refused(1, "the release is at step 2")?;
    assert_eq!(app.events("StepApproved").await?.len(), 1);
    assert_eq!(app.events("CommandRefused").await?.len(), 5);
    app.verify().await
}
