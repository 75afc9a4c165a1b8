//! When the stable Service is pinned to the old pods, where the plan asks for that.

use tranche_cluster::role::Scene;
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Kind, pod};
use tranche_domain::{Part, Style, Traffic};

use crate::Site;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pinning {
    First,
    /// New pods have replaced some, and the rest cannot take all the traffic.
    AfterTraffic,
    /// No old pod is to remain, or none can answer, which would leave the Service empty.
    Never,
}

impl Pinning {
    pub(crate) fn for_batch(scene: &Scene, site: &Site, traffic: &Part<Traffic>) -> Pinning {
        if has_lost_its_old_side(scene) {
            return Pinning::Never;
        }
        let shrinks = scene
            .release
            .filter(|_| scene.plan.style == Style::Partition);
        let Some((release, subject)) = shrinks.and_then(|r| Some((r, Subject::find(scene)?)))
        else {
            return Pinning::First;
        };
        let (old, others) = subject.sides(release);
        // The release may be the fix for the old pods, so it cannot wait for them.
        let is_in_the_way = pod::count_ready(&old) == 0
            && pod::count_ready(&others) > 0
            && (!subject.is_pinned(&site.routing.stable_service) || gives_back(site, traffic));
        let is_replaced =
            (release.stable.iter()).any(|stable| subject.has_replaced(&stable.pod_hash));
        if subject.reach(release).replaces_all() || is_replaced || is_in_the_way {
            Pinning::Never
        } else if pod::count_ready(&others) > 0 {
            Pinning::AfterTraffic
        } else {
            Pinning::First
        }
    }
}

/// Whether the stable side may gain requests by this traffic.
fn gives_back(site: &Site, traffic: &Part<Traffic>) -> bool {
    let Part::Present(traffic) = traffic else {
        return false;
    };
    let mut shares = site.providers().map(|provider| provider.share(site));
    shares.any(|share| share.exceeds(traffic.into()))
}

/// A blue-green CloneSet replaces no old pod while new ones fill it.
pub(crate) fn has_lost_its_old_side(scene: &Scene) -> bool {
    let is_blue_green = scene.plan.style == Style::BlueGreen;
    let subject = is_blue_green.then(|| Subject::find(scene)).flatten();
    let clone_set = subject.filter(|found| found.kind() == Kind::CloneSet);
    clone_set
        .zip(scene.stable().ok())
        .is_some_and(|(subject, stable)| subject.has_replaced(&stable.pod_hash))
}
