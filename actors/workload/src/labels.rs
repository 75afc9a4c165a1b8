//! The labels that tell which release and which batch a pod came with. They are never removed.

use tranche_cluster::role::{Reaction, Scene, ensure};
use tranche_cluster::workloads::{Subject, deployment};
use tranche_cluster::{Kind, Object, View, Write, json, kruise, names};

/// Each batch owns the pods that it added. A vacancy is filled in the latest batch first.
pub(crate) fn by_batch(scene: &Scene, subject: &Subject, new_pods: &[Object]) -> Reaction<String> {
    let release = scene.release()?;
    let id = kruise::rollout_id(scene.plan, release);
    let (labelled, mut free): (Vec<_>, Vec<_>) =
        (new_pods.iter()).partition(|pod| pod.label(names::ROLLOUT_ID) == Some(&id));
    let (mut so_far, mut vacancy) = (0, None);
    for (number, step) in (1..=release.step).zip(&scene.plan.steps) {
        let (size, batch) = (step.replicas.of(subject.replicas()), number.to_string());
        let members =
            (labelled.iter()).filter(|pod| pod.label(names::BATCH_ID_LABEL) == Some(&batch));
        if json::length(members) < size.saturating_sub(so_far) {
            vacancy = Some(batch);
        }
        so_far = so_far.max(size);
    }
    // A pod that never left the revision stands in only where no other is to come.
    let was_kept = |pod: &Object| pod.label(names::NO_NEED_UPDATE_LABEL) == Some(&id);
    let is_complete = json::length(new_pods) >= subject.reach(release).new_pods();
    free.retain(|pod| is_complete || !was_kept(pod));
    let next = free.into_iter().min_by_key(|pod| was_kept(pod));
    if let Some((pod, batch)) = next.zip(vacancy) {
        let revision = pod.label(names::REVISION_HASH_LABEL);
        let labels = [
            (names::ROLLOUT_ID, id.as_str()),
            (names::BATCH_ID_LABEL, &batch),
            (
                names::REVISION_HASH_LABEL,
                revision.unwrap_or(&release.revision.0),
            ),
        ];
        set(pod, &labels)?;
    }
    Ok(id)
}

/// Marks the pods that a rollback by batches need not move.
pub(crate) fn as_kept(scene: &Scene, pods: &[Object], hash: &str) -> Reaction<()> {
    let mut release = scene.release()?.clone();
    release.pod_hash = Some(hash.to_owned());
    let id = kruise::rollout_id(scene.plan, &release);
    (pods.iter()).try_for_each(|pod| set(pod, &[(names::NO_NEED_UPDATE_LABEL, &id)]))
}

/// Kruise labels no pod whose revision has a name that is not its own, and would wait for that for
/// ever. It works out one that is missing.
pub(crate) fn leave_revisions_to_kruise(view: &View, deployment: &Object) -> Reaction<()> {
    let place = ["metadata", "labels", names::REVISION_HASH_LABEL];
    let mut sets = deployment::replica_sets(view, deployment);
    sets.retain(|set| json::at(&set["spec"]["template"], &place).is_null());
    let mut pods =
        (sets.iter()).flat_map(|set| view.children(Kind::Pod, set.namespace(), set.uid()));
    pods.try_for_each(|pod| {
        ensure(Write::edit_busy(Kind::Pod, &pod, "unlabel", |edited| {
            json::remove(edited, &place);
        }))
    })
}

fn set(pod: &Object, labels: &[(&str, &str)]) -> Reaction<()> {
    let write = Write::edit_busy(Kind::Pod, pod, "label", |edited| {
        for (key, value) in labels {
            json::set(edited, &["metadata", "labels", key], *value);
        }
    });
    ensure(write.map(Write::routinely))
}
