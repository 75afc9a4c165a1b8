//! The watches of each kind that the daemon knows.

mod demand;
mod feed;
mod fetch;
mod outage;
mod unread;

use std::cell::Cell;
use std::pin::pin;

use futures::{StreamExt, future};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::PartialObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::runtime::{WatchStreamExt, watcher as watch_api};
use kube::{Api, Client};
use tokio::sync::watch::{Sender, channel};
use tracing::warn;

pub(crate) use self::demand::discover;
pub use self::demand::{watch_namespace, watch_on_demand};
use self::feed::Feed;
use self::outage::Outage;
pub use self::outage::broken_watches;
pub(crate) use self::unread::Unread;
use crate::cache::LINEAGE;
use crate::{Backoff, Cache, Kind, outlast_panics};

/// Starts the watches, and returns once the cache holds a full listing of every kind. Scripts count
/// only in `script_namespaces`.
pub async fn watch(client: &Client, cache: &Cache, script_namespaces: &[String]) {
    start(client, cache, &Kind::ALL, script_namespaces).await;
}

/// The same for some kinds, with the scripts that the cache's settings name.
pub async fn watch_kinds(client: &Client, cache: &Cache, kinds: &[Kind]) {
    start(client, cache, kinds, &cache.settings().script_namespaces).await;
}

/// A lean cache learns from each parent which children to keep, so it lists the parents first.
async fn start(client: &Client, cache: &Cache, kinds: &[Kind], script_namespaces: &[String]) {
    let comes_later = |kind: &Kind| cache.is_lean() && LINEAGE.contains(kind);
    let (later, first): (Vec<_>, Vec<_>) = kinds.iter().copied().partition(comes_later);
    start_together(client, cache, &first, script_namespaces).await;
    if later.is_empty() {
        return;
    }
    if !first.contains(&Kind::Deployment) {
        fetch::managed_workloads(client, cache).await;
    }
    for kind in LINEAGE.into_iter().filter(|kind| later.contains(kind)) {
        start_together(client, cache, &[kind], script_namespaces).await;
    }
    let (client, cache) = (client.clone(), cache.clone());
    let fetch = move || fetch::what_is_wanted(client.clone(), cache.clone());
    actix::spawn(outlast_panics("the fetching of pods", fetch));
}

async fn start_together(
    client: &Client,
    cache: &Cache,
    kinds: &[Kind],
    script_namespaces: &[String],
) {
    let fleet = &cache.settings().fleet;
    let listed = kinds.iter().filter(|kind| fleet.has(**kind)).map(|&kind| {
        let (scopes, namespaces) = match kind {
            Kind::ConfigMap if fleet.visible.is_empty() && !script_namespaces.is_empty() => {
                (vec![None], script_namespaces.to_vec())
            }
            Kind::ConfigMap => (
                script_namespaces.iter().cloned().map(Some).collect(),
                vec![],
            ),
            _ => (fleet.scopes(kind), Vec::new()),
        };
        let standing = Standing {
            feed: Feed {
                client: client.clone(),
                cache: cache.clone(),
                kind,
                scopes,
                namespaces,
            },
            listed: channel(false).0,
        };
        let (mut waiter, can_lack) = (standing.listed.subscribe(), fleet.can_lack(kind));
        actix::spawn(async move {
            if can_lack {
                standing.run_while_installed().await;
            } else {
                standing.run().await;
            }
        });
        async move { waiter.wait_for(|listed| *listed).await.is_ok() }
    });
    future::join_all(listed).await;
}

struct Standing {
    feed: Feed,
    listed: Sender<bool>,
}

impl Standing {
    /// In the best version that is served.
    async fn run(&self) {
        let (kind, mut backoff) = (self.feed.kind, Backoff::default());
        let mut outage = Outage::default();
        loop {
            let was_served = Cell::new(false);
            let listed = || {
                was_served.set(true);
                self.listed.send_replace(true);
            };
            for resource in kind.resources() {
                if !was_served.get() {
                    self.feed.run(&resource, listed, |_| ()).await;
                }
            }
            if was_served.get() {
                continue;
            }
            // A CRD that is new, or lacks our versions, must not keep the daemon down.
            if self.feed.cache.settings().fleet.can_lack(kind) {
                self.publish_none();
            } else {
                outage.note_error(kind);
            }
            warn!(%kind, "cannot watch: the API server does not serve it");
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }

    /// Follows the kind's CRD, so that its absence costs no polling.
    async fn run_while_installed(&self) {
        let resource = self.feed.kind.resource();
        let name = format!("metadata.name={}.{}", resource.plural, resource.group);
        let api = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(self.feed.client.clone());
        let crd = watch_api(api, watcher::Config::default().fields(&name));
        let mut crd = pin!(crd.default_backoff());
        let (mut running, mut listed) = (None, false);
        let mut outage = Outage::default();
        loop {
            let event = match &mut running {
                None => crd.next().await,
                Some(run) => tokio::select! { event = crd.next() => event, () = run => None },
            };
            let installed = match event {
                None => return,
                Some(Ok(Event::Apply(_))) => true,
                Some(Ok(Event::Delete(_))) => false,
                Some(Ok(Event::InitDone)) => listed,
                Some(Ok(listing @ (Event::Init | Event::InitApply(_)))) => {
                    listed = matches!(listing, Event::InitApply(_));
                    continue;
                }
                Some(Err(error)) => {
                    warn!(kind = %self.feed.kind, %error, "cannot watch the CRD");
                    outage.note_error(self.feed.kind);
                    continue;
                }
            };
            outage.end();
            if installed {
                running.get_or_insert_with(|| Box::pin(self.run()));
            } else {
                running = None;
                self.publish_none();
            }
        }
    }

    fn publish_none(&self) {
        self.feed.cache.replace(self.feed.kind, Vec::new());
        self.listed.send_replace(true);
    }
}
