//! The target's HorizontalPodAutoscaler or KEDA ScaledObject, and our copy for the primary.

use serde_json::Value;
use tranche_cluster::flagger::{Pair, primary_of};
use tranche_cluster::role::{Reaction, Unfinished, ensure, not_yet};
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Kind, Object, Question, Reply, Write, generated, json};

use super::{metadata, size};
use crate::claim;

const PAUSE: [&str; 3] = [
    "metadata",
    "annotations",
    "autoscaling.keda.sh/paused-replicas",
];
/// On the primary: the one that we pause and copy.
const SCALED_OBJECT: [&str; 3] = ["metadata", "annotations", "tranche.dev/scaled-object"];
const KEDA_MOST: u32 = 100;

struct Scaler {
    kind: Kind,
    object: Object,
}

impl Scaler {
    fn is_keda(&self) -> bool {
        self.kind != Kind::Autoscaler
    }

    fn bounds(&self) -> [&'static str; 2] {
        match self.is_keda() {
            true => ["minReplicaCount", "maxReplicaCount"],
            false => ["minReplicas", "maxReplicas"],
        }
    }
}

fn reference<'a>(pair: &'a Pair) -> &'a Value {
    &pair.canary.spec()["autoscalerRef"]
}

/// None if the cluster has no KEDA.
fn keda(pair: &Pair) -> Reaction<Option<Kind>> {
    let (api_version, kind) = ("keda.sh/v1alpha1".to_owned(), "ScaledObject".to_owned());
    match pair.scene.view.ask(Question::Kind { api_version, kind }) {
        Some(Reply::Watched(kind)) => Ok(Some(kind)),
        Some(Reply::No(_)) => Ok(None),
        Some(Reply::Unknown(why)) => not_yet(why),
        Some(Reply::Returned(_)) | None => not_yet("the ScaledObjects are being listed"),
    }
}

/// One that is missing is a problem in status, and no ending waits for it.
fn find(pair: &Pair) -> Reaction<Option<Scaler>> {
    let Some(name) = reference(pair)["name"].as_str() else {
        return Ok(None);
    };
    let kind = if reference(pair)["kind"] == "ScaledObject" {
        keda(pair)?
    } else {
        Some(Kind::Autoscaler)
    };
    Ok(kind.and_then(|kind| {
        Some(Scaler {
            kind,
            object: pair.scene.get(kind, name)?,
        })
    }))
}

pub(super) fn verify(pair: &Pair) -> Result<(), String> {
    let [kind, name] =
        ["kind", "name"].map(|field| reference(pair)[field].as_str().unwrap_or_default());
    let copy = primary_of(name);
    match find(pair) {
        Ok(None) if pair.canary.is_autoscaled() => Err(format!("{kind} {name} does not exist")),
        Ok(Some(found))
            if pair
                .scene
                .owner
                .is_taken(pair.scene.view, found.kind, &copy) =>
        {
            Err(format!(
                "{kind} {copy} exists, and the primary needs that name"
            ))
        }
        Err(Unfinished::NotYet(why)) if !pair.scene.view.awaits_replies() => Err(why),
        _ => Ok(()),
    }
}

/// The least and the most pods that the target gets.
pub(super) fn range(pair: &Pair) -> Reaction<(u32, u32)> {
    let scaler = find(pair)?;
    let bound = |index: usize| {
        let scaler = scaler.as_ref()?;
        scaler.object["spec"]
            .get(scaler.bounds()[index])
            .map(json::count)
    };
    Ok((bound(0).unwrap_or(1).max(1), bound(1).unwrap_or(KEDA_MOST)))
}

pub(super) fn most_for_the_primary(pair: &Pair) -> Reaction<u32> {
    let own = reference(pair)["primaryScalerReplicas"].get("maxReplicas");
    Ok(own.map_or(range(pair)?.1, json::count))
}

/// An HPA leaves a workload at zero alone. KEDA must be told to.
pub(super) fn pause(pair: &Pair, is_paused: bool) -> Reaction<()> {
    let Some(Scaler { kind, object }) = find(pair)?.filter(Scaler::is_keda) else {
        return Ok(());
    };
    ensure(match is_paused {
        true => Write::edit(kind, &object, "pause", |edited| {
            json::set(edited, &PAUSE, "0")
        }),
        false => resume(kind, &object),
    })
}

fn resume(kind: Kind, object: &Object) -> Option<Write> {
    Write::edit(kind, object, "resume", |edited| {
        json::remove(edited, &PAUSE)
    })
}

