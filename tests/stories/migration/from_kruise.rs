//! Releases that Kruise Rollouts has left unfinished.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::json::{image_tag, name, text};
use tranche_test_cluster::{ApiClient, Kind, samples};
use tranche_test_support::{App, Style, World, step};

use super::{
    KEPT_OFF, as_a_peer, controller, ensure_unharmed, in_namespace, let_the_daemon_in, pods,
};
use crate::{column, ensure_share};

const HASH: &str = "pod-template-hash";
const CLAIM: &str = "batchrelease.rollouts.kruise.io/control-info";

/// Plays Kruise's part in a release of `v2`.
struct Kruise<'a> {
    app: &'a App,
    api: ApiClient,
    rollout: Value,
    batch_release: Value,
}

impl Kruise<'_> {
    /// The workload is held and claimed, and has no new pod.
    async fn begin(app: &App) -> Result<Kruise<'_>> {
        let (mut workload, mut rollout) = (
            app.manifests.deployment.clone(),
            app.manifests.rollout.clone(),
        );
        workload["metadata"]["labels"] = json!({"rollouts.kruise.io/workload-type": "deployment"});
        rollout["metadata"]["labels"] = json!({KEPT_OFF: "kruise"});
        for object in [
            &workload,
            &app.manifests.service,
            &app.manifests.route,
            &rollout,
        ] {
            app.apply(object).await?;
        }
        app.until_pods(&[("v1", 5)]).await?;
        app.set_image("v2").await?;
        let (api, rollout) = (as_a_peer(app).await?, app.api().get(&app.rollout()).await?);
        let plan = json!({"batchPartition": 0, "enableExtraWorkloadForCanary": false});
        let shown = json!({
            "apiVersion": rollout["apiVersion"],
            "kind": "BatchRelease",
            "metadata": {"name": "web", "ownerReferences": [controller(&rollout)]},
            "spec": {"workloadRef": rollout["spec"]["workloadRef"], "releasePlan": plan},
        });
        let batch_release = api.get(&api.apply(&app.namespace, &shown).await?).await?;
        let claim =
            json!({"metadata": {"annotations": {CLAIM: controller(&batch_release).to_string()}}});
        api.patch(&app.workload(), &claim).await?;
        Ok(Kruise {
            app,
            api,
            rollout,
            batch_release,
        })
    }

    async fn start_a_canary(&self) -> Result<()> {
        let mut copy = samples::deployment("web", 2);
        copy["spec"]["template"] =
            self.api.get(&self.app.workload()).await?["spec"]["template"].take();
        // Its copy can differ, since it drops the fields that are newer than it.
        copy["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(29);
        copy["metadata"] = json!({
            "name": "web-x7k2p",
            "labels": {"rollouts.kruise.io/canary-deployment": "web"},
            "finalizers": ["finalizer.rollouts.kruise.io/batch-release"],
            "ownerReferences": [controller(&self.batch_release)],
        });
        self.api.apply(&self.app.namespace, &copy).await?;
        self.app.until_pods(&[("v1", 5), ("v2", 2)]).await.map(drop)
    }

    async fn hash_of(&self, tag: &str) -> Result<Value> {
        let all = self
            .app
            .world
            .cluster
            .ready_pods(&self.app.namespace)
            .await?;
        let pod = all
            .iter()
            .find(|pod| image_tag(pod) == tag)
            .context("no such pod")?;
        Ok(pod["metadata"]["labels"][HASH].clone())
    }

    async fn split_the_service(&self) -> Result<()> {
        let pin = json!({"spec": {"selector": {HASH: self.hash_of("v1").await?}}});
        self.api.patch(&self.app.service(), &pin).await?;
        let mut canary = samples::service("web");
        canary["metadata"] =
            json!({"name": "web-canary", "ownerReferences": [controller(&self.rollout)]});
        canary["spec"]["selector"][HASH] = self.hash_of("v2").await?;
        self.app.apply(&canary).await.map(drop)
    }

    async fn route(&self, rules: Value) -> Result<()> {
        self.split_the_service().await?;
        let rules = json!({"spec": {"rules": rules}});
        self.app
            .api()
            .patch(&self.app.route(), &rules)
            .await
            .map(drop)
    }

    async fn weigh(&self, percent: u32) -> Result<()> {
        let backend = |name, weight| json!({"name": name, "port": 80, "weight": weight});
        let backends = [
            backend("web", 100 - percent),
            backend("web-canary", percent),
        ];
        self.route(json!([{ "backendRefs": backends }])).await
    }

    async fn report(&self, reason: &str, step: u32, state: &str) -> Result<()> {
        let workload = self.api.get(&self.app.workload()).await?;
        let status = json!({"status": {
            "phase": "Progressing",
            "currentStepIndex": step,
            "currentStepState": state,
            "conditions": [{"type": "Progressing", "status": "True", "reason": reason, "message": ""}],
            "canaryStatus": {
                "observedWorkloadGeneration": workload["metadata"]["generation"],
                "canaryRevision": "6bd5c9f7d8",
                "stableRevision": self.hash_of("v1").await?,
                "podTemplateHash": self.hash_of("v2").await?,
                "canaryReplicas": 2,
                "canaryReadyReplicas": 2,
                "currentStepIndex": step,
                "nextStepIndex": step + 1,
                "currentStepState": state,
                "finalisingStep": "",
            },
        }});
        self.api
            .patch_status(&self.app.rollout(), &status)
            .await
            .map(drop)
    }

    async fn stop(&self) -> Result<()> {
        let_the_daemon_in(self.app, &self.app.rollout()).await
    }
}

