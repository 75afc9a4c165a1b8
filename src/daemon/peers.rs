//! Keeps track of whether Kruise Rollouts or Flagger runs. While one does, the daemon leaves alone
//! whatever it has not taken over from that one.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::{DynamicObject, PostParams};
use kube::runtime::watcher::{Error, watch_object};
use kube::{Api, Client};
use tokio::sync::{oneshot, watch};
use tracing::{info, warn};
use tranche_cluster::peers::{self, KRUISES_WEBHOOKS};
use tranche_cluster::{Backoff, Cache, Object};
use tranche_domain::Peer;

use super::health::Health;
use crate::admission::webhooks;

const ASK_FOR_THE_RIGHT_EVERY: Duration = Duration::from_secs(600);

struct Lookout {
    client: Client,
    cache: Cache,
    health: Health,
    has_webhooks: watch::Receiver<Option<bool>>,
    /// By a Deployment's UID and generation.
    may_act: HashMap<(String, i64), bool>,
}

/// Returns once the cache knows. It must hold the Deployments by then.
pub async fn follow(client: &Client, cache: &Cache, health: &Health) {
    let (tell, has_webhooks) = watch::channel(Some(false));
    if !cache.settings().fleet.without_kruise {
        tell.send_replace(None);
        actix::spawn(follow_webhooks(client.clone(), tell));
    }
    let lookout = Lookout {
        client: client.clone(),
        cache: cache.clone(),
        health: health.clone(),
        has_webhooks,
        may_act: HashMap::new(),
    };
    let (knows, known) = oneshot::channel();
    actix::spawn(lookout.keep_watch(knows));
    known.await.ok();
}

/// Without the right to see them, it goes by the Deployments alone.
async fn follow_webhooks(client: Client, tell: watch::Sender<Option<bool>>) {
    let api = Api::<DynamicObject>::all_with(client, &webhooks::mutating());
    let mut versions = pin!(watch_object(api, KRUISES_WEBHOOKS));
    let mut backoff = Backoff::default();
    while let Some(version) = versions.next().await {
        match version {
            Ok(found) => {
                backoff.reset();
                tell.send_replace(Some(found.is_some()));
            }
            Err(error) => {
                warn!(%error, "cannot watch for Kruise's webhooks");
                tell.send_modify(|exists| *exists = exists.or(Some(false)));
                let delay = match error {
                    Error::InitialListFailed(kube::Error::Api(status)) if status.code == 403 => {
                        ASK_FOR_THE_RIGHT_EVERY
                    }
                    _ => backoff.next_delay(),
                };
                tokio::time::sleep(delay).await;
            }
        }
    }
}

impl Lookout {
    async fn keep_watch(mut self, knows: oneshot::Sender<()>) {
        self.has_webhooks.wait_for(Option::is_some).await.ok();
        let (mut reader, mut knows, mut last) = (self.cache.reader(), Some(knows), Vec::new());
        loop {
            let fleet = &self.cache.settings().fleet;
            let served = Peer::ALL
                .into_iter()
                .filter(|it| fleet.has(peers::kind_of(*it)));
            let view = reader.view();
            let running = Vec::from_iter(served.map(|peer| (peer, peers::running(&view, peer))));
            if !reader.saw_only_a_part() {
                let signs = self.judge(running).await;
                if signs != last {
                    self.report(&signs);
                    last = signs;
                }
                knows.take().map(|knows| knows.send(()));
            }
            tokio::select! {
                () = reader.changed() => {}
                Ok(()) = self.has_webhooks.changed() => {}
            }
        }
    }

    async fn judge(&mut self, running: Vec<(Peer, Vec<Object>)>) -> Vec<(Peer, String)> {
        let (mut signs, known) = (Vec::new(), std::mem::take(&mut self.may_act));
        for (peer, deployments) in running {
            for found in deployments {
                let key = (found.uid().to_owned(), found.generation());
                let may_act = match known.get(&key) {
                    Some(may_act) => *may_act,
                    None => self.may_act(peer, &found).await,
                };
                self.may_act.insert(key, may_act);
                let sign = format!("Deployment {}/{}", found.namespace(), found.name());
                signs.extend(may_act.then_some((peer, sign)));
            }
        }
        if *self.has_webhooks.borrow_and_update() == Some(true) {
            signs.push((Peer::Kruise, format!("its webhooks, {KRUISES_WEBHOOKS}")));
        }
        signs
    }

    /// Anybody can name an image, and must not stop the daemon by that. In doubt it is the peer.
    async fn may_act(&self, peer: Peer, deployment: &Object) -> bool {
        let account = deployment["spec"]["template"]["spec"]["serviceAccountName"].as_str();
        let (namespace, resource) = (deployment.namespace(), peers::kind_of(peer).resource());
        let account = account.unwrap_or("default");
        let review = SubjectAccessReview {
            spec: SubjectAccessReviewSpec {
                user: Some(format!("system:serviceaccount:{namespace}:{account}")),
                resource_attributes: Some(ResourceAttributes {
                    verb: Some("update".into()),
                    group: Some(resource.group),
                    resource: Some(resource.plural),
                    subresource: Some("status".into()),
                    ..Default::default()
                }),
                ..Default::default()
            },
            ..Default::default()
        };
        let api = Api::all(self.client.clone());
        let answer = api.create(&PostParams::default(), &review).await;
        answer.map_or(true, |it| it.status.is_none_or(|status| status.allowed))
    }

    fn report(&self, signs: &[(Peer, String)]) {
        let told = |(peer, sign): &(Peer, String)| {
            let kind = peers::kind_of(*peer);
            format!("{peer} is running ({sign}), so no {kind} is taken over")
        };
        let troubles = Vec::from_iter(signs.iter().map(told));
        troubles.iter().for_each(|trouble| warn!("{trouble}"));
        self.health.set_peers(troubles);
        for peer in Peer::ALL {
            let is_running = signs.iter().any(|(of, _)| *of == peer);
            if self.cache.is_peer_running(peer) && !is_running {
                info!("{peer} has stopped");
            }
            self.cache.set_peer_running(peer, is_running);
        }
    }
}
