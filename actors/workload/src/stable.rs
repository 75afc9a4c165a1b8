//! Between two releases, a revision that passed no gate can have the most pods.

use tranche_cluster::Kind;
use tranche_cluster::role::Scene;
use tranche_cluster::workloads::{Subject, is_held};
use tranche_domain::{Ending, Promotion, Release, Revision, Stable, Style};

/// What the last release left stable, where the pods alone would wrongly name `largest`.
pub(crate) fn in_place_of(scene: &Scene, subject: &Subject, largest: &Stable) -> Option<Stable> {
    let last = scene.release.filter(|_| is_held(&subject.object))?;
    let mut passed = passed(last);
    // Every pod was replaced, whatever a watch that is behind may say.
    let is_replaced = last.ending == Some(Ending::Promoted) && last.ended_at.is_some();
    if is_replaced {
        passed.truncate(1);
    }
    let is_known = |stable: &Stable| stable.pod_hash == largest.pod_hash;
    if passed.iter().any(is_known) || last.handed_back.as_ref() == Some(&largest.revision) {
        return None;
    }
    let runs = |stable: &&Stable| !subject.pods_by(&stable.pod_hash).0.is_empty();
    let running = passed.iter().find(runs);
    // Only the partition style can release without a stable pod.
    let kept = passed.iter().find(|stable| {
        scene.plan.style == Style::Partition && subject.past(&stable.pod_hash).is_some()
    });
    // It replaces an evicted pod from its held template.
    let is_daemon_set = matches!(subject.kind(), Kind::DaemonSet | Kind::AdvancedDaemonSet);
    let precedes = |later: &Revision| {
        *later != subject.revision && place(subject, &largest.revision) <= place(subject, later)
    };
    // A rollback that met a newer template has not put the stable one back.
    let is_left_over = largest.revision == last.revision
        || kept.is_some_and(|stable| precedes(&stable.revision) || precedes(&last.revision));
    let found = match last.ending {
        Some(Ending::Superseded) => running.or(kept),
        Some(Ending::RolledBack) if is_left_over => running.or(kept),
        Some(Ending::RolledBack) => running,
        _ if is_replaced && last.is_stable(&largest.revision) => running,
        _ => running.filter(|_| is_daemon_set && largest.revision == subject.revision),
    };
    found.cloned()
}

/// Kubernetes numbers a workload's templates, and one that comes back gets a new number.
fn place(subject: &Subject, revision: &Revision) -> Option<u64> {
    let keeper = subject.past_of(revision)?.keeper;
    let of_a_replica_set = || {
        keeper
            .annotation("deployment.kubernetes.io/revision")?
            .parse()
            .ok()
    };
    keeper["revision"].as_u64().or_else(of_a_replica_set)
}

/// The later one first.
fn passed(release: &Release) -> Vec<Stable> {
    let is_promoted =
        release.promotion != Promotion::NotStarted && release.ending != Some(Ending::RolledBack);
    let pod_hash = release.pod_hash.clone().filter(|_| is_promoted);
    let promoted = pod_hash.map(|pod_hash| Stable {
        revision: release.revision.clone(),
        pod_hash,
    });
    promoted.into_iter().chain(release.stable.clone()).collect()
}
