//! Reading objects as a command's user, who may lack the rights to some.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::future::join_all;
use futures::{Stream, StreamExt, TryStreamExt};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::runtime::watcher::watch_object;
use kube::{Api, Client};
use serde_json::json;
use tranche_cluster::{Kind, Object, list_in_pages};

use crate::cli::Name;
use crate::exit::UsageOrConnection;

const AFTER_A_FAILED_WATCH: Duration = Duration::from_secs(2);

pub(super) fn api(client: &Client, kind: Kind) -> Api<DynamicObject> {
    Api::default_namespaced_with(client.clone(), &kind.resource())
}

pub(super) fn untyped(object: DynamicObject) -> Object {
    json!(object).into()
}

/// In the client's namespace or in all. There are none of a kind that the cluster does not have.
pub(super) async fn all_of(
    client: &Client,
    resource: &ApiResource,
    everywhere: bool,
    params: ListParams,
) -> Result<Vec<Object>> {
    let api = match everywhere {
        true => Api::all_with(client.clone(), resource),
        false => Api::default_namespaced_with(client.clone(), resource),
    };
    match list_in_pages(&api, params)
        .map_ok(untyped)
        .try_collect()
        .await
    {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
        listed => listed.with_context(|| format!("cannot list {}", resource.plural)),
    }
}

/// As kubectl takes it.
pub(super) fn title(kind: Kind, name: &str) -> String {
    format!("{}/{name}", kind.to_string().to_lowercase())
}

pub(super) async fn read(client: &Client, kind: Kind, name: &str) -> Result<Option<Object>> {
    let found = api(client, kind).get_opt(name).await;
    let found = found.with_context(|| format!("cannot read {}", title(kind, name)))?;
    Ok(found.map(untyped))
}

pub(super) async fn find(client: &Client, name: &Name) -> Result<Option<(Kind, Object)>> {
    the_one(name, async |kind| read(client, kind, &name.name).await).await
}

pub(super) async fn get(client: &Client, name: &Name) -> Result<(Kind, Object)> {
    let namespace = client.default_namespace();
    find(client, name).await?.with_context(|| {
        let kinds = name.kinds().into_iter();
        let mut all = kinds.map(|kind| name.of(kind).to_string());
        let first = format!(
            "{} does not exist in namespace {namespace}",
            all.next().unwrap_or_default()
        );
        all.fold(first, |told, other| format!("{told}, nor does {other}"))
    })
}

/// An object whenever it changes. Whoever may get it, but not watch it, has it polled.
pub(super) fn changes(
    api: Api<DynamicObject>,
    name: String,
) -> impl Stream<Item = Result<Option<Object>>> {
    watch_object(api.clone(), &name).then(move |change| {
        let (api, name) = (api.clone(), name.clone());
        async move {
            if change.is_err() {
                tokio::time::sleep(AFTER_A_FAILED_WATCH).await;
                return Ok(api.get_opt(&name).await?.map(untyped));
            }
            Ok(change?.map(untyped))
        }
    })
}

/// What a name means. A kind that its user may not read does not count, if the other has the name.
pub(super) async fn the_one<T>(
    name: &Name,
    look_up: impl AsyncFn(Kind) -> Result<Option<T>>,
) -> Result<Option<(Kind, T)>> {
    let (mut found, mut failure, kinds) = (Vec::new(), None, name.kinds());
    let answers = join_all(kinds.iter().map(|kind| look_up(*kind))).await;
    for (index, (kind, answer)) in kinds.into_iter().zip(answers).enumerate() {
        match answer {
            Ok(one) => found.extend(one.map(|one| (kind, one))),
            Err(error) if refusal(&error).is_none() => return Err(error),
            // Whoever may read only Rollouts is told of a missing one just that.
            Err(error) => failure = failure.or((index == 0).then_some(error)),
        }
    }
    match (found.pop(), failure) {
        (Some(_), _) if !found.is_empty() => {
            Err(anyhow!("say {name}").context(UsageOrConnection("the name is ambiguous")))
        }
        (None, Some(error)) => Err(error),
        (one, _) => Ok(one),
    }
}

pub(super) fn status_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

/// The status by which a server says that a kind is forbidden, or unknown to it.
pub(super) fn refusal(error: &anyhow::Error) -> Option<u16> {
    status_code(error).filter(|code| [403, 404].contains(code))
}

/// Those among which a peer may run. None for whoever may not list them.
pub(super) async fn all_deployments(client: &Client) -> Result<Option<Vec<Object>>> {
    let resource = Kind::Deployment.resource();
    match all_of(client, &resource, true, ListParams::default()).await {
        Err(error) if refusal(&error).is_some() => Ok(None),
        listed => listed.map(Some),
    }
}
