//! Workloads that replace their pods in place.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use tranche_test_cluster::json::{image_tag, release_status};
use tranche_test_cluster::{Kind, ObjectRef};
use tranche_test_support::{App, World, step};

use crate::{column, pods_by_batch, scale, until_message};

const ROLLOUT_ID: &str = "rollouts.kruise.io/rollout-id";

async fn unrouted(world: &Arc<World>, kind: Kind, steps: &[Value]) -> Result<App> {
    Ok(App::new(world, "place", steps)
        .await?
        .of_kind(kind)
        .unrouted())
}

async fn until_last_pod_is(app: &App, tag: &str) -> Result<Value> {
    let pod = Kind::Pod.named(&app.namespace, "web-4");
    app.api()
        .until(&pod, tag, |pod| image_tag(pod) == tag)
        .await
}

pub async fn a_pod_that_never_gets_ready_is_replaced_and_keeps_its_claim(
    world: Arc<World>,
) -> Result<()> {
    let mut app = unrouted(&world, Kind::StatefulSet, &[step(20, None)]).await?;
    let size =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    app.manifests.deployment["spec"]["volumeClaimTemplates"] =
        json!([{"metadata": {"name": "data"}, "spec": size}]);
    app.deploy().await?;
    let claims = async || {
        let claims = app
            .api()
            .list("v1", "PersistentVolumeClaim", &app.namespace)
            .await?;
        anyhow::Ok(json!(column(&claims, "/metadata/uid")))
    };
    let before = claims().await?;

    app.set_image("broken").await?;
    until_last_pod_is(&app, "broken").await?;
    app.tranche("abort", &[]).await?.ok()?;
    app.until_ended(1, false).await?;
    app.until_pods(&[("v1", 5)]).await?;

    app.tranche("retry", &[]).await?.ok()?;
    until_last_pod_is(&app, "broken").await?;
    app.set_image("v1").await?;
    until_message(&app, "delete Pod web-4").await?;
    app.api()
        .delete(&Kind::Pod.named(&app.namespace, "web-4"))
        .await?;
    app.until_ended(2, false).await?;
    app.until_pods(&[("v1", 5)]).await?;

    // Nor does it hold up the fix.
    app.set_image("broken").await?;
    until_last_pod_is(&app, "broken").await?;
    app.set_image("v3").await?;
    app.until_paused(4, 1).await?;
    app.set_image("broken").await?;
    until_last_pod_is(&app, "broken").await?;
    app.tranche("undo", &[]).await?.ok()?;
    app.until_ended(5, false).await?;
    app.until_pods(&[("v1", 5)]).await?;
    assert_eq!(claims().await?, before);
    assert_eq!(before.as_array().map(Vec::len), Some(5));
    app.verify().await
}

pub async fn a_statefulset_that_never_started_is_mended_by_promote(
    world: Arc<World>,
) -> Result<()> {
    let mut app = unrouted(&world, Kind::StatefulSet, &[step(20, None)]).await?;
    app.manifests.deployment["spec"]["template"]["spec"]["containers"][0]["image"] =
        json!("app:broken");
    app.apply_manifests().await?;
    app.until("set up", |status| status["phase"] == "Healthy")
        .await?;
    let first = Kind::Pod.named(&app.namespace, "web-0");
    let is_broken = |pod: &Value| image_tag(pod) == "broken";
    app.api().until(&first, "broken", is_broken).await?;

    app.set_image("v2").await?;
    until_message(&app, "none starts after Pod web-0: `tranche promote`").await?;
    app.tranche("promote", &[]).await?.ok()?;
    app.until_pods(&[("v2", 5)]).await?;
    app.until_ended(1, true).await?;
    app.verify().await
}

pub async fn a_statefulset_that_wakes_on_the_held_revision_is_reported(
    world: Arc<World>,
) -> Result<()> {
    let mut app = unrouted(&world, Kind::StatefulSet, &[step(50, None)]).await?;
    app.manifests.deployment["spec"]["replicas"] = json!(4);
    app.deploy().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    scale(&app, 0).await?;
    let advanced =
        |set: &Value| set["status"]["currentRevision"] == set["status"]["updateRevision"];
    app.api()
        .until(&app.workload(), "on v2 for want of pods", advanced)
        .await?;
    scale(&app, 4).await?;
    until_message(&app, "Kubernetes started the held revision by itself").await?;
    assert_eq!(
        column(&app.events("HandBackStarted").await?, "/data/cause"),
        ["HoldBypassed"]
    );
    app.until_pods(&[("v2", 4)]).await?;
    app.verify().await
}

