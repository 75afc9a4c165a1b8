//! The rules that we have added to a route. An annotation lists them, because older versions of the
//! API have no field to mark a rule by.

use serde_json::{Value, json};
use tranche_cluster::json::{self, items};
use tranche_cluster::names;

use super::narrowing::Copy;
use super::weights::Backends;

pub(super) fn insert(ours: &Backends, route: &mut Value, copies: Vec<Copy>) {
    if copies.is_empty() {
        return;
    }
    let key = annotation(ours);
    let listed: Vec<_> = copies.iter().map(|copy| entry(&copy.rule)).collect();
    let mut rules = items(&route["spec"]["rules"]).to_vec();
    // Ours come after the user's, which thus win a tie. Rollouts agree on an order by their keys.
    let notes = json::entries(&route["metadata"]["annotations"]);
    let later = notes.filter(|(other, _)| other.starts_with(names::ADDED_RULES) && **other > key);
    let later: Vec<_> = later
        .flat_map(|(_, list)| items(&json::embedded(list)).to_vec())
        .collect();
    let end = rules
        .iter()
        .rposition(|rule| !later.contains(&entry(rule)))
        .map_or(0, |last| last + 1);
    let mut placed: Vec<_> = copies
        .into_iter()
        .map(|copy| (copy.ties_with.unwrap_or(end), copy.rule))
        .collect();
    placed.sort_by_key(|(index, _)| *index);
    for (index, rule) in placed.into_iter().rev() {
        rules.insert(index.min(rules.len()), rule);
    }
    json::set(route, &["spec", "rules"], rules);
    json::set(
        route,
        &["metadata", "annotations", &key],
        json!(listed).to_string(),
    );
}

/// Returns whether there were any.
pub(super) fn remove(ours: &Backends, route: &mut Value) -> bool {
    let key = annotation(ours);
    let listed = json::embedded(&route["metadata"]["annotations"][&key]);
    json::remove(route, &["metadata", "annotations", &key]);
    let Some(rules) = route
        .pointer_mut("/spec/rules")
        .and_then(Value::as_array_mut)
    else {
        return false;
    };
    let has_only_the_canary = |rule: &Value| has_only_the_canary(ours, rule);
    let before = rules.len();
    rules.retain(|rule| !(has_only_the_canary(rule) && items(&listed).contains(&entry(rule))));
    // One that was edited is still known by its Service, unless it is all that a route has left.
    let mut edited = items(&listed).len().saturating_sub(before - rules.len());
    while ours.are_two()
        && edited > 0
        && rules.len() > 1
        && let Some(index) = rules.iter().rposition(has_only_the_canary)
    {
        rules.remove(index);
        edited -= 1;
    }
    rules.len() < before
}

/// Lists the rules that Kruise has added as ours. It keeps no note, and they have no other backend.
pub(super) fn inherit(ours: &Backends, route: &mut Value) {
    let key = annotation(ours);
    let theirs = items(&route["spec"]["rules"]).iter();
    let theirs = Vec::from_iter(
        theirs
            .filter(|rule| has_only_the_canary(ours, rule))
            .map(entry),
    );
    if ours.are_two() && !theirs.is_empty() && route["metadata"]["annotations"][&key].is_null() {
        json::set(
            route,
            &["metadata", "annotations", &key],
            json!(theirs).to_string(),
        );
    }
}

fn has_only_the_canary(ours: &Backends, rule: &Value) -> bool {
    let backends = items(&rule["backendRefs"]);
    !backends.is_empty() && backends.iter().all(|backend| ours.is(backend, ours.canary))
}

fn annotation(ours: &Backends) -> String {
    format!("{}{}", names::ADDED_RULES, ours.stable)
}

fn entry(rule: &Value) -> Value {
    let parts = [
        &rule["matches"],
        &rule["filters"],
        &rule["backendRefs"][0]["name"],
    ];
    json::fingerprint(&json!(parts)).into()
}
