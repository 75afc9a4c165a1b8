//! Kruise Rollouts and Flagger, as far as the cluster shows them.

use serde_json::Value;
use tranche_domain::Peer;

use crate::json::{self, items};
use crate::{Kind, Object, View};

/// Kruise's mutating one. It fails closed, and Kruise does not start without it.
pub const KRUISES_WEBHOOKS: &str = "kruise-rollout-mutating-webhook-configuration";
/// As the parent of its Deployments, a peer is in this namespace.
const NOWHERE: &str = "";

/// The peer that has this kind in its API.
pub fn of_kind(kind: Kind) -> Peer {
    match kind {
        Kind::Canary => Peer::Flagger,
        _ => Peer::Kruise,
    }
}

/// The kind that asks a peer for releases.
pub fn kind_of(peer: Peer) -> Kind {
    match peer {
        Peer::Kruise => Kind::Rollout,
        Peer::Flagger => Kind::Canary,
    }
}

/// Without its registry, its tag and its digest.
pub fn image_name(container: &Value) -> Option<&str> {
    let last = container["image"].as_str()?.rsplit('/').next()?;
    last.split([':', '@']).next()
}

/// The peer that a Deployment runs, with its container.
pub fn run_by(deployment: &Value) -> Option<(Peer, &Value)> {
    let is_kruises = deployment["metadata"]["name"] == "kruise-rollout-controller-manager";
    let containers = items(&deployment["spec"]["template"]["spec"]["containers"]);
    containers.iter().find_map(|container| {
        let peer = match (image_name(container), container["command"][0].as_str()) {
            (Some("kruise-rollout"), _) => Peer::Kruise,
            (_, Some("/manager")) if is_kruises => Peer::Kruise,
            (Some("flagger"), _) | (_, Some("./flagger")) => Peer::Flagger,
            _ => return None,
        };
        Some((peer, container))
    })
}

pub(crate) fn as_parent(deployment: &Value) -> Option<(&'static str, &'static str)> {
    run_by(deployment).map(|(peer, _)| (NOWHERE, peer.key()))
}

/// Its Deployments that want a pod or have one, even one that is terminating.
pub fn running(view: &View, peer: Peer) -> Vec<Object> {
    let has_pods = |deployment: &Object| {
        let sets = view.children(Kind::ReplicaSet, deployment.namespace(), deployment.uid());
        (sets.iter()).any(|set| !(view.children(Kind::Pod, set.namespace(), set.uid())).is_empty())
    };
    let mut all = view.children(Kind::Deployment, NOWHERE, peer.key());
    all.retain(|found| is_scaled_up(found) || has_pods(found));
    all
}

pub fn is_scaled_up(deployment: &Value) -> bool {
    let sizes = [
        &deployment["spec"]["replicas"],
        &deployment["status"]["replicas"],
    ];
    sizes.into_iter().any(|size| json::count(size) > 0)
}

/// Whether Tranche has published a plan's status for it, and no peer has replaced that.
pub fn has_our_status(object: &Value) -> bool {
    !object["status"]["tranche"]["weight"].is_null()
}

/// Whether it has a status that is to be gone on from, and is not ours.
pub fn has_peers_status(kind: Kind, object: &Value) -> bool {
    let status = &object["status"];
    // Without a plan, ours has neither a sub-status nor a phase but the first and the last.
    let is_telling = match (kind, status["phase"].as_str().unwrap_or_default()) {
        (_, "") => false,
        (Kind::Canary, "Initializing" | "Terminating" | "Terminated") => {
            status["tranche"].is_null() || !status["lastAppliedSpec"].is_null()
        }
        (Kind::Canary, _) | (_, "Healthy" | "Progressing") => true,
        _ => status["canaryStatus"].is_object() || status["blueGreenStatus"].is_object(),
    };
    is_telling && !has_our_status(object)
}

/// The same for as long as the peer's part of its status is.
pub fn status_id(object: &Value) -> String {
    let mut status = object["status"].clone();
    for ours in ["message", "tranche"] {
        json::remove(&mut status, &[ours]);
    }
    json::fingerprint(&status)
}