pub async fn there_is_no_success_while_the_last_pod_is_unready(world: Arc<World>) -> Result<()> {
    let app = unrouted(&world, Kind::StatefulSet, &[json!({"replicas": 5})]).await?;
    app.deploy().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    let pod = app.make_a_pod_unready("v2").await?;
    let short = |set: &Value| set["status"]["availableReplicas"] == 4;
    app.api()
        .until(&app.workload(), "a pod short", short)
        .await?;
    app.approve().await?;
    until_message(&app, "StatefulSet web is replacing its pods").await?;
    app.api()
        .patch(&pod, &tranche_test_cluster::samples::set_unready(false))
        .await?;
    app.until_ended(1, true).await?;
    app.verify().await
}

pub async fn with_no_old_pod_left_an_abort_names_undo(world: Arc<World>) -> Result<()> {
    let app = unrouted(&world, Kind::StatefulSet, &[json!({"replicas": 5})]).await?;
    app.deploy().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    app.tranche("abort", &[]).await?.ok()?;
    until_message(&app, "run `tranche undo`").await?;
    app.tranche("undo", &[]).await?.ok()?;
    app.until_ended(1, false).await?;
    app.until_pods(&[("v1", 5)]).await?;
    app.verify().await
}

pub async fn a_rejected_revision_is_never_taken_for_the_stable_one(
    world: Arc<World>,
) -> Result<()> {
    for kind in [Kind::StatefulSet, Kind::CloneSet] {
        let mut app = unrouted(&world, kind, &[json!({"replicas": 1})]).await?;
        app.manifests.deployment["spec"]["replicas"] = json!(1);
        app.deploy().await?;
        app.set_image("v2").await?;
        app.until_paused(1, 1).await?;
        app.until_pods(&[("v2", 1)]).await?;
        app.set_image("v3").await?;
        app.until_paused(2, 1).await?;
        // Nor is growing past a batch that took every pod a way round the approval.
        scale(&app, 2).await?;
        app.until_pods(&[("v3", 2)]).await?;
        app.tranche("undo", &[]).await?.ok()?;
        app.until_ended(2, false).await?;
        app.until_pods(&[("v1", 2)]).await?;
        app.verify().await?;
    }
    Ok(())
}

pub async fn a_rollout_can_be_deleted_while_a_stuck_pod_waits_for_its_user(
    world: Arc<World>,
) -> Result<()> {
    let app = unrouted(&world, Kind::StatefulSet, &[step(20, None)]).await?;
    app.deploy().await?;
    app.set_image("broken").await?;
    until_last_pod_is(&app, "broken").await?;
    let on_delete =
        json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}});
    let refusal = app
        .api()
        .patch(&app.workload(), &on_delete)
        .await
        .unwrap_err();
    assert!(
        format!("{refusal:#}").contains("cannot become OnDelete"),
        "{refusal:#}"
    );
    app.set_image("v1").await?;
    until_message(&app, "delete Pod web-4").await?;
    app.api().delete(&app.rollout()).await?;
    app.api().until_gone(&app.rollout()).await?;
    app.verify().await
}

pub async fn scaling_the_only_new_pod_away_takes_its_share_too(world: Arc<World>) -> Result<()> {
    let steps = [json!({"replicas": 1, "traffic": "30%"})];
    let mut app = App::new(&world, "shrink", &steps)
        .await?
        .of_kind(Kind::StatefulSet);
    app.manifests.deployment["spec"]["replicas"] = json!(3);
    app.deploy().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    scale(&app, 2).await?;
    for weight in [0, 30] {
        let has_it =
            |route: &Value| route["spec"]["rules"][0]["backendRefs"][1]["weight"] == weight;
        app.api()
            .until(&app.route(), "at the weight", has_it)
            .await?;
    }
    app.until_pods(&[("v1", 1), ("v2", 1)]).await?;
    app.verify().await
}