/// Undoes what was done for an autoscaler that the Canary no longer names.
fn leave_the_last(pair: &Pair, primary: &Subject) -> Reaction<()> {
    let (reference, scene) = (reference(pair), pair.scene);
    let named = |kind: &str| {
        reference["name"]
            .as_str()
            .filter(|_| reference["kind"] == kind)
    };
    let kept = named("HorizontalPodAutoscaler").map(primary_of);
    let mut aimed = scene
        .children(Kind::Autoscaler, primary.object.name())
        .into_iter();
    // The one that KEDA makes for our copy has its annotations, and another owner.
    let stray = aimed.find(|found| {
        found.controller_uid() == Some(&scene.owner.uid) && Some(found.name()) != kept.as_deref()
    });
    ensure(stray.map(|stray| Write::delete(Kind::Autoscaler, &stray).routinely()))?;

    let (last, present) = (
        json::at(&primary.object, &SCALED_OBJECT).as_str(),
        named("ScaledObject"),
    );
    if let Some(last) = last.filter(|last| Some(*last) != present)
        && let Some(kind) = keda(pair)?
    {
        ensure(
            scene
                .get(kind, last)
                .and_then(|original| resume(kind, &original))
                .map(Write::routinely),
        )?;
        let copy = pair
            .find(kind, &primary_of(last))
            .filter(|copy| !copy.is_deleting());
        ensure(copy.map(|copy| Write::delete(kind, &copy).routinely()))?;
    }
    claim::note(primary, "note the autoscaler of", |edited| match present {
        Some(name) => json::set(edited, &SCALED_OBJECT, name),
        None => json::remove(edited, &SCALED_OBJECT),
    })
}

pub(super) fn copy(pair: &Pair) -> Reaction<Option<(Kind, Object)>> {
    let of = |Scaler { kind, object }| Some((kind, pair.find(kind, &primary_of(object.name()))?));
    Ok(find(pair)?
        .and_then(of)
        .filter(|(_, copy)| !copy.is_deleting()))
}

pub(super) fn keep_copy(pair: &Pair) -> Reaction<()> {
    let Some(primary) = &pair.primary else {
        return Ok(());
    };
    leave_the_last(pair, primary)?;
    let Some(scaler) = find(pair)? else {
        return Ok(());
    };
    let name = primary_of(scaler.object.name());
    if pair
        .scene
        .owner
        .is_taken(pair.scene.view, scaler.kind, &name)
    {
        return Ok(());
    }
    let mut copy = pair.new_object(scaler.kind, &name, Some(primary));
    metadata::copy(&scaler.object, &mut copy, "labels", |key| {
        !key.starts_with("scaledobject.keda.sh/")
    });
    json::copy(&scaler.object, &mut copy, &["spec"]);
    json::set(
        &mut copy,
        &["spec", "scaleTargetRef", "name"],
        primary.object.name(),
    );
    let [least, most] = scaler.bounds();
    for (field, own) in [(least, "minReplicas"), (most, "maxReplicas")] {
        if let Some(own) = reference(pair)["primaryScalerReplicas"].get(own) {
            copy["spec"][field] = own.clone();
        }
    }
    let floor = size::floor(primary)
        .unwrap_or(0)
        .min(most_for_the_primary(pair)?);
    if floor > json::count(&copy["spec"][least]) {
        copy["spec"][least] = floor.into();
    }
    if scaler.is_keda() {
        retarget_keda(pair, &mut copy);
    }
    ensure(generated::write(
        scaler.kind,
        pair.find(scaler.kind, &name).as_ref(),
        &copy,
    ))
}

fn retarget_keda(pair: &Pair, copy: &mut Value) {
    let (queries, target) = (
        &reference(pair)["primaryScalerQueries"],
        &pair.scene.plan.workload.name,
    );
    for trigger in json::items_at(copy, &["spec", "triggers"]) {
        let query = match (
            queries.as_object().filter(|all| !all.is_empty()),
            trigger["metadata"]["query"].as_str(),
        ) {
            (Some(_), _) => queries[trigger["name"].as_str().unwrap_or_default()]
                .as_str()
                .map(str::to_owned),
            (None, query) => query.map(|query| for_the_primary(query, target)),
        };
        if let Some(query) = query {
            json::set(trigger, &["metadata", "query"], query);
        }
    }
    // KEDA makes an HPA of that name for each ScaledObject.
    if let Some(Value::String(name)) =
        copy.pointer_mut("/spec/advanced/horizontalPodAutoscalerConfig/name")
    {
        *name = primary_of(name);
    }
}

/// Only where the name stands alone, and not inside a longer one.
fn for_the_primary(query: &str, target: &str) -> String {
    let is_in_a_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (mut rewritten, mut rest) = (String::new(), query);
    while let Some((before, after)) = rest.split_once(target).filter(|_| !target.is_empty()) {
        rewritten.push_str(before);
        let stays = rewritten.ends_with(is_in_a_word)
            || after.starts_with(is_in_a_word)
            || after.starts_with("-primary");
        rewritten.push_str(&if stays {
            target.to_owned()
        } else {
            primary_of(target)
        });
        rest = after
            .strip_prefix("-canary")
            .filter(|_| !stays)
            .unwrap_or(after);
    }
    rewritten + rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_query_names_the_primary_wherever_it_named_the_target() {
        let query = r#"web_requests{app="web",service=~"shop-web-canary-80",other="web-primary",cobweb="1"}"#;
        let expected = r#"web_requests{app="web-primary",service=~"shop-web-primary-80",other="web-primary",cobweb="1"}"#;
        assert_eq!(super::for_the_primary(query, "web"), expected);
    }
}
