//! A peer that is still there.

use std::fs;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::{Kind, eventually, samples};
use tranche_test_support::{App, World, repository, step};

use super::fleet::{settled_canary, settled_rollout};
use super::{in_namespace, let_the_daemon_in};

const RBAC: &str = "rbac.authorization.k8s.io";

fn flagger(name: &str, account: &str) -> Value {
    let mut deployment = samples::deployment(name, 1);
    let pod = &mut deployment["spec"]["template"]["spec"];
    pod["serviceAccountName"] = json!(account);
    pod["containers"][0]["image"] = json!("fluxcd/flagger:1.44.0");
    pod["containers"][0]["command"] =
        json!(["./flagger", "-slack-url=https://chat.example/SECRET"]);
    deployment
}

fn has_our_status(found: &Value) -> bool {
    found["status"]["tranche"]["checkpoint"].is_string()
}

pub async fn nothing_is_taken_over_while_a_peer_runs(world: Arc<World>) -> Result<()> {
    let app = App::serving(&world, "rivals", &[step(20, None)]).await?;
    let (api, mark) = (app.api(), world.daemon.mark()?);
    let [early, canary] = [
        settled_canary(&app, "early").await?,
        settled_canary(&app, "late").await?,
    ];
    let rollout = settled_rollout(&app, "theirs").await?;
    app.apply(&flagger("impostor", "default")).await?;
    let_the_daemon_in(&app, &early).await?;
    api.until(&early, "taken over", has_our_status).await?;
    api.delete(&Kind::Deployment.named(&app.namespace, "impostor"))
        .await?;

    let binding = json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": {"name": app.namespace},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "flagger", "namespace": app.namespace}],
    });
    api.apply("", &binding).await?;
    app.kubectl(&["create", "serviceaccount", "flagger"])
        .await?
        .ok()?;
    let account = format!("--as=system:serviceaccount:{}:flagger", app.namespace);
    let may_act = async || {
        app.kubectl(&["auth", "can-i", "*", "*", &account])
            .await?
            .ok()
    };
    eventually("the role to apply", may_act).await?;
    let running = app.apply(&flagger("flagger", "flagger")).await?;
    let webhooks = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "kruise-rollout-mutating-webhook-configuration"},
    });
    let webhooks = api.apply("", &webhooks).await?;
    eventually("both to be noticed", async || {
        let logged = world.daemon.logged_since(mark)?;
        ensure!(
            logged.contains("Flagger is running") && logged.contains("Kruise Rollouts is running")
        );
        Ok(())
    })
    .await?;
    for theirs in [&canary, &rollout] {
        let_the_daemon_in(&app, theirs).await?;
    }
    // What it has already goes on, which also shows that it has seen the labels go.
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;
    for theirs in [&canary, &rollout] {
        let found = api.get(theirs).await?;
        assert_eq!(
            [
                &found["status"]["tranche"],
                &found["metadata"]["finalizers"]
            ],
            [&Value::Null; 2]
        );
    }
    let told = in_namespace(&app, "preflight").await?.ok()?;
    ensure!(
        told.contains("Found Flagger") && !told.contains("SECRET"),
        "{told}"
    );
    let values = in_namespace(&app, "preflight --values").await?.ok()?;
    ensure!(
        values.contains("--slack-url=https://chat.example/SECRET"),
        "{values}"
    );

    api.delete(&running).await?;
    api.until(&canary, "taken over", has_our_status).await?;
    ensure!(!has_our_status(&api.get(&rollout).await?));
    api.delete(&webhooks).await?;
    api.until(&rollout, "taken over", has_our_status)
        .await
        .map(drop)
}

pub async fn a_frozen_target_takes_no_template_until_it_is_taken_over(
    world: Arc<World>,
) -> Result<()> {
    let app = App::new(&world, "frozen", &[]).await?;
    let canary = settled_canary(&app, "web").await?;
    let policy = fs::read_to_string(repository().join("deploy/migration/freeze-canaries.yaml"))?;
    let policy = app.api().apply_yaml("", &policy).await?;
    let deploy = async |name| {
        app.kubectl(&["set", "image", name, "app=app:v2", "--dry-run=server"])
            .await
    };
    eventually("the policy to apply", async || {
        deploy("deployment/web")
            .await?
            .refused(1, "deploy again in a few minutes")
    })
    .await?;
    deploy("deployment/web-primary").await?.ok()?;

    let_the_daemon_in(&app, &canary).await?;
    eventually("deploys to pass", async || {
        deploy("deployment/web").await?.ok()
    })
    .await?;
    for object in &policy {
        app.api().delete(object).await?;
    }
    Ok(())
}