pub async fn a_revert_can_go_through_the_steps(world: Arc<World>) -> Result<()> {
    for kind in [Kind::CloneSet, Kind::StatefulSet] {
        let mut app = unrouted(&world, kind, &[step(20, None), step(60, None)]).await?;
        app.manifests.rollout["metadata"]["annotations"] =
            json!({"rollouts.kruise.io/rollback-in-batch": "true"});
        app.deploy().await?;
        app.set_image("v2").await?;
        app.until_paused(1, 1).await?;
        app.approve().await?;
        app.until_paused(1, 2).await?;
        app.until_pods(&[("v1", 2), ("v2", 3)]).await?;

        app.set_image("v1").await?;
        for (step, restored) in [(1, 3), (2, 4)] {
            let status = app.until_paused(2, step).await?;
            let pods = app
                .until_pods(&[("v1", restored), ("v2", 5 - restored)])
                .await?;
            let id = &release_status(&status)["observedRolloutID"];
            let kept = column(&pods, "/metadata/labels/rollouts.kruise.io~1no-need-update");
            assert_eq!(kept.iter().filter(|label| **label == id).count(), 2, "{id}");
            let shown = ObjectRef::new(
                "rollouts.kruise.io/v1beta1",
                "BatchRelease",
                &app.namespace,
                "web",
            );
            let counts_them =
                |it: &Value| it["status"]["canaryStatus"]["noNeedUpdateReplicas"] == 2;
            app.api()
                .until(&shown, "counting them", counts_them)
                .await?;
            app.approve().await?;
        }
        app.until_ended(2, true).await?;
        app.until_pods(&[("v1", 5)]).await?;
        app.verify().await?;
    }
    Ok(())
}

pub async fn a_new_rollout_id_relabels_the_pods_and_keeps_the_step(
    world: Arc<World>,
) -> Result<()> {
    let mut app = unrouted(&world, Kind::CloneSet, &[step(20, Some(0)), step(60, None)]).await?;
    app.manifests.deployment["metadata"]["labels"] = json!({ROLLOUT_ID: "first"});
    app.deploy().await?;
    app.set_image("v2").await?;
    app.until_paused(1, 2).await?;
    let rename = json!({"metadata": {"labels": {ROLLOUT_ID: "second"}}});
    app.api().patch(&app.workload(), &rename).await?;
    tranche_test_cluster::eventually("the new labels", async || {
        let pods = app.until_pods(&[("v1", 2), ("v2", 3)]).await?;
        anyhow::ensure!(pods_by_batch(&pods, &json!("second")) == ["1", "2", "2"]);
        Ok(())
    })
    .await?;
    assert_eq!(
        column(&app.events("BatchReady").await?, "/data/labelled"),
        ["first"; 2]
    );
    assert_eq!(
        column(&app.events("RolloutIdChanged").await?, "/data/rolloutId"),
        ["second"]
    );
    app.verify().await
}

pub async fn applying_git_again_does_not_lift_the_hold(world: Arc<World>) -> Result<()> {
    for kind in [Kind::StatefulSet, Kind::DaemonSet, Kind::CloneSet] {
        let app = unrouted(&world, kind, &[step(20, None)]).await?;
        app.deploy().await?;
        app.set_image("v2").await?;
        app.until_paused(1, 1).await?;
        let mut from_git = app.manifests.deployment.clone();
        from_git["spec"]["template"]["spec"]["containers"][0]["image"] = json!("app:v2");
        let held = app.api().get(&app.workload()).await?;
        let replaced = crate::replace(&app, &from_git).await?;
        assert_eq!(
            replaced["spec"]["updateStrategy"],
            held["spec"]["updateStrategy"]
        );
        let mut annotations = held["metadata"]["annotations"].clone();
        annotations["tranche.dev/overruled"] =
            json!(r#"{"by":"admin","fields":["spec.updateStrategy"]}"#);
        assert_eq!(replaced["metadata"]["annotations"], annotations);
        app.verify().await?;
    }
    Ok(())
}

pub async fn a_daemonset_on_ondelete_is_released_and_stays_so(world: Arc<World>) -> Result<()> {
    let mut app = unrouted(&world, Kind::DaemonSet, &[step(20, Some(0))]).await?;
    app.manifests.deployment["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    app.deploy().await?;
    app.set_image("v2").await?;
    app.until_ended(1, true).await?;
    app.until_pods(&[("v2", 5)]).await?;
    assert_eq!(
        app.api().get(&app.workload()).await?["spec"]["updateStrategy"]["type"],
        "OnDelete"
    );
    app.verify().await
}
