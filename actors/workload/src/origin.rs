//! What the log is told of where a template comes from, and of what it changes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tranche_cluster::json::{entries, items};
use tranche_cluster::{Object, Settings, names};
use tranche_domain::{Change, How};

const MOST_CHANGES: usize = 50;
const MOST_ANNOTATIONS: usize = 20;
const LONGEST_TEXT: usize = 256;

/// The chosen annotations of a workload and, before those, of its template.
pub(crate) fn annotations(workload: &Object, settings: &Settings) -> BTreeMap<String, String> {
    let all = [&**workload, &workload["spec"]["template"]]
        .into_iter()
        .flat_map(|holder| entries(&holder["metadata"]["annotations"]));
    let is_chosen = |key: &str| {
        key.starts_with(names::AUDIT_PREFIX)
            || (settings.recorded_annotations.iter()).any(|chosen| chosen == key)
    };
    let chosen: BTreeMap<_, _> = all
        .filter(|(key, _)| is_chosen(key))
        .filter_map(|(key, value)| Some((key.clone(), shortened(value.as_str()?))))
        .collect();
    chosen.into_iter().take(MOST_ANNOTATIONS).collect()
}

/// Between two pod templates, and two sets of checksums by `configmap/NAME` or `secret/NAME`.
pub(crate) fn changes(
    [old, new]: [&Value; 2],
    [old_configs, new_configs]: [&BTreeMap<String, String>; 2],
) -> Vec<Change> {
    let mut found = Vec::new();
    compare(String::new(), &old["spec"], &new["spec"], &mut found);
    let (was, is) = (&old["metadata"], &new["metadata"]);
    compare("metadata".into(), was, is, &mut found);
    let keys: BTreeSet<_> = old_configs.keys().chain(new_configs.keys()).collect();
    for key in keys {
        let (was, is) = (old_configs.get(key), new_configs.get(key));
        found
            .extend((was != is).then(|| Change::of(key.clone(), how(was.is_some(), is.is_some()))));
    }
    found.sort_by_key(|change| change.from.is_none() && change.to.is_none());
    if found.len() > MOST_CHANGES {
        let more = found.split_off(MOST_CHANGES - 1).len();
        found.push(Change::of(format!("{more} more fields"), How::Changed));
    }
    found
}

fn compare(field: String, old: &Value, new: &Value, found: &mut Vec<Change>) {
    if old == new || (is_empty(old) && is_empty(new)) {
        return;
    }
    let [old_parts, new_parts] = [old, new].map(|value| parts(&field, value));
    let (Some(old_parts), Some(new_parts)) = (old_parts, new_parts) else {
        return found.push(leaf(field, old, new));
    };
    let before = found.len();
    let names: BTreeSet<_> = old_parts.keys().chain(new_parts.keys()).collect();
    for name in names {
        let [was, is] = [&old_parts, &new_parts].map(|all| all.get(name).copied());
        let is_whole = old.is_array() || new.is_array();
        match (was, is) {
            (Some(only), None) | (None, Some(only)) if is_whole => {
                let mut change = Change::of(shortened(name), how(was.is_some(), is.is_some()));
                let image = only["image"].as_str().filter(|_| is_container(name));
                let side = was.map_or(&mut change.to, |_| &mut change.from);
                *side = image.map(shortened);
                found.push(change);
            }
            _ => {
                let [was, is] = [was, is].map(|side| side.unwrap_or(&Value::Null));
                compare(name.clone(), was, is, found);
            }
        }
    }
    let order = |list| Vec::from_iter(items(list).iter().map(|item| &item["name"]));
    if found.len() == before && order(old) != order(new) {
        found.push(Change::of(
            shortened(&format!("the order of {field}")),
            How::Changed,
        ));
    }
}

/// What a value is made of, by field. None if it is told only as a whole.
fn parts<'a>(field: &str, value: &'a Value) -> Option<BTreeMap<String, &'a Value>> {
    let member = |key: &str| match key.chars().all(|c| c.is_ascii_alphanumeric()) {
        true if field.is_empty() => key.to_owned(),
        true => format!("{field}.{key}"),
        false => format!("{field}[{key}]"),
    };
    match value {
        _ if is_variable(field) => None,
        Value::Null => Some(BTreeMap::new()),
        Value::Object(fields) => Some(fields.iter().map(|(key, v)| (member(key), v)).collect()),
        Value::Array(list) => {
            let named =
                |item: &'a Value| Some((format!("{field}[{}]", item["name"].as_str()?), item));
            let all: Option<BTreeMap<_, _>> = list.iter().map(named).collect();
            all.filter(|all| all.len() == list.len())
        }
        _ => None,
    }
}

