//! A primary that Flagger has made, or has had since. It keeps its template, and so its pods and the
//! names of their configs, until the next promotion.

use serde_json::Value;
use tranche_cluster::flagger::{self, Pair, checksum, primary_of};
use tranche_cluster::json::{self, items};
use tranche_cluster::role::{Reaction, Scene, ensure, not_yet};
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Kind, Object, Write, departure, names};

use super::snapshot::{self, Snapshot};
use super::{configs, copy, scaler, target};
use crate::claim;

const ANNOTATIONS: [&str; 2] = ["metadata", "annotations"];
/// By `kubectl rollout restart`, which the primary may have had by itself.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// The primary, if it has no record of what it runs.
pub(super) fn primary<'a>(pair: &'a Pair) -> Option<&'a Subject<'a>> {
    (pair.primary.as_ref()).filter(|found| is_unmarked(&found.object))
}

fn is_unmarked(primary: &Object) -> bool {
    primary.annotation(names::PRIMARY_REVISION).is_none()
}

/// What it runs, as its user wrote that. None while the configs are being listed.
pub(super) fn snapshot(pair: &Pair, primary: &Subject) -> Option<Snapshot> {
    let label = pair.label().ok()?;
    let mut template = primary.object["spec"]["template"].clone();
    let copies = name_the_originals(pair, &mut template)?;
    if let Some(target) = &pair.target
        && let Ok(live) = Snapshot::of_target(pair, target)?
        && is_made_from(pair, &live, (&template, &copies))
    {
        return Some(live);
    }
    copy::relabel_for_the_target(&mut template, &label);
    let place = ["spec", "template", "metadata", "annotations", RESTARTED_AT];
    let was_restarted = (pair.target.iter()).any(|it| !json::at(&it.object, &place).is_null());
    without_annotations(&mut template, |key| {
        key == "flagger-id" || (key == RESTARTED_AT && !was_restarted)
    });
    let sums = copies
        .iter()
        .map(|(key, copy)| (key.clone(), checksum(copy)));
    Some(Snapshot::new(primary, template, sums.collect()))
}

/// Done when there is a record of each revision in play, and both workloads have our marks.
pub(super) fn take_over(scene: &Scene) -> Reaction<()> {
    // Nearly every look ends here, without the cost of reading both workloads.
    if !Pair::find_primary(scene).is_some_and(|found| is_unmarked(&found)) {
        return Ok(());
    }
    let pair = &Pair::of(scene);
    let (Some(primary), Some(target)) = (primary(pair), &pair.target) else {
        return Ok(());
    };
    let Some(stable) = snapshot(pair, primary) else {
        return not_yet("the configs are being listed");
    };
    if pair.scene.is_set_up {
        claim::edit(target, "take over", |edited| {
            flagger::target::mark_as_found(target.shape, edited);
            let label = ["metadata", "labels", names::WORKLOAD_TYPE_LABEL];
            json::set(edited, &label, target.shape.type_label());
        })?;
    }
    let is_running = (pair.scene.release).is_some_and(|release| release.ended_at.is_none());
    if let Some(live) = target::at_revision(pair).ok().filter(|_| is_running) {
        live.keep(pair)?;
    }
    stable.keep(pair)?;
    stable.make_stable(pair)?;
    claim::edit(primary, "take over", |edited| {
        for (key, value) in [
            (names::PRIMARY_REVISION, &stable.revision.0),
            (names::CREATED_FOR, &pair.scene.owner.uid),
        ] {
            json::set(edited, &["metadata", "annotations", key], value.as_str());
        }
        // It keeps the pods that it has. A larger size is one that Flagger had yet to copy.
        if target.kind() == Kind::Deployment
            && (1..=primary.replicas()).contains(&target.replicas())
        {
            json::set(
                edited,
                &flagger::target::REPLICAS,
                target.replicas().to_string(),
            );
        }
    })
}

