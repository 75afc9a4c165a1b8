//! The rules for a `Rollout` that is written as v1alpha1. Those of v1beta1 apply to it as well,
//! and see a lone `weight` as `replicas`: that puts it under their rules for order and size.

use serde_json::Value;
use tranche_cluster::json::items;
use tranche_cluster::kruise::alpha::{self, ROLLING_STYLE, Version};

use crate::{Admitted, Refusal, Request, Verdict};

const STEPS: &str = "spec.strategy.canary.steps";
// The limits in v1beta1's schema, which the API server does not apply to a converted object.
const MOST_STEPS: usize = 50;
const MOST_MATCHES: usize = 16;

/// In either version: without room for the stash, a write through v1alpha1 would lose fields.
pub(crate) fn ensure_convertible(request: &Request) -> Result<(), Refusal> {
    let had_room = (request.old.as_ref()).is_none_or(|old| alpha::has_room_to_convert(old));
    if alpha::has_room_to_convert(&request.new) || !had_room {
        return Ok(());
    }
    Err(Refusal::Invalid(
        "metadata.annotations: together with the parts of the spec that v1alpha1 keeps there, \
         they exceed 255 KiB"
            .into(),
    ))
}

pub(crate) fn validate(request: &Request) -> Verdict {
    if request.version != Version::Alpha.name() {
        return Ok(Admitted::default());
    }
    let new = alpha::convert(&request.new, Version::Alpha);
    let old = (request.old.as_ref()).map(|old| alpha::convert(old, Version::Alpha));
    // What v1beta1 allowed, or was stored unchecked, must not stand in the way of other edits.
    let tolerated = old.as_ref().map(complaints).unwrap_or_default();
    let mut found = complaints(&new);
    found.retain(|complaint| !tolerated.contains(complaint));
    let strategy = &request.new["spec"]["strategy"];
    let changes_the_strategy =
        (request.old.as_ref()).is_none_or(|old| old["spec"]["strategy"] != *strategy);
    if changes_the_strategy && strategy["canary"].is_null() && strategy["blueGreen"].is_null() {
        found.push("spec.strategy.canary: is required".into());
    }
    found.extend(old.and_then(|old| frozen_style(&old, &new)));
    if !found.is_empty() {
        return Err(Refusal::Invalid(found.join("; ")));
    }
    Ok(Admitted {
        changed: None,
        warnings: dropped_conditions(request).into_iter().collect(),
    })
}

fn complaints(rollout: &Value) -> Vec<String> {
    let mut found = Vec::new();
    if rollout["spec"]["objectRef"]["workloadRef"].is_null() {
        found.push("spec.objectRef.workloadRef: is required".into());
    }
    let style = rollout["metadata"]["annotations"][ROLLING_STYLE].as_str();
    let style = style.unwrap_or_default();
    if !["", "canary", "partition"].contains(&style.to_ascii_lowercase().as_str()) {
        found.push(format!(
            "metadata.annotations[{ROLLING_STYLE}]: {style:?} is neither canary nor partition"
        ));
    }
    let canary = &rollout["spec"]["strategy"]["canary"];
    let steps = items(&canary["steps"]);
    if steps.len() > MOST_STEPS {
        found.push(format!("{STEPS}: takes {MOST_STEPS} steps at most"));
        return found;
    }
    let is_routed = !items(&canary["trafficRoutings"]).is_empty();
    let mut least_weight = None;
    for (index, step) in steps.iter().enumerate() {
        let complaint = step_complaint(step, least_weight);
        found.extend(complaint.map(|complaint| format!("{STEPS}[{index}]{complaint}")));
        least_weight = step["weight"].as_i64().filter(|_| is_routed);
    }
    found
}

/// It starts with the rest of the field's path.
fn step_complaint(step: &Value, least_weight: Option<i64>) -> Option<String> {
    let lowest = i64::from(step["replicas"].is_null());
    match step["weight"].as_i64() {
        None if step["replicas"].is_null() => Some(": needs weight or replicas".into()),
        Some(weight) if !(lowest..=100).contains(&weight) => {
            Some(format!(".weight: {weight} is not between {lowest} and 100"))
        }
        Some(weight) if least_weight.is_some_and(|least| weight < least) => Some(format!(
            ".weight: {weight} is less than the previous step's"
        )),
        _ => (items(&step["matches"]).len() > MOST_MATCHES)
            .then(|| format!(".matches: takes {MOST_MATCHES} entries at most")),
    }
}

fn frozen_style(old: &Value, new: &Value) -> Option<String> {
    let phase = crate::rollout::releasing_phase(old)?;
    (alpha::is_partition(old) != alpha::is_partition(new)).then(|| {
        format!("metadata.annotations[{ROLLING_STYLE}]: cannot change while the Rollout is {phase}")
    })
}

