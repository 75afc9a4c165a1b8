//! The commands for people and scripts. All but `history` need only the API server.

mod history;
mod show;
mod steer;
mod summary;

use anyhow::{Context, Result, bail};
use kube::api::DynamicObject;
use kube::{Api, Client};
use serde_json::json;
use tranche_cluster::{Kind, Object};

pub use self::history::history;
pub use self::show::{list, status};
pub use self::steer::{approve, steer};
use crate::cli::{Global, Name};
use crate::connect::UsageOrConnection;

fn rollouts(client: &Client) -> Api<DynamicObject> {
    Api::default_namespaced_with(client.clone(), &Kind::Rollout.resource())
}

async fn get(client: &Client, name: &Name) -> Result<Object> {
    let namespace = client.default_namespace();
    let found = rollouts(client).get_opt(&name.0).await;
    let found = found.with_context(|| format!("cannot read {name}"))?;
    let found = found.with_context(|| format!("{name} does not exist in namespace {namespace}"))?;
    Ok(json!(found).into())
}

fn one_namespace(global: &Global) -> Result<()> {
    if global.all_namespaces {
        bail!(UsageOrConnection(
            "a name belongs to one namespace; use -n instead of -A"
        ));
    }
    Ok(())
}