/// The reverse. The primary goes on reading our copies of its configs until Flagger next promotes.
pub(super) fn hand_over(pair: &Pair) -> Reaction<()> {
    if pair
        .target
        .iter()
        .any(|it| flagger::target::is_held(&it.object))
    {
        let label = names::UNINSTALLED_LABEL;
        return not_yet(format!(
            "a newer template is held; first remove the label {label}, for the daemon to take that up"
        ));
    }
    let stable = snapshot::stable(pair);
    // Without its marks, the primary no longer says which record is its own.
    if primary(pair).is_none() {
        snapshot::prune(pair, &Vec::from_iter(stable.iter().map(|it| &it.revision)))?;
    }
    let copies = stable
        .iter()
        .flat_map(|it| configs::copies(pair, &it.configs));
    for (kind, copy) in copies.chain(scaler::copy(pair)?) {
        ensure(departure::unmarking(kind, &copy))?;
    }
    for workload in [&pair.target, &pair.primary].into_iter().flatten() {
        claim::edit(workload, departure::UNMARK, |edited| {
            departure::unmark(edited);
            json::remove(edited, &["metadata", "labels", names::WORKLOAD_TYPE_LABEL]);
        })?;
        pair.scene.disown(workload.kind(), &workload.object)?;
    }
    let records = snapshot::records(pair);
    ensure((records.first()).map(|record| Write::delete(Kind::ControllerRevision, record)))
}

/// Returns the copies that it named, by their originals.
fn name_the_originals(pair: &Pair, template: &mut Value) -> Option<Vec<(String, Object)>> {
    let (scene, mut copies, mut is_listed) = (pair.scene, Vec::new(), true);
    let ours = format!("-{}-primary-", scene.owner.name);
    configs::for_each_reference(template, |kind, name, _| {
        let original = (name.strip_suffix("-primary"))
            .or_else(|| Some(name.rsplit_once(&ours)?.0))
            .filter(|_| scene.view.settings().tracks_configs)
            .map(str::to_owned);
        let Some(original) = original else {
            return;
        };
        is_listed &= scene.view.watch(kind, &scene.owner.namespace).is_some();
        if let Some(copy) = scene.get(kind, name).filter(is_a_canarys) {
            copies.push((configs::key(kind, &original), copy));
            *name = original;
        }
    });
    is_listed.then_some(copies)
}

/// Flagger's copies are shared by all the Canaries whose pods read the original.
pub(super) fn is_a_canarys(config: &Object) -> bool {
    let mut owners = items(&config["metadata"]["ownerReferences"]).iter();
    owners.any(|owner| owner["kind"] == Kind::Canary.names().2)
}

/// Flagger copies neither Flux's annotations nor `binaryData`, and knows spreading by the name.
fn is_made_from(
    pair: &Pair,
    live: &Snapshot,
    (template, copies): (&Value, &[(String, Object)]),
) -> bool {
    let Ok((key, value)) = pair.label() else {
        return false;
    };
    let name = &pair.scene.plan.workload.name;
    let [its, targets] = [template, &live.template].map(|template| {
        let mut plain = template.clone();
        json::remove(&mut plain, &["metadata", "labels", &key]);
        copy::respread(&mut plain, &key, [&primary_of(&value), &value]);
        for key in &pair.scene.view.settings().selector_labels {
            copy::respread(&mut plain, key, [&primary_of(name), name]);
        }
        without_annotations(&mut plain, |key| {
            ["flagger-id", RESTARTED_AT].contains(&key) || key.contains("toolkit.fluxcd.io")
        });
        json::without_empties(&plain, &["metadata", "nodeSelector"])
    });
    let is_copied = |(kind, name, _): (Kind, &str, &str)| {
        let copy = copies
            .iter()
            .find(|(of, _)| *of == configs::key(kind, name));
        let both = copy.zip(pair.scene.get(kind, name));
        both.is_some_and(|((_, copy), original)| {
            let lacks_binaries = copy["binaryData"].is_null() && copy["data"] == original["data"];
            lacks_binaries || checksum(copy) == checksum(&original)
        })
    };
    its == targets && configs::each(&live.configs).all(is_copied)
}

fn without_annotations(template: &mut Value, goes: impl Fn(&str) -> bool) {
    let mut kept = json::at(template, &ANNOTATIONS)
        .as_object()
        .cloned()
        .unwrap_or_default();
    kept.retain(|key, _| !goes(key));
    match kept.is_empty() {
        true => json::remove(template, &ANNOTATIONS),
        false => json::set(template, &ANNOTATIONS, kept),
    }
}
