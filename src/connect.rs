//! From the shared flags to a Kubernetes client.

use std::fmt;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::{Stream, StreamExt};
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use kube::api::PostParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Config, Resource};
use rustls::crypto::CryptoProvider;
use serde::de::DeserializeOwned;
use tracing::warn;

use crate::cli::Global;
use crate::telemetry::api_calls;

/// Creates nothing, but passes through admission.
pub const DRY_RUN: PostParams = PostParams {
    dry_run: true,
    field_manager: None,
};

const UNUSABLE: UsageOrConnection = UsageOrConnection("cannot use the kubeconfig");

/// Marks an error as one of usage or connection, which has its own exit code.
#[derive(Debug)]
pub struct UsageOrConnection(pub &'static str);

impl fmt::Display for UsageOrConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl UsageOrConnection {
    pub fn caused(error: &anyhow::Error) -> bool {
        let from_kube = error.chain().find_map(|e| e.downcast_ref::<kube::Error>());
        error.is::<UsageOrConnection>()
            || from_kube.is_some_and(|e| !matches!(e, kube::Error::Api(_)))
    }
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but it is what kube is built with"
)]
pub fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub async fn config(global: &Global) -> Result<Config> {
    let options = KubeConfigOptions {
        context: global.context.clone(),
        ..KubeConfigOptions::default()
    };
    let load = async {
        anyhow::Ok(match &global.kubeconfig {
            Some(path) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            None if global.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        })
    };
    let mut config = load
        .await
        .context(UsageOrConnection("cannot load a kubeconfig"))?;
    if let Some(namespace) = &global.namespace {
        config.default_namespace = namespace.clone();
    }
    // The daemon retries by itself, from a fresh read. A command should fail at once.
    config.default_retry = false;
    Ok(config)
}

pub async fn client(global: &Global) -> Result<Client> {
    client_of(config(global).await?)
}

pub fn client_of(config: Config) -> Result<Client> {
    api_calls::client(config, false).context(UNUSABLE)
}

/// One that waits when the API server asks it to.
pub fn patient_client_of(config: Config) -> Result<Client> {
    api_calls::client(config, true).context(UNUSABLE)
}

pub async fn who_am_i(client: &Client) -> Result<String> {
    let user = identity(client).await?.username;
    user.context("the API server does not say who we are")
}

pub async fn identity(client: &Client) -> Result<UserInfo> {
    let api = Api::<SelfSubjectReview>::all(client.clone());
    let review = api
        .create(&PostParams::default(), &Default::default())
        .await;
    let review = review.context("cannot reach the API server")?;
    Ok(review
        .status
        .and_then(|it| it.user_info)
        .unwrap_or_default())
}

/// A client, with no credentials, for a daemon that runs outside the cluster.
pub fn to_local_daemon(url: &str, ca_der_base64: &str) -> Result<Client> {
    let mut config = Config::new(url.parse()?);
    config.root_cert = Some(vec![STANDARD.decode(ca_der_base64)?]);
    config.default_retry = false;
    Ok(Client::try_from(config)?)
}

/// One object as it changes, with `None` whenever that may have been missed or it is gone.
pub fn versions<K>(api: Api<K>, name: &str) -> impl Stream<Item = Option<K>> + use<K>
where
    K: Resource + Clone + DeserializeOwned + fmt::Debug + Send + 'static,
{
    let only = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let (events, name) = (
        watcher::watcher(api, only).default_backoff(),
        name.to_owned(),
    );
    events.map(move |event| match event {
        Ok(watcher::Event::Apply(object) | watcher::Event::InitApply(object)) => Some(object),
        Ok(_) => None,
        Err(error) => {
            warn!(name, %error, "cannot watch");
            None
        }
    })
}

pub fn changes<K>(api: Api<K>, name: &str) -> impl Stream<Item = ()> + use<K>
where
    K: Resource + Clone + DeserializeOwned + fmt::Debug + Send + 'static,
{
    versions(api, name).map(drop)
}
