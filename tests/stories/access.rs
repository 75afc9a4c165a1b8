//! Who may steer and who may read is Kubernetes RBAC's decision.

use std::sync::Arc;

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};
use tranche_test_cluster::{ApiClient, eventually, status_code};
use tranche_test_support::{App, Cli, World, step};

use crate::column;

/// A user with these verbs on Rollouts in the application's namespace, who may send commands.
pub async fn user(app: &App, name: &str, verbs: &[&str]) -> Result<Cli> {
    let rbac = "rbac.authorization.k8s.io";
    let object = |kind| json!({"apiVersion": format!("{rbac}/v1"), "kind": kind, "metadata": {"name": name}});
    let (mut role, mut binding) = (object("Role"), object("RoleBinding"));
    role["rules"] = json!([
        {"apiGroups": ["rollouts.kruise.io"], "resources": ["rollouts"], "verbs": verbs},
        {"apiGroups": ["tranche.dev"], "resources": ["releasecommands"], "verbs": ["create", "list", "watch"]},
    ]);
    binding["roleRef"] = json!({"apiGroup": rbac, "kind": "Role", "name": name});
    binding["subjects"] = json!([{"apiGroup": rbac, "kind": "User", "name": name}]);
    app.apply(&role).await?;
    app.apply(&binding).await?;
    let cli = app
        .world
        .cli
        .as_user(app.world.cluster.kubeconfig_for_user(name)?);
    let status = ["status", "web", "-n", &app.namespace];
    eventually("the role to apply", || async {
        cli.run(&status).await?.ok()
    })
    .await?;
    Ok(cli)
}

pub async fn approving_can_be_granted_alone_and_is_recorded_with_its_user(
    world: Arc<World>,
) -> Result<()> {
    let app = App::serving(
        &world,
        "rights",
        &[step(20, None), step(40, None), step(60, None)],
    )
    .await?;
    let approver = user(&app, "approver", &["get", "approve"]).await?;
    let viewer = user(&app, "viewer", &["get"]).await?;
    app.set_image("v2").await?;
    app.until_paused(1, 1).await?;

    let command = |verb| {
        [
            verb,
            "web",
            "-n",
            &app.namespace,
            "--reason",
            "looks \u{1b}[31mfine",
        ]
    };
    viewer
        .run(&command("approve"))
        .await?
        .refused(1, "user viewer may not approve")?;
    approver
        .run(&command("abort"))
        .await?
        .refused(1, "user approver may not abort")?;
    approver.run(&command("approve")).await?.ok()?;
    let status = app.until_paused(1, 2).await?;

    // By hand, in somebody else's name.
    let as_approver = ApiClient::connect(&world.cluster.kubeconfig_for_user("approver")?).await?;
    let commands = format!(
        "/apis/tranche.dev/v1alpha1/namespaces/{}/releasecommands",
        app.namespace
    );
    let by_hand = json!({
        "apiVersion": "tranche.dev/v1alpha1", "kind": "ReleaseCommand", "metadata": {"name": "by-hand"},
        "spec": {
            "target": {"kind": "Rollout", "name": "web"}, "verb": "approve", "user": "admin",
            "step": 2, "revision": status["canaryStatus"]["canaryRevision"],
        },
    });
    as_approver.call(Method::POST, &commands, &by_hand).await?;
    app.until_paused(1, 3).await?;
    let (sent, again) = (format!("{commands}/by-hand"), json!({"spec": {"step": 3}}));
    let refusal = app
        .api()
        .call(Method::PATCH, &sent, &again)
        .await
        .unwrap_err();
    ensure!(
        format!("{refusal:#}").contains("cannot be changed"),
        "{refusal:#}"
    );

    let approvals = app.events("StepApproved").await?;
    assert_eq!(column(&approvals, "/actor"), ["approver", "approver"]);
    assert_eq!(approvals[0]["data"]["reason"], "looks \u{1b}[31mfine");
    let printed = app.tranche("history", &[]).await?.ok()?;
    ensure!(
        printed.contains(r"approved by approver: looks \u{1b}[31mfine"),
        "{printed}"
    );
    app.verify().await
}

pub async fn history_is_for_those_who_may_get_the_rollout(world: Arc<World>) -> Result<()> {
    let ours = App::serving(&world, "ours", &[step(20, None)]).await?;
    let theirs = App::serving(&world, "theirs", &[step(20, None)]).await?;
    let reader = user(&ours, "reader", &["get"]).await?;
    let history = |app| ["history", "web", "-n", app];
    let printed = reader.run(&history(&ours.namespace)).await?.ok()?;
    ensure!(printed.contains("PlanAccepted"), "{printed}");
    reader
        .run(&history(&theirs.namespace))
        .await?
        .refused(1, "user reader may not get")?;

    let daemon = "/api/v1/namespaces/tranche-system/services/https:tranche:443/proxy";
    let path = format!(
        "{daemon}/api/v1/namespaces/{}/rollouts/web/history",
        ours.namespace
    );
    let without_ticket = ours
        .api()
        .call(Method::GET, &path, &Value::Null)
        .await
        .unwrap_err();
    assert_eq!(status_code(&without_ticket), Some(401));
    let (issuer, review) = (
        format!("{daemon}/admit/issue-ticket"),
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}),
    );
    let not_the_api_server = ours
        .api()
        .call(Method::POST, &issuer, &review)
        .await
        .unwrap_err();
    assert_eq!(status_code(&not_the_api_server), Some(404));
    ours.verify().await
}