fn leaf(field: String, old: &Value, new: &Value) -> Change {
    let is_image = field.strip_suffix(".image").is_some_and(is_container);
    let shown = |value: &Value| value.as_str().filter(|_| is_image).map(shortened);
    Change {
        how: how(!is_empty(old), !is_empty(new)),
        from: shown(old),
        to: shown(new),
        field: shortened(&field),
    }
}

fn is_container(field: &str) -> bool {
    (field
        .strip_suffix(']')
        .and_then(|rest| rest.split_once('[')))
    .is_some_and(|(list, name)| {
        ["containers", "initContainers"].contains(&list) && !name.contains(']')
    })
}

fn is_variable(field: &str) -> bool {
    field.contains("].env[")
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.is_empty(),
        Value::Array(list) => list.is_empty(),
        scalar => scalar.is_null(),
    }
}

fn how(was_there: bool, is_there: bool) -> How {
    match (was_there, is_there) {
        (false, _) => How::Added,
        (_, false) => How::Removed,
        _ => How::Changed,
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(LONGEST_TEXT) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn told(old: Value, new: Value) -> Vec<String> {
        let found = changes([&old, &new], [&BTreeMap::new(); 2]);
        found.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn images_are_told_by_value_and_all_else_by_name() {
        let old = json!({"metadata": {"labels": {"image": "SECRET"}}, "spec": {"containers": [
            {"name": "app", "image": "app:v1", "args": ["SECRET"], "resources": {}, "env": [
                {"name": "KEPT", "value": "SECRET"},
                {"name": "GONE", "value": "SECRET"},
                {"name": "TOKEN", "value": "SECRET"},
            ]},
        ]}});
        let new = json!({"metadata": {"annotations": {"a.io/image": "SECRET"}}, "spec": {"containers": [
            {"name": "app", "image": "app:v2", "args": ["SECRET2"], "ports": [],
             "resources": {"limits": {"cpu": "1"}}, "env": [
                {"name": "KEPT", "value": "SECRET"},
                {"name": "image", "value": "SECRET"},
                {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "SECRET"}}},
            ]},
            {"name": "proxy", "image": "proxy:1", "env": [{"name": "A", "value": "SECRET"}]},
        ]}});
        let expected = [
            "containers[app].image: app:v1 -> app:v2",
            "containers[proxy] added: proxy:1",
            "containers[app].args changed",
            "containers[app].env[GONE] removed",
            "containers[app].env[TOKEN] changed",
            "containers[app].env[image] added",
            "containers[app].resources.limits.cpu added",
            "metadata.annotations[a.io/image] added",
            "metadata.labels.image removed",
        ];
        assert_eq!(told(old, new), expected);
    }

    #[test]
    fn a_new_order_and_a_repeated_name_are_changes_too() {
        let with =
            |names: [&str; 2]| json!({"spec": {"volumes": names.map(|n| json!({"name": n}))}});
        let (old, order) = (with(["a", "b"]), ["the order of volumes changed"]);
        assert_eq!(told(old.clone(), with(["b", "a"])), order);
        assert_eq!(told(old, with(["a", "a"])), ["volumes changed"]);
    }

    #[test]
    fn a_long_list_keeps_its_images_and_counts_the_rest() {
        let env = Vec::from_iter((0..80).map(|n| json!({"name": n.to_string()})));
        let old = json!({"spec": {"containers": [{"name": "app", "image": "v1"}]}});
        let new = json!({"spec": {"containers": [{"name": "app", "image": "v2", "env": env}]}});
        let all = told(old, new);
        assert_eq!(all[0], "containers[app].image: v1 -> v2");
        assert_eq!(all[49..], ["32 more fields changed"]);
    }

    #[test]
    fn only_chosen_annotations_are_kept_and_the_templates_win() {
        let workload = json!({
            "metadata": {"annotations": {
                "audit.tranche.dev/commit": "old", "example.com/ticket": "T-1", "other": "SECRET",
            }},
            "spec": {"template": {"metadata": {"annotations": {"audit.tranche.dev/commit": "new"}}}},
        });
        let settings = Settings {
            recorded_annotations: vec!["example.com/ticket".into()],
            ..Settings::default()
        };
        assert_eq!(
            json!(annotations(&workload.into(), &settings)),
            json!({"audit.tranche.dev/commit": "new", "example.com/ticket": "T-1"})
        );
    }
}