/// The writer may not know of them, and without them a match takes more requests.
fn dropped_conditions(request: &Request) -> Option<String> {
    let count = |rollout: &Value| {
        let steps = items(&rollout["spec"]["strategy"]["canary"]["steps"]).iter();
        (steps.flat_map(|step| items(&step["matches"])))
            .filter(|entry| !entry["path"].is_null() || !items(&entry["queryParams"]).is_empty())
            .count()
    };
    (count(&request.new) < count(request.old.as_ref()?)).then(|| {
        format!("{STEPS}: this edit drops a path or queryParams, which only v1beta1 shows")
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rollout(style: &str, steps: Value) -> Value {
        let canary = json!({"steps": steps, "trafficRoutings": [{"service": "web"}]});
        json!({
            "apiVersion": Version::Alpha.api_version(),
            "kind": "Rollout",
            "metadata": {"annotations": {ROLLING_STYLE: style}},
            "spec": {"objectRef": {"workloadRef": {}}, "strategy": {"canary": canary}},
        })
    }

    fn write(old: Option<&Value>, new: &Value) -> Verdict {
        let stored = |rollout| alpha::convert(rollout, Version::Beta);
        let mut request = Request::by("ci", old.map(stored).as_ref(), &stored(new));
        request.version = Version::Alpha.name().into();
        validate(&request)
    }

    fn assert_refused(verdict: Verdict, expected: &str) {
        let refused = matches!(&verdict, Err(Refusal::Invalid(why)) if why.contains(expected));
        assert!(refused, "expected {expected:?}: {verdict:?}");
    }

    #[test]
    fn each_rule_names_its_field() {
        let crowded = json!([{"replicas": 1, "matches": vec![json!({}); 17]}]);
        for (steps, expected) in [
            (json!([{}]), "steps[0]: needs weight or replicas"),
            (
                json!([{"weight": 0}]),
                "steps[0].weight: 0 is not between 1 and 100",
            ),
            (
                json!([{"weight": 101, "replicas": 1}]),
                "steps[0].weight: 101 is not between 0",
            ),
            (
                json!([{"weight": 9}, {"weight": 8}]),
                "steps[1].weight: 8 is less than",
            ),
            (
                json!(vec![json!({"weight": 1}); 51]),
                "steps: takes 50 steps at most",
            ),
            (crowded, "steps[0].matches: takes 16 entries at most"),
        ] {
            assert_refused(write(None, &rollout("", steps)), expected);
        }
        let mut empty = rollout("bluegreen", json!([]));
        empty["spec"] = json!({"objectRef": {}, "strategy": {}});
        for expected in [
            "workloadRef: is",
            "canary: is",
            "rolling-style]: \"bluegreen\"",
        ] {
            assert_refused(write(None, &empty), expected);
        }
    }

    #[test]
    fn weights_may_fall_without_routing_or_where_they_did_before() {
        let falling = rollout(
            "Canary",
            json!([{"weight": 9}, {"weight": 8, "replicas": 2}]),
        );
        let (mut unrouted, mut paused) = (falling.clone(), falling.clone());
        unrouted["spec"]["strategy"]["canary"]["trafficRoutings"] = json!([]);
        paused["spec"]["strategy"]["paused"] = json!(true);
        assert!(write(None, &unrouted).is_ok());
        assert!(write(Some(&falling), &paused).is_ok());
    }

    #[test]
    fn mid_release_the_steps_may_change_but_not_the_style() {
        let mut old = rollout("", json!([{"weight": 5}]));
        old["status"] = json!({"phase": "Progressing"});
        let longer = json!([{"weight": 5}, {"weight": 6}]);
        assert!(write(Some(&old), &rollout("canary", longer.clone())).is_ok());
        let verdict = write(Some(&old), &rollout("partition", longer));
        assert_refused(verdict, "cannot change while the Rollout is Progressing");
    }

    #[test]
    fn dropping_what_v1alpha1_does_not_show_is_warned_of() {
        let plain = rollout("", json!([{"replicas": 1, "matches": [{}]}]));
        let mut old = alpha::convert(&plain, Version::Beta);
        old["spec"]["strategy"]["canary"]["steps"][0]["matches"][0]["path"] = json!({});
        assert_eq!(write(Some(&old), &plain).unwrap().warnings.len(), 1);
    }

    #[test]
    fn a_rollout_too_large_to_convert_is_refused_unless_it_is_stored_already() {
        let mut large = alpha::convert(&rollout("", json!([])), Version::Beta);
        large["metadata"]["annotations"]["a"] = json!("x".repeat(255 << 10));
        assert!(ensure_convertible(&Request::by("ci", None, &large)).is_err());
        assert!(ensure_convertible(&Request::by("ci", Some(&large), &large)).is_ok());
    }
}
