//! Backups, and who may take them.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use http::Method;
use serde_json::{Value, json};
use tranche_test_cluster::{eventually, status_code};
use tranche_test_support::{App, Output, World, step};

use super::store;

pub async fn a_running_daemon_is_backed_up_by_those_with_that_right(
    world: Arc<World>,
) -> Result<()> {
    let app = App::serving(&world, "backup", &[step(20, None)]).await?;
    let scratch = tempfile::tempdir()?;
    let [file, copy] =
        ["log.jsonl", "copy"].map(|name| scratch.path().join(name).display().to_string());
    let archivist = world
        .cli
        .as_user(world.cluster.kubeconfig_for_user("archivist")?);
    let back_up = ["store", "backup", &file];
    let bind = async |role: &str| {
        let name = format!("archivist-{role}");
        let (role, user) = (format!("--clusterrole={role}"), "--user=archivist");
        app.kubectl(&["create", "clusterrolebinding", &name, &role, user])
            .await?
            .ok()
    };

    // Reading every Rollout is not enough: the log also holds what has been deleted.
    app.api()
        .apply("", &json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "reads-all"},
            "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}],
        }))
        .await?;
    bind("reads-all").await?;
    let history = ["history", "web", "-n", &app.namespace, "-o", "json"];
    let served = eventually("the role", async || archivist.run(&history).await?.ok()).await?;
    fs::write(&file, "yesterday's")?;
    archivist
        .run(&back_up)
        .await?
        .refused(1, "user archivist may not backup")?;
    assert_eq!(fs::read_to_string(&file)?, "yesterday's");
    let route = "/api/v1/namespaces/tranche-system/services/https:tranche:443/proxy/api/v1/log";
    let without_ticket = app.api().call(Method::GET, route, &Value::Null).await;
    assert_eq!(
        without_ticket.err().as_ref().and_then(status_code),
        Some(401)
    );

    bind("tranche-backup").await?;
    eventually("the role", async || archivist.run(&back_up).await?.ok()).await?;
    assert_eq!(fs::read_dir(scratch.path())?.count(), 1);
    let verified = store(&world, &["verify", &file]).await?;
    assert_eq!(
        store(&world, &["import", &file, "--data-dir", &copy]).await?,
        verified
    );
    assert_eq!(
        store(&world, &["verify", "--data-dir", &copy]).await?,
        verified
    );
    let restored = app
        .tranche("history", &["-o", "json", "--data-dir", &copy])
        .await?;
    assert_eq!(restored.ok()?, served);
    let exported = world
        .cli
        .run(&["store", "export", "--data-dir", &copy])
        .await?;
    ensure!(
        exported.ok()? == fs::read_to_string(&file)?,
        "the export differs from the backup"
    );
    let again = world
        .cli
        .run(&["store", "import", &file, "--data-dir", &copy])
        .await?;
    again.refused(1, "holds a log already")?;

    let (whole, empty) = (fs::read(&file)?, scratch.path().join("empty"));
    drop(tranche_store::Log::open(&empty)?);
    let after_a_wipe = ["backup", &file, "--data-dir", &empty.to_string_lossy()];
    let kept = store(&world, &after_a_wipe).await?["setAside"].take();
    ensure!(fs::read(kept.as_str().context("the last backup is gone")?)? == whole);
    assert_eq!(store(&world, &after_a_wipe).await?["setAside"], Value::Null);
    app.verify().await
}

pub async fn the_runbooks_pod_is_admitted(world: Arc<World>) -> Result<()> {
    let runbook = include_str!("../../../docs/recovery.md");
    let overrides = runbook
        .split("--overrides='")
        .nth(1)
        .and_then(|rest| rest.split('\'').next());
    let overrides = format!(
        "--overrides={}",
        overrides.context("the runbook has no pod")?
    );
    let printed = eventually("the namespace's default account", async || {
        let mut kubectl = world.cluster.kubectl();
        kubectl.args([
            "-n",
            "tranche-system",
            "run",
            "store",
            "--restart=Never",
            "--image=tranche:0.1.0",
        ]);
        kubectl.args([
            "--dry-run=server",
            "-o",
            "json",
            "--override-type=strategic",
            &overrides,
        ]);
        Output::from(kubectl.args(["--", "store", "recover"]).output().await?).ok()
    });
    let pod: Value = serde_json::from_str(&printed.await?)?;
    let container = &pod["spec"]["containers"][0];
    assert_eq!(container["args"], json!(["store", "recover"]));
    assert_eq!(container["volumeMounts"][0]["mountPath"], "/data");
    Ok(())
}
