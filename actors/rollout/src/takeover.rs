//! A rollout whose status is a peer's. Nothing is done to it until that has been read.

use jiff::Timestamp;
use tranche_cluster::role::Scene;
use tranche_cluster::workloads::is_held;
use tranche_cluster::{Kind, Object, Owner, View, apis, peers};
use tranche_domain::{Checkpoint, Mark, Policy, State};

pub(crate) enum Takeover {
    From(Box<Checkpoint>),
    /// With the reason, unless it will pass by itself.
    NotYet(Option<String>),
}

/// None if there is nothing to take over.
pub(crate) fn of(
    view: &View,
    owner: &Owner,
    rollout: &Object,
    (state, defaults): (&State, &Policy),
    now: Timestamp,
) -> Option<Takeover> {
    let mark = || Mark::of_peer(peers::of_kind(owner.kind), &peers::status_id(rollout));
    if !peers::has_peers_status(owner.kind, rollout) || state.adopted == Some(mark()) {
        return None;
    }
    let (plan, _) = apis::plan(owner.kind, rollout, view, defaults, &State::default());
    let read = plan.map_err(Some).and_then(|plan| {
        let scene = Scene::new(owner, &plan, None, view);
        checkpoint(&scene, rollout, state, now)
    });
    match read {
        Ok(checkpoint) => Some(Takeover::From(Box::new(checkpoint))),
        Err(_) if !has_something_to_lose(view, owner.kind, rollout) => None,
        Err(why) => Some(Takeover::NotYet(why)),
    }
}

fn checkpoint(
    scene: &Scene,
    rollout: &Object,
    state: &State,
    now: Timestamp,
) -> Result<Checkpoint, Option<String>> {
    let read = tranche_workload::sync(scene).and_then(|seen| {
        let legacy = tranche_workload::legacy(scene, rollout, &seen, now)?;
        Some(legacy.checkpoint(scene.plan, &seen.workload, state))
    });
    read.ok_or_else(|| Some(tranche_workload::verify(scene).err()?.message))
}

/// If so, even its deletion waits: a Canary would take its primary with it.
fn has_something_to_lose(view: &View, kind: Kind, rollout: &Object) -> bool {
    let workload = apis::workload_of(view, kind, rollout).map(|(_, found)| found);
    let is_kept = |found: Object| !found.is_deleting() && (kind == Kind::Canary || is_held(&found));
    !rollout.is_deleting() || workload.is_some_and(is_kept)
}
