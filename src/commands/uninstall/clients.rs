//! Admission fails closed and keeps its holds, for everyone but the daemon. So the changes are made
//! in the daemon's name, and other writers stay gated meanwhile.

use anyhow::{Context, Result};
use kube::api::DynamicObject;
use kube::{Api, Client};
use tranche_cluster::names;

use crate::admission::{namespace_of, webhooks};
use crate::cli::Global;
use crate::connect;

pub(super) struct Clients {
    pub(super) reading: Client,
    pub(super) writing: Client,
    /// Its webhooks are registered.
    pub(super) is_installed: bool,
    /// The daemon's, by the name of its service account.
    pub(super) namespace: String,
    impersonated: Option<String>,
}

impl Clients {
    pub(super) async fn find(global: &Global, instance: &str) -> Result<Clients> {
        let mut config = connect::config(global).await?;
        let reading = connect::client_of(config.clone())?;
        let api = Api::<DynamicObject>::all_with(reading.clone(), &webhooks::mutating());
        let found = api.get_opt(instance).await;
        let found =
            found.with_context(|| format!("cannot read the webhook configuration {instance}"))?;
        let daemon = found.and_then(|found| webhooks::exempt_user(&found.data));
        let user = connect::identity(&reading).await?;
        let impersonated = daemon
            .clone()
            .filter(|it| Some(it) != user.username.as_ref());
        if impersonated.is_some() {
            // The daemon's own role may be gone already.
            config.auth_info.impersonate_groups = user.groups;
            config.auth_info.impersonate.clone_from(&impersonated);
        }
        let namespace = daemon.as_deref().and_then(namespace_of);
        Ok(Clients {
            namespace: namespace.unwrap_or(names::USUAL_NAMESPACE).into(),
            writing: connect::client_of(config)?,
            is_installed: daemon.is_some(),
            reading,
            impersonated,
        })
    }

    /// For the first write that fails.
    pub(super) fn advice(&self) -> String {
        match &self.impersonated {
            Some(daemon) => format!(
                "nothing was handed back; it takes the right to impersonate {daemon} and your own groups"
            ),
            None => "nothing was handed back".into(),
        }
    }
}