async fn paused_canary(app: &App) -> Result<Kruise<'_>> {
    let kruise = Kruise::begin(app).await?;
    kruise.start_a_canary().await?;
    kruise.weigh(40).await?;
    kruise.report("InRolling", 2, "StepPaused").await?;
    Ok(kruise)
}

fn steps() -> [Value; 3] {
    let mut last = step(40, None);
    last["traffic"] = json!("60%");
    [step(20, None), step(40, None), last]
}

async fn ensure_nothing_is_left(app: &App) -> Result<()> {
    for (api_version, kind) in [("apps/v1", "Deployment"), ("v1", "Service")] {
        let all = app.api().list(api_version, kind, &app.namespace).await?;
        assert_eq!(Vec::from_iter(all.iter().map(name)), ["web"]);
    }
    let service = app.api().get(&app.service()).await?;
    assert_eq!(service["spec"]["selector"], json!({"app": "web"}));
    Ok(())
}

async fn backends(app: &App) -> Result<Vec<Value>> {
    let route = app.api().get(&app.route()).await?;
    let rules = route["spec"]["rules"].as_array().into_iter().flatten();
    let all = rules.flat_map(|rule| rule["backendRefs"].as_array().into_iter().flatten());
    Ok(all.map(|backend| backend["name"].clone()).collect())
}

pub async fn a_paused_canary_goes_on_with_its_pods_and_its_approval(
    world: Arc<World>,
) -> Result<()> {
    let app = App::new(&world, "kruises", &steps()).await?;
    let kruise = paused_canary(&app).await?;
    let (traffic, before) = (app.traffic().await?, pods(&app).await?);
    let told = in_namespace(&app, "preflight").await?.stdout;
    ensure!(
        told.contains("paused at step 2, with 40% of the traffic"),
        "{told}"
    );
    let approval = json!({"status": {"canaryStatus": {"currentStepState": "StepReady"}}});
    app.api().patch_status(&app.rollout(), &approval).await?;

    kruise.stop().await?;
    app.until_paused(1, 3).await?;
    ensure_share(&traffic, "v2", 60.0).await?;
    assert_eq!(pods(&app).await?, before);
    let history = app.history().await?;
    assert_eq!(column(&history, "/type")[0], "Adopted");
    assert_eq!(
        column(&app.events("StepApproved").await?, "/data/step"),
        [2]
    );
    ensure!(!column(&history, "/type").contains(&&json!("ReleaseStarted")));

    app.approve().await?;
    app.until_ended(1, true).await?;
    app.until_pods(&[("v2", 5)]).await?;
    ensure_nothing_is_left(&app).await?;
    assert_eq!(backends(&app).await?, ["web"]);
    ensure_unharmed(&app, &traffic).await
}

pub async fn an_abort_removes_the_rule_that_kruise_added(world: Arc<World>) -> Result<()> {
    let matches = json!([{"headers": [{"name": "x-try", "value": "yes"}]}]);
    let steps = [json!({"replicas": 2, "matches": matches, "pause": {}})];
    let app = App::new(&world, "kruises-rule", &steps).await?;
    let kruise = Kruise::begin(&app).await?;
    kruise.start_a_canary().await?;
    let to = |name| json!([{"name": name, "port": 80}]);
    let added = json!({"matches": matches, "backendRefs": to("web-canary")});
    kruise
        .route(json!([{"backendRefs": to("web")}, added]))
        .await?;
    kruise.report("InRolling", 1, "StepPaused").await?;
    let traffic = app.traffic().await?;

    kruise.stop().await?;
    app.until_paused(1, 1).await?;
    app.tranche("abort", &[]).await?.ok()?;
    app.until_ended(1, false).await?;
    assert_eq!(backends(&app).await?, ["web"]);
    ensure_nothing_is_left(&app).await?;
    ensure_unharmed(&app, &traffic).await
}

