//! What the daemon asks of the API server.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::json::rolled_out;
use tranche_test_cluster::{Call, Kind};
use tranche_test_support::{App, Style, World, step};

/// A third of Kruise's.
const MOST_CALLS: usize = 58;
/// Those that move pods and traffic, which do not depend on how long it takes.
const MOST_FOR_THE_WORK: usize = 42;
/// What the release takes on an idle machine, its drain included.
const USUAL_SECONDS: u64 = 5;
/// Status, the `BatchRelease`, Events of two reasons and the log's digest.
const MOST_REPORTS_A_SECOND: usize = 5;
const MOST_READS_BY_ADMISSION: usize = 12;

/// The benchmark's release. One that is slower reports on itself more often.
pub async fn a_release_takes_few_calls(world: Arc<World>) -> Result<()> {
    let steps = [20, 40, 60, 80].map(|percent| step(percent, Some(0)));
    let mut app = App::new(&world, "thrifty", &steps)
        .await?
        .behind_an_ingress();
    app.manifests.deployment["spec"]["replicas"] = json!(10);
    app.deploy().await?;
    app.until_announced("SetupCompleted").await?;
    let audit = world.cluster.audit_log();
    let (mark, began) = (audit.mark()?, Instant::now());
    app.set_image("v2").await?;
    app.until_ended(1, true).await?;
    let late = began.elapsed().as_secs().saturating_sub(USUAL_SECONDS);
    app.until_announced("ReleaseEnded").await?;

    let [daemons, admissions] = world.users().map(|user| audit.calls_since(mark, &user));
    let (mut daemons, mut admissions) = (daemons?, admissions?);
    // A conflict depends on what else the machine is doing.
    let counts =
        |it: &Call| it.verb != "watch" && it.resource() != "leases" && it.status_code() < 400;
    daemons.retain(counts);
    // Its replicas may still be settling their certificate.
    admissions.retain(|it| counts(it) && it.namespace() == app.namespace);
    let is_work = |it: &&Call| {
        let is_status = it.uri.contains("/status") && it.resource() == "rollouts";
        let is_report = is_status || ["events", "batchreleases"].contains(&it.resource());
        it.namespace() == app.namespace && !is_report
    };
    let work = daemons.iter().chain(&admissions).filter(is_work);
    let most = MOST_CALLS + MOST_REPORTS_A_SECOND * usize::try_from(late)?;
    for (calls, most) in [
        (Vec::from_iter(&daemons), most),
        (Vec::from_iter(&admissions), MOST_READS_BY_ADMISSION),
        (Vec::from_iter(work), MOST_FOR_THE_WORK),
    ] {
        let all = Vec::from_iter(calls.iter().map(|it| format!("{} {}", it.verb, it.uri)));
        ensure!(all.len() <= most, "over {most}, {late} s late: {all:#?}");
    }
    app.verify().await
}

pub async fn a_deployment_counts_its_ready_pods_only_in_a_step_that_lasts(
    world: Arc<World>,
) -> Result<()> {
    let app = App::new(&world, "counted", &[step(40, Some(0)), step(80, None)]).await?;
    let app = app.in_style(Style::Partition).unrouted();
    app.deploy().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 2).await?;

    let counts = |deployment: &Value| {
        let annotations = &deployment["metadata"]["annotations"];
        let report = annotations["rollouts.kruise.io/deployment-extra-status"].as_str()?;
        let report: Value = serde_json::from_str(report).ok()?;
        Some(["expectedUpdatedReplicas", "updatedReadyReplicas"].map(|it| report[it].as_u64()))
    };
    let now = counts(&app.api().get(&app.workload()).await?);
    assert_eq!(now, Some([Some(4), Some(4)]));
    let history = world.cluster.history(&app.namespace).await?;
    let reports = history
        .changes
        .iter()
        .filter(|it| it.kind == Kind::Deployment);
    let reports = BTreeSet::from_iter(reports.filter_map(|it| counts(&it.object)));
    let of_the_first = reports.iter().filter(|[wanted, _]| *wanted == Some(2));
    assert_eq!(of_the_first.count(), 1, "{reports:?}");
    app.verify().await
}

/// The daemon has kept nothing of these pods by the time that they come to matter.
pub async fn a_workload_that_ran_long_before_its_rollout_is_released(
    world: Arc<World>,
) -> Result<()> {
    let mut app = App::new(&world, "stranger", &[step(40, None)]).await?;
    app = app.in_style(Style::Partition);
    let rollout = app.manifests.rollout.take();
    app.apply_manifests().await?;
    app.until_pods(&[("v1", 5)]).await?;
    app.set_image("v2").await?;
    app.until_pods(&[("v2", 5)]).await?;
    app.api()
        .until(&app.workload(), "rolled out", rolled_out)
        .await?;

    app.apply(&rollout).await?;
    app.until_at_rest().await?;
    // Its first ReplicaSet is to be used again.
    app.set_image("v1").await?;
    app.until_paused(1, 1).await?;
    app.until_pods(&[("v1", 2), ("v2", 3)]).await?;
    let sets = app
        .api()
        .list("apps/v1", "ReplicaSet", &app.namespace)
        .await?;
    assert_eq!(sets.len(), 2);
    app.approve().await?;
    app.until_ended(1, true).await?;
    app.verify().await
}
