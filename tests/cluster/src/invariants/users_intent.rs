//! What users' objects would be if Tranche had never touched them.
//!
//! A user who edits an object mid-release writes our edits back along with theirs. So we keep each
//! object as first written, and apply to it only what each later write by others changed.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::replay::Moment;
use super::world::{IN_PROGRESS, is_held, runs_template, template};
use crate::history::Kind;
use crate::json::{self, entries, items, text};

pub(super) const STABLE_REVISION: &str = "rollouts.kruise.io/stable-revision";
pub(super) const CHANGED_BY: &str = "tranche.dev/changed-by";

#[derive(Default)]
pub(super) struct UsersIntent(HashMap<(Kind, String), Value>);

impl UsersIntent {
    pub(super) fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.0.get(&(kind, name.to_owned()))
    }

    pub(super) fn observe(&mut self, moment: &Moment) {
        let kind = moment.change.kind;
        let key = (kind, moment.change.name().to_owned());
        let is_users = moment.old.is_null() || self.0.contains_key(&key);
        if moment.new.is_null() {
            self.0.remove(&key);
        } else if let Some(intent) = self.0.get_mut(&key).filter(|_| is_an_undo(moment)) {
            intent["spec"]["template"] = template(moment.new).clone();
            let id = "rollouts.kruise.io/rollout-id";
            intent["annotations"][id] = moment.new["metadata"]["annotations"][id].clone();
        } else if is_users
            && !moment.is_ours()
            && matches!(
                kind,
                Kind::Deployment | Kind::Service | Kind::HttpRoute | Kind::Ingress
            )
        {
            let (old, mut new) = (writable_part(moment.old), writable_part(moment.new));
            let intent = self.0.entry(key).or_default();
            undo_admission(moment, &old, &mut new);
            if kind == Kind::HttpRoute && old["spec"]["rules"] != new["spec"]["rules"] {
                undo_our_backends(&mut new, intent, moment);
            }
            apply_difference(intent, &old, &new);
        }
    }
}

/// Whether we put back the template of one of its ReplicaSets, as a user's command asked.
fn is_an_undo(moment: &Moment) -> bool {
    let mut commands = moment.before.all(Kind::ReleaseCommand);
    moment.is_ours()
        && moment.change.kind == Kind::Deployment
        && template(moment.old) != template(moment.new)
        && commands.any(|command| command["spec"]["verb"] == "undo")
        && (moment.before.replica_sets_of(moment.old))
            .any(|set| runs_template(set, template(moment.new)))
}

/// What a user decides of an object.
pub(super) fn writable_part(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let mut part = json!({
        "spec": object["spec"],
        "labels": metadata["labels"],
        "annotations": metadata["annotations"],
        "finalizers": metadata["finalizers"],
    });
    json::remove(
        &mut part["annotations"],
        "deployment.kubernetes.io/revision",
    );
    part
}

/// Admission's edits arrive as part of the user's write.
fn undo_admission(moment: &Moment, old: &Value, new: &mut Value) {
    let mut fields = vec![
        ("annotations", IN_PROGRESS),
        ("annotations", CHANGED_BY),
        ("labels", STABLE_REVISION),
    ];
    if is_held(moment.new) {
        fields.push(("spec", "paused"));
    }
    for (section, key) in fields {
        new[section][key] = old[section][key].clone();
    }
}

/// A route's rules are one atomic list, so an edit to any of them carries our backends along.
fn undo_our_backends(route: &mut Value, intent: &Value, moment: &Moment) {
    let users_rules = items(&intent["spec"]["rules"]);
    let users_backends = || {
        users_rules
            .iter()
            .flat_map(|rule| items(&rule["backendRefs"]))
    };
    let ours: Vec<_> = super::route::services(moment.old)
        .filter(|name| users_backends().all(|backend| backend["name"] != *name))
        .collect();
    for rule in route["spec"]["rules"].as_array_mut().into_iter().flatten() {
        let same_rule = users_rules
            .iter()
            .find(|own| own["matches"] == rule["matches"]);
        let Some(backends) = rule.get_mut("backendRefs").and_then(Value::as_array_mut) else {
            continue;
        };
        let removed: Vec<_> = backends
            .extract_if(.., |b| ours.contains(&text(&b["name"])))
            .collect();
        for stable in removed
            .iter()
            .filter_map(|b| text(&b["name"]).strip_suffix("-canary"))
        {
            let in_same_rule = same_rule
                .into_iter()
                .flat_map(|own| items(&own["backendRefs"]));
            let original = in_same_rule
                .chain(users_backends())
                .find(|b| b["name"] == stable);
            if let Some(original) = original
                && let Some(backend) = backends.iter_mut().find(|b| b["name"] == stable)
            {
                backend["weight"] = original["weight"].clone();
            }
        }
    }
}

fn apply_difference(target: &mut Value, old: &Value, new: &Value) {
    if old == new {
        return;
    }
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if !(is_map(target) && is_map(old) && is_map(new)) {
        *target = new.clone();
        return;
    }
    for key in keys(old, new) {
        apply_difference(&mut target[key], &old[key], &new[key]);
    }
}

/// Where the two differ, for a reader. Null, absent and an empty map are all the same.
pub(super) fn differences(path: &str, intended: &Value, actual: &Value) -> Vec<String> {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if is_map(intended) && is_map(actual) {
        let within =
            |key: &String| differences(&format!("{path}.{key}"), &intended[key], &actual[key]);
        keys(intended, actual)
            .into_iter()
            .flat_map(within)
            .collect()
    } else if intended == actual {
        Vec::new()
    } else {
        vec![format!("{path} is {actual}, but the user wrote {intended}")]
    }
}

fn keys<'a>(one: &'a Value, other: &'a Value) -> BTreeSet<&'a String> {
    entries(one)
        .chain(entries(other))
        .map(|(key, _)| key)
        .collect()
}
