//! Returns traffic to a stable side that has shrunk, no faster than its pods come back.

use tranche_cluster::role::{Reaction, Scene, not_yet};
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Kind, json, pod};
use tranche_domain::Weight;

use crate::backends::{canary_is_empty, staying_pods};
use crate::site::each;
use crate::{Obstacle, Site, services};

/// Done when the stable Service may have everything.
pub(crate) fn recede(scene: &Scene, site: &Site) -> Reaction<()> {
    let routing = site.routing;
    let (release, stable) = (scene.release()?, scene.stable()?);
    // Unpinned, it has the new pods too.
    let pinned = Subject::find(scene).filter(|found| found.is_pinned(&routing.stable_service));
    let Some(subject) = pinned.filter(|_| !scene.plan.policy.cuts_back_at_once) else {
        return Ok(());
    };
    // Pods beyond their ReplicaSet's size are about to go.
    let keeper = subject.past(&stable.pod_hash).map(|past| past.keeper);
    let staying = keeper.and_then(|set| set["spec"].get("replicas").map(json::count));
    let mut listed = staying_pods(site, &routing.stable_service);
    // A pod that has just crashed is excused below, and must not count twice.
    listed.retain(|name| {
        scene
            .get(Kind::Pod, name)
            .is_none_or(|found| pod::is_ready(&found))
    });
    let listed = json::length(listed);
    let (total, ready) = (subject.replicas(), listed.min(staying.unwrap_or(listed)));
    let able = ready.saturating_add(subject.excused(scene.plan, release));
    // Where an old pod must take a new one's place, the last cannot come before the traffic goes.
    let irreplaceable = u32::from(!subject.can_surge(&stable.pod_hash));
    let is_enough = able + irreplaceable >= total || canary_is_empty(site);
    let none_is_coming =
        subject.depends_on_new_pods(release) || !(is_enough || subject.can_restore(stable));
    // The next release starts with requests following the pod counts.
    if none_is_coming && subject.has_successor(release) {
        return services::unpin(scene, site);
    } else if is_enough {
        return Ok(());
    }
    let carried = u32::try_from(100 * u64::from(able) / u64::from(total)).unwrap_or(100);
    let least = Weight::try_from(100 - carried).unwrap_or(Weight::ALL);
    each(site.providers(), |provider| {
        // Just after a start, a route that has yet to be listed would seem to have no share.
        if provider.initialize(site) == Err(Obstacle::Loading) {
            return Err(Obstacle::Loading.into());
        }
        let share = provider.share(site).weight.min(least);
        if share == Weight::NONE {
            return Ok(());
        }
        provider.ensure_routes(site, &share.into())?;
        not_yet(format!("{ready} of {total} old pods take requests"))
    })
}
