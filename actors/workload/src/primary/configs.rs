//! The ConfigMaps and Secrets that are part of a revision. Stable pods read copies that are named
//! for the Canary and their content, so no edit reaches them before it has passed.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tranche_cluster::flagger::{self, Pair, checksum, primary_of};
use tranche_cluster::role::{Reaction, Unfinished, ensure, not_yet};
use tranche_cluster::{Kind, Object, Write, json, names};

use super::inherited::is_a_canarys;
use super::metadata;

/// By `configmap/NAME` or `secret/NAME`.
pub(super) type Checksums = BTreeMap<String, String>;

const LONGEST_STEM: usize = 220;

/// Calls `visit` with the kind, the name and the optionality of each reference in a pod template.
pub(super) fn for_each_reference(
    template: &mut Value,
    mut visit: impl FnMut(Kind, &mut String, bool),
) {
    let mut at = |holder: &mut Value, kind, block: &str, field: &str| {
        let Some(block) = holder.pointer_mut(block) else {
            return;
        };
        let is_optional = block["optional"] == true;
        if let Some(Value::String(name)) = block.get_mut(field) {
            visit(kind, name, is_optional);
        }
    };
    for volume in json::items_at(template, &["spec", "volumes"]) {
        at(volume, Kind::PodsConfigMap, "/configMap", "name");
        at(volume, Kind::Secret, "/secret", "secretName");
        for source in json::items_at(volume, &["projected", "sources"]) {
            at(source, Kind::PodsConfigMap, "/configMap", "name");
            at(source, Kind::Secret, "/secret", "name");
        }
    }
    for list in ["initContainers", "containers"] {
        for container in json::items_at(template, &["spec", list]) {
            for variable in json::items_at(container, &["env"]) {
                at(
                    variable,
                    Kind::PodsConfigMap,
                    "/valueFrom/configMapKeyRef",
                    "name",
                );
                at(variable, Kind::Secret, "/valueFrom/secretKeyRef", "name");
            }
            for source in json::items_at(container, &["envFrom"]) {
                at(source, Kind::PodsConfigMap, "/configMapRef", "name");
                at(source, Kind::Secret, "/secretRef", "name");
            }
        }
    }
}

fn references(template: &Value) -> Vec<(Kind, String, bool)> {
    let mut all = Vec::new();
    for_each_reference(&mut template.clone(), |kind, name, is_optional| {
        all.push((kind, name.clone(), is_optional));
    });
    all
}

pub(super) fn key(kind: Kind, name: &str) -> String {
    format!("{}/{name}", kind.to_string().to_lowercase())
}

/// The kind, the name and the checksum of each.
pub(super) fn each(configs: &Checksums) -> impl Iterator<Item = (Kind, &str, &str)> {
    configs.iter().filter_map(|(key, sum)| {
        let (kind, name) = key.split_once('/')?;
        let kind = if kind == "secret" {
            Kind::Secret
        } else {
            Kind::PodsConfigMap
        };
        Some((kind, name, sum.as_str()))
    })
}

/// None while they are being listed.
pub(super) fn tracked(pair: &Pair, template: &Value) -> Option<Result<Checksums, String>> {
    let (scene, mut checksums) = (pair.scene, Checksums::new());
    if !scene.view.settings().tracks_configs {
        return Some(Ok(checksums));
    }
    for (kind, name, is_optional) in references(template) {
        if let Err(why) = scene.view.watch(kind, &scene.owner.namespace)? {
            let namespace = &scene.owner.namespace;
            return Some(Err(format!(
                "the pods read {kind} {name}, which cannot be tracked in {namespace}: {why}"
            )));
        }
        match scene.get(kind, &name) {
            Some(found) if is_tracked(kind, &found) => {
                checksums.insert(key(kind, &name), checksum(&found));
            }
            None if !is_optional => {
                return Some(Err(format!(
                    "{kind} {name}, which the pods need, does not exist"
                )));
            }
            _ => {}
        }
    }
    Some(Ok(checksums))
}

fn is_tracked(kind: Kind, config: &Object) -> bool {
    let opts_out =
        (config.annotation(names::CONFIG_TRACKING)).is_some_and(|text| text.starts_with("disable"));
    !opts_out && (kind != Kind::Secret || flagger::is_tracked_type(&config["type"]))
}

fn copy_name(pair: &Pair, name: &str, sum: &str) -> String {
    let whole = format!("{name}-{}", pair.scene.owner.name);
    let stem = match whole.get(..LONGEST_STEM) {
        Some(start) => format!(
            "{}-{}",
            start.trim_end_matches('.'),
            json::fingerprint(&json!(whole))
        ),
        None => whole,
    };
    format!("{stem}-primary-{}", sum.get(..10).unwrap_or(sum))
}

