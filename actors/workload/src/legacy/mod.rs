//! Reads where a peer had got to, from its status and from the workload. Its hashes are opaque.

mod flagger;
mod kruise;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use tranche_cluster::role::Scene;
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Object, Sighting, peers};
use tranche_domain::{Legacy, Peer};

/// For a rollout that [has a peer's status](peers::has_peers_status), in a scene without a release.
/// None while too little of its workload is known.
pub fn legacy(scene: &Scene, rollout: &Object, seen: &Sighting, now: Timestamp) -> Option<Legacy> {
    let subject = Subject::find(scene)?;
    if seen.is_in_doubt || seen.workload.stable_is_unseen || scene.view.awaits_replies() {
        return None;
    }
    let peer = peers::of_kind(scene.owner.kind);
    let (is_set_up, release) = match peer {
        Peer::Kruise => kruise::read(scene, rollout, &subject, seen, now),
        Peer::Flagger => flagger::read(scene, rollout, &subject, seen, now),
    };
    Some(Legacy {
        peer,
        id: peers::status_id(rollout),
        is_set_up,
        release,
    })
}

fn time(value: &Value) -> Option<Timestamp> {
    Timestamp::deserialize(value).ok()
}
