use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tranche_test_cluster::{ApiClient, Cluster, ObjectRef, eventually, samples, status_code};

pub async fn users_have_only_their_rights_and_are_audited(cluster: Arc<Cluster>) -> Result<()> {
    let namespace = cluster.fresh_namespace("access").await?;
    let account = format!("system:serviceaccount:{namespace}:default");
    let users = [
        (
            account.as_str(),
            cluster
                .kubeconfig_for_service_account(&namespace, "default")
                .await?,
        ),
        ("nobody", cluster.kubeconfig_for_user("nobody")?),
    ];
    for (user, kubeconfig) in users {
        let mark = cluster.audit_log().mark()?;
        let refusal = ApiClient::connect(&kubeconfig)
            .await?
            .list("v1", "Pod", &namespace)
            .await;
        assert_eq!(status_code(&refusal.unwrap_err()), Some(403));
        eventually("the call to be logged", || async {
            let calls = cluster.audit_log().calls_since(mark, user)?;
            let seen: Vec<_> = calls
                .iter()
                .map(|c| (&*c.verb, c.resource(), c.status_code()))
                .collect();
            ensure!(seen == [("list", "pods", 403)], "{seen:?}");
            Ok(())
        })
        .await?;

        let mut kubectl = cluster.kubectl();
        kubectl
            .args(["auth", "whoami", "--kubeconfig"])
            .arg(&kubeconfig);
        let output = kubectl.output().await?;
        assert!(
            String::from_utf8_lossy(&output.stdout).contains(user),
            "{output:?}"
        );
    }
    Ok(())
}

pub async fn routes_are_defaulted_and_new_pod_fields_are_kept(cluster: Arc<Cluster>) -> Result<()> {
    let (api, namespace) = (cluster.api(), cluster.fresh_namespace("defaults").await?);
    let route = api
        .apply(&namespace, &samples::http_route("web", "defaults.test"))
        .await?;
    let rule = json!({
        "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
        "backendRefs": [{"group": "", "kind": "Service", "name": "web", "port": 80, "weight": 1}],
    });
    assert_eq!(api.get(&route).await?["spec"]["rules"], json!([rule]));

    let mut deployment = samples::deployment("web", 0);
    deployment["spec"]["template"]["spec"]["hostnameOverride"] = "kept".into();
    let deployment = api.get(&api.apply(&namespace, &deployment).await?).await?;
    assert_eq!(
        deployment["spec"]["template"]["spec"]["hostnameOverride"],
        "kept"
    );
    Ok(())
}

pub async fn a_wait_that_times_out_shows_the_last_state(cluster: Arc<Cluster>) -> Result<()> {
    let namespace = ObjectRef::new("v1", "Namespace", "", "default");
    let waiting = cluster
        .api()
        .until_within(Duration::from_secs(3), &namespace, "on fire", |_| false);
    let error = waiting.await.unwrap_err().to_string();
    assert!(
        error.contains("Namespace default: on fire") && error.contains("Active"),
        "{error}"
    );
    Ok(())
}