/// Makes a pod template read the copies of these.
pub(super) fn redirect(pair: &Pair, template: &mut Value, configs: &Checksums) {
    for_each_reference(template, |kind, name, _| {
        if let Some(sum) = configs.get(&key(kind, name)) {
            *name = copy_name(pair, name, sum);
        }
    });
}

/// Those whose originals have changed, or are gone.
pub(super) fn outdated(pair: &Pair, configs: &Checksums) -> Reaction<Checksums> {
    await_listed(pair, configs)?;
    let differs = |(kind, name, sum): &(Kind, &str, &str)| {
        pair.scene
            .get(*kind, name)
            .is_none_or(|found| checksum(&found) != *sum)
    };
    let changed = each(configs).filter(differs);
    Ok(changed
        .map(|(kind, name, sum)| (key(kind, name), sum.to_owned()))
        .collect())
}

fn await_listed(pair: &Pair, configs: &Checksums) -> Reaction<()> {
    each(configs).try_for_each(|(kind, ..)| {
        let listed = pair.scene.view.watch(kind, &pair.scene.owner.namespace);
        let in_namespace = |why| format!("in {}, {why}", pair.scene.owner.namespace);
        (listed.map(|listed| listed.map_err(in_namespace)))
            .unwrap_or_else(|| Err(format!("the {kind}s are being listed")))
            .map_err(Unfinished::NotYet)
    })
}

pub(super) fn next_copy(pair: &Pair, configs: &Checksums) -> Option<Write> {
    await_listed(pair, configs).ok()?;
    each(configs).find_map(|(kind, name, sum)| {
        let copy = copy_name(pair, name, sum);
        let is_missing = pair.scene.get(kind, &copy).is_none();
        // What the stable pods read may be left only in Flagger's copy.
        let flaggers = || pair.scene.get(kind, &primary_of(name)).filter(is_a_canarys);
        let is_it = |found: &Object| is_missing && checksum(found) == sum;
        let original = (pair.scene.get(kind, name).filter(is_it))
            .or_else(|| is_missing.then(flaggers)?.filter(is_it))?;
        let mut copy = pair.new_object(kind, &copy, pair.target.as_ref());
        metadata::copy_prefixed(pair, &original, &mut copy, "labels");
        for field in ["data", "binaryData", "type"] {
            json::copy(&original, &mut copy, &[field]);
        }
        copy["immutable"] = json!(true);
        Some(Write::create(kind, copy))
    })
}

pub(super) fn keep_copies(pair: &Pair, configs: &Checksums) -> Reaction<()> {
    await_listed(pair, configs)?;
    ensure(next_copy(pair, configs))?;
    each(configs).try_for_each(|(kind, name, sum)| {
        let copy = copy_name(pair, name, sum);
        match pair.find(kind, &copy) {
            Some(_) => Ok(()),
            None => not_yet(format!(
                "{kind} {copy} is gone or somebody else's, and cannot be made from {name}"
            )),
        }
    })
}

pub(super) fn copies(pair: &Pair, configs: &Checksums) -> Vec<(Kind, Object)> {
    let find = |(kind, name, sum)| Some((kind, pair.find(kind, &copy_name(pair, name, sum))?));
    each(configs).filter_map(find).collect()
}

/// But for those that the target reads, as it may after the Canary's deletion.
pub(super) fn remove_copies(pair: &Pair, configs: &Checksums) -> Reaction<()> {
    await_listed(pair, configs)?;
    let read = pair
        .target
        .iter()
        .flat_map(|target| references(&target.object["spec"]["template"]));
    let read: Vec<_> = read.map(|(kind, name, _)| (kind, name)).collect();
    let mut all = copies(pair, configs).into_iter();
    let spent = all.find(|(kind, copy)| {
        !copy.is_deleting() && !read.contains(&(*kind, copy.name().to_owned()))
    });
    ensure(spent.map(|(kind, copy)| Write::delete(kind, &copy).routinely()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_naming_a_config_is_found() {
        let container = json!({
            "env": [{"valueFrom": {"configMapKeyRef": {"name": "e"}}}, {"valueFrom": {"secretKeyRef": {"name": "f"}}}],
            "envFrom": [{"configMapRef": {"name": "g"}}, {"secretRef": {"name": "h", "optional": true}}],
        });
        let sources = json!([{"configMap": {"name": "c"}}, {"secret": {"name": "d"}}]);
        let volumes = json!([{"configMap": {"name": "a"}}, {"secret": {"secretName": "b"}}, {"projected": {"sources": sources}}]);
        let found =
            references(&json!({"spec": {"volumes": volumes, "initContainers": [container]}}));
        let keys: Vec<_> = found
            .iter()
            .map(|(kind, name, _)| key(*kind, name))
            .collect();
        assert_eq!(
            keys.join(" "),
            "configmap/a secret/b configmap/c secret/d configmap/e secret/f configmap/g secret/h"
        );
        assert_eq!(
            found.iter().position(|(_, _, is_optional)| *is_optional),
            Some(7)
        );
    }
}