pub async fn the_stable_revision_of_a_partition_may_have_fewer_pods(
    world: Arc<World>,
) -> Result<()> {
    let app = App::new(&world, "kruises-part", &[step(20, None), step(60, None)]).await?;
    let app = app.in_style(Style::Partition).unrouted();
    let (kruise, traffic) = (Kruise::begin(&app).await?, app.traffic().await?);
    let own = app.manifests.deployment["spec"]["strategy"].clone();
    let saved = json!({"rollingStyle": "Partition", "partition": "60%", "rollingUpdate": own["rollingUpdate"]});
    let taken = json!({
        "metadata": {"annotations": {"rollouts.kruise.io/deployment-strategy": saved.to_string()}},
        "spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}},
    });
    let workload = kruise.api.patch(&app.workload(), &taken).await?;
    let (labels, mut template) = (
        json!({"app": "web", HASH: "6bd5c9f7d8"}),
        workload["spec"]["template"].clone(),
    );
    template["metadata"]["labels"] = labels.clone();
    let new = json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": "web-6bd5c9f7d8", "labels": labels, "ownerReferences": [controller(&workload)]},
        "spec": {"replicas": 3, "selector": {"matchLabels": labels}, "template": template},
    });
    app.apply(&new).await?;
    let old = format!("web-{}", text(&kruise.hash_of("v1").await?));
    let old = Kind::ReplicaSet.named(&app.namespace, &old);
    app.api()
        .patch(&old, &json!({"spec": {"replicas": 2}}))
        .await?;
    app.until_pods(&[("v1", 2), ("v2", 3)]).await?;
    kruise.report("InRolling", 2, "StepPaused").await?;
    let before = pods(&app).await?;

    kruise.stop().await?;
    app.until_paused(1, 2).await?;
    assert_eq!(pods(&app).await?, before);
    app.tranche("undo", &[]).await?.ok()?;
    app.until_ended(1, false).await?;
    app.until_pods(&[("v1", 5)]).await?;
    assert_eq!(
        app.api().get(&app.workload()).await?["spec"]["strategy"],
        own
    );
    ensure_unharmed(&app, &traffic).await
}

pub async fn a_promotion_whose_hold_has_lapsed_is_finished(world: Arc<World>) -> Result<()> {
    let app = App::new(&world, "kruises-end", &steps()[..2]).await?;
    let (kruise, traffic) = (paused_canary(&app).await?, app.traffic().await?);
    let lapsed = json!({"metadata": {"annotations": {"rollouts.kruise.io/in-progressing": null}}});
    kruise.api.patch(&app.workload(), &lapsed).await?;
    kruise.report("Finalising", 2, "Completed").await?;

    kruise.stop().await?;
    app.until_ended(1, true).await?;
    app.until_pods(&[("v2", 5)]).await?;
    ensure_nothing_is_left(&app).await?;
    ensure_unharmed(&app, &traffic).await
}

pub async fn a_template_that_came_meanwhile_begins_at_the_first_step(
    world: Arc<World>,
) -> Result<()> {
    let app = App::new(&world, "kruises-newer", &steps()).await?;
    let (kruise, traffic) = (paused_canary(&app).await?, app.traffic().await?);
    app.set_image("v3").await?;

    kruise.stop().await?;
    app.until_paused(2, 1).await?;
    app.until_pods(&[("v1", 5), ("v3", 1)]).await?;
    ensure_share(&traffic, "v3", 20.0).await?;
    ensure_unharmed(&app, &traffic).await
}

pub async fn a_virtual_service_gets_back_what_kruise_saved(world: Arc<World>) -> Result<()> {
    let mut app = App::new(&world, "kruises-mesh", &steps()).await?;
    let own = samples::virtual_service("web");
    let reference = json!({"apiVersion": own["apiVersion"], "kind": own["kind"], "name": "web"});
    app.strategy()["trafficRoutings"] =
        json!([{"service": "web", "gracePeriodSeconds": 1, "customNetworkRefs": [reference]}]);
    let (mut edited, kruise) = (own.clone(), Kruise::begin(&app).await?);
    let saved = json!({"spec": own["spec"]}).to_string();
    edited["metadata"]["annotations"] =
        json!({"rollouts.kruise.io/original-spec-configuration": saved});
    let to = |host, weight| json!({"destination": {"host": host}, "weight": weight});
    edited["spec"]["http"][0]["route"] = json!([to("web", 60), to("web-canary", 40)]);
    let route = app.apply(&edited).await?;
    kruise.start_a_canary().await?;
    kruise.split_the_service().await?;
    kruise.report("InRolling", 2, "StepPaused").await?;
    let traffic = app.traffic().await?;

    kruise.stop().await?;
    app.until_paused(1, 2).await?;
    assert_eq!(app.api().get(&route).await?["spec"], edited["spec"]);
    app.tranche("abort", &[]).await?.ok()?;
    app.until_ended(1, false).await?;
    let restored = app.api().get(&route).await?;
    assert_eq!(
        (&restored["spec"], &restored["metadata"]["annotations"]),
        (&own["spec"], &Value::Null)
    );
    ensure_unharmed(&app, &traffic).await
}
