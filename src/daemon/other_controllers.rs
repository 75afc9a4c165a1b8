//! Looks for another rollout controller, by reading alone. Two would fight over the workloads.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tranche_cluster::command::DaemonAddress;
use tranche_cluster::json::items;
use tranche_cluster::{Fleet, Kind, list_in_pages, names, peers};

use crate::admission::{Webhooks, webhooks};
use crate::connect;

const GREETING_TIMEOUT: Duration = Duration::from_secs(3);

/// With `takes_over`, what a stopped Kruise or Flagger has left does not count.
pub async fn refuse_if_installed(client: &Client, ours: &Webhooks, takes_over: bool) -> Result<()> {
    let search = async {
        let mut found = by_webhooks(client, ours, takes_over).await?;
        if found.is_none() {
            found = by_deployments(client, &ours.fleet, takes_over).await?;
        }
        if found.is_none() && !takes_over {
            found = by_crds(client, &ours.fleet).await?;
        }
        anyhow::Ok(found)
    };
    let way_in = match takes_over {
        true => "stop it first",
        false => "check the context, or see --take-over",
    };
    match search
        .await
        .context("cannot look for other rollout controllers")?
    {
        Some(found) => bail!(
            "another rollout controller is installed in this cluster: {found}. \
             Nothing was changed; {way_in}"
        ),
        None => Ok(()),
    }
}

async fn by_webhooks(client: &Client, ours: &Webhooks, takes_over: bool) -> Result<Option<String>> {
    let minds_kruise = ours.fleet.has(Kind::Rollout) && !takes_over;
    for resource in [webhooks::mutating(), webhooks::validating()] {
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        for configuration in api.list(&ListParams::default()).await? {
            let name = configuration.name_any();
            let local = configuration.annotations().get(webhooks::LOCAL_DAEMON);
            let controller = match local {
                _ if name.starts_with("kruise-rollout-") && minds_kruise => "Kruise Rollouts",
                _ if !is_tranches(&configuration) && name != ours.name => continue,
                None => "Tranche, in the cluster",
                Some(address) if answers(address).await => "Tranche, running with --local",
                Some(_) => continue,
            };
            return Ok(Some(format!("{controller} ({} {name})", resource.kind)));
        }
    }
    Ok(None)
}

fn is_tranches(configuration: &DynamicObject) -> bool {
    let mut hooks = items(&configuration.data["webhooks"]).iter();
    hooks.any(|hook| hook["name"] == "hold-workload.tranche.dev")
}

/// Whether the local daemon that registered this address still runs. Only it has that authority.
async fn answers(address: &str) -> bool {
    let greet = async {
        let address: DaemonAddress = serde_json::from_str(address).ok()?;
        let daemon = connect::to_local_daemon(&address.url?, &address.ca?).ok()?;
        let request = http::Request::get("/healthz").body(Vec::new()).ok()?;
        daemon.request_text(request).await.ok()
    };
    matches!(
        tokio::time::timeout(GREETING_TIMEOUT, greet).await,
        Ok(Some(_))
    )
}

async fn by_deployments(
    client: &Client,
    fleet: &Fleet,
    takes_over: bool,
) -> Result<Option<String>> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &Kind::Deployment.resource());
    let mut deployments = pin!(list_in_pages(&api, ListParams::default()));
    while let Some(deployment) = deployments.try_next().await? {
        let object = json!(deployment);
        let counts = !takes_over || peers::is_scaled_up(&object);
        if let Some(controller) = controller_in(&object, fleet).filter(|_| counts) {
            let namespace = deployment.namespace().unwrap_or_default();
            let name = deployment.name_any();
            return Ok(Some(format!(
                "{controller} (Deployment {namespace}/{name})"
            )));
        }
    }
    Ok(None)
}

fn controller_in(deployment: &Value, fleet: &Fleet) -> Option<String> {
    let peer = peers::run_by(deployment).filter(|(peer, _)| fleet.has(peers::kind_of(*peer)));
    let mut containers = items(&deployment["spec"]["template"]["spec"]["containers"]).iter();
    let is_argo = containers.any(|it| peers::image_name(it) == Some("argo-rollouts"));
    (peer.map(|(peer, _)| peer.to_string())).or(is_argo.then(|| "Argo Rollouts".into()))
}

/// Applying our CRD over somebody else's would change how their objects are stored.
async fn by_crds(client: &Client, fleet: &Fleet) -> Result<Option<String>> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    for ours in fleet.crds() {
        let name = ours.name_any();
        let Some(found) = api.get_metadata_opt(&name).await? else {
            continue;
        };
        let marks =
            [names::MANAGED_BY_LABEL, names::PART_OF_LABEL].map(|key| found.labels().get(key));
        if !marks
            .into_iter()
            .flatten()
            .any(|mark| mark == names::USUAL_NAME)
        {
            return Ok(Some(format!("the CRD {name} is not Tranche's")));
        }
    }
    Ok(None)
}
