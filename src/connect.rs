//! From the shared flags to a Kubernetes client.

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use kube::api::PostParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use rustls::crypto::CryptoProvider;

use crate::cli::Global;
use crate::exit::UsageOrConnection;
use crate::telemetry::api_calls;

/// Creates nothing, but passes through admission.
pub const DRY_RUN: PostParams = PostParams {
    dry_run: true,
    field_manager: None,
};

const UNUSABLE: UsageOrConnection = UsageOrConnection("cannot use the kubeconfig");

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
