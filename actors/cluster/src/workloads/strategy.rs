//! A Deployment whose ReplicaSets are ours to move.
//!
//! Kubernetes leaves several active ReplicaSets alone only in a Deployment that is paused and has
//! the `Recreate` strategy. Its user's own strategy waits in an annotation meanwhile.

use serde_json::{Value, json};
use tranche_domain::Amount;

use crate::json;
use crate::{Object, names};

const SAVED: [&str; 3] = ["metadata", "annotations", names::DEPLOYMENT_STRATEGY];
const REPORT: [&str; 3] = ["metadata", "annotations", names::DEPLOYMENT_EXTRA_STATUS];
const MARK: [&str; 3] = ["metadata", "labels", names::PARTITIONED_LABEL];
const STRATEGY: [&str; 2] = ["spec", "strategy"];
const HISTORY: &str = "revisionHistoryLimit";
/// Less than the default.
const SHORT_HISTORY: i64 = 10;

/// What the annotation asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strategy {
    /// The new pods.
    pub partition: Amount,
    pub paused: bool,
    pub max_surge: u32,
    pub max_unavailable: u32,
}

/// Whether Kubernetes has been told to leave its ReplicaSets to somebody else.
pub fn is_taken_over(deployment: &Object) -> bool {
    deployment.annotation(names::CONTROL_INFO).is_some()
        && deployment.annotation(names::DEPLOYMENT_STRATEGY).is_some()
        && deployment["spec"]["paused"] == true
        && deployment["spec"]["strategy"]["type"] == "Recreate"
}

pub fn read(deployment: &Value) -> Result<Strategy, String> {
    let wrong = |what: &str| format!("the annotation {}: {what}", names::DEPLOYMENT_STRATEGY);
    let saved = saved(deployment);
    if !saved.is_object() {
        return Err(wrong("not a JSON object"));
    }
    let total = super::deployment::replicas(deployment);
    let bound = |field: &str, default: Value| {
        let written = Some(&saved["rollingUpdate"][field]).filter(|value| !value.is_null());
        json::share_of(written.unwrap_or(&default), total)
            .ok_or_else(|| wrong(&format!("{field} is neither a count nor a percentage")))
    };
    let max_surge = bound("maxSurge", json!(0))?.rounded_up;
    let max_unavailable = bound("maxUnavailable", json!("25%"))?.rounded_down;
    Ok(Strategy {
        partition: match &saved["partition"] {
            Value::Null => Amount::Count(0),
            written => json::amount(written)
                .ok_or_else(|| wrong("partition is neither a count nor a percentage"))?,
        },
        paused: saved["paused"] == true,
        max_surge,
        max_unavailable: max_unavailable.max((max_surge == 0).into()),
    })
}

pub fn take_over(deployment: &mut Value) {
    let mut saved = saved(deployment);
    if !saved.is_object() {
        saved = json!({ "rollingStyle": "Partition", "partition": 0 });
    }
    note_bounds(json::at(deployment, &STRATEGY), &mut saved);
    keep_history(deployment, &mut saved);
    save(deployment, &saved);
    json::set(deployment, &STRATEGY, json!({ "type": "Recreate" }));
    json::set(deployment, &["spec", "paused"], true);
    json::set(deployment, &MARK, "true");
}

fn note_bounds(written: &Value, saved: &mut Value) {
    let bounds = &written["rollingUpdate"];
    if written["type"] != "Recreate" {
        return json::copy(written, saved, &["rollingUpdate"]);
    }
    // A patch to our `Recreate`. The API server turns a bound that it leaves out into 0.
    if bounds.is_null() || saved["rollingUpdate"].is_null() {
        return;
    }
    let is_zero = |value: &Value| json::share_of(value, 100).is_none_or(|n| n.rounded_up == 0);
    let fields = ["maxSurge", "maxUnavailable"];
    for field in fields.into_iter().filter(|field| !is_zero(&bounds[field])) {
        json::copy(written, saved, &["rollingUpdate", field]);
    }
    if fields.iter().all(|field| is_zero(&bounds[field]))
        && !is_zero(&saved["rollingUpdate"]["maxSurge"])
    {
        json::set(saved, &["rollingUpdate", "maxUnavailable"], 0);
    }
}

/// A short history would lose the stable template as soon as a batch has replaced every pod.
fn keep_history(deployment: &mut Value, saved: &mut Value) {
    match deployment["spec"][HISTORY].as_i64() {
        Some(own @ ..SHORT_HISTORY) => {
            json::set(saved, &[HISTORY], own);
            json::set(deployment, &["spec", HISTORY], i32::MAX);
        }
        Some(own) if own < i32::MAX.into() => json::remove(saved, &[HISTORY]),
        _ => {}
    }
}

pub(super) fn set_partition(deployment: &mut Value, partition: Amount) {
    let mut saved = saved(deployment);
    json::set(&mut saved, &["partition"], json::from_amount(partition));
    json::remove(&mut saved, &["paused"]);
    save(deployment, &saved);
}

/// The partition was meant for another template.
pub(super) fn pause(deployment: &mut Value) {
    let mut saved = saved(deployment);
    if saved.is_object() {
        json::set(&mut saved, &["paused"], true);
        save(deployment, &saved);
    }
}

/// Says what status cannot: how many new pods are wanted, and how many of them are ready.
pub fn report(deployment: &mut Value, ready: u32, expected: u32) {
    let counts = [
        ("updatedReadyReplicas", ready),
        ("expectedUpdatedReplicas", expected),
    ];
    let counts = counts.into_iter().filter(|(_, count)| *count > 0);
    json::set(deployment, &REPORT, Value::from_iter(counts).to_string());
}

/// The new pods that were last [reported](report) as wanted.
pub fn expected(deployment: &Value) -> u32 {
    json::count(&json::embedded(json::at(deployment, &REPORT))["expectedUpdatedReplicas"])
}

pub(super) fn keep(old: &Value, deployment: &mut Value) {
    if saved(old).is_object() {
        json::copy(old, deployment, &SAVED);
        take_over(deployment);
    }
}

/// Without saved parameters, `Recreate` is its user's own.
pub(super) fn restore(deployment: &mut Value) {
    let parameters = saved(deployment)["rollingUpdate"].clone();
    if !parameters.is_null() && json::at(deployment, &STRATEGY)["type"] == "Recreate" {
        let own = json!({ "type": "RollingUpdate", "rollingUpdate": parameters });
        json::set(deployment, &STRATEGY, own);
    }
    give_back_history(deployment);
    for ours in [SAVED, REPORT, MARK] {
        json::remove(deployment, &ours);
    }
}

/// Undoes [`keep_history`], of which Kruise knows nothing.
pub fn give_back_history(deployment: &mut Value) {
    let mut saved = saved(deployment);
    if let Some(own) = saved[HISTORY].as_i64() {
        json::set(deployment, &["spec", HISTORY], own);
        json::remove(&mut saved, &[HISTORY]);
        save(deployment, &saved);
    }
}

fn saved(deployment: &Value) -> Value {
    json::embedded(json::at(deployment, &SAVED))
}

fn save(deployment: &mut Value, strategy: &Value) {
    if saved(deployment) != *strategy {
        json::set(deployment, &SAVED, strategy.to_string());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn own() -> Value {
        let bounds = json!({"maxSurge": "25%", "maxUnavailable": "25%"});
        let strategy = json!({"type": "RollingUpdate", "rollingUpdate": bounds});
        json!({"spec": {"strategy": strategy, "revisionHistoryLimit": 0, "paused": true}})
    }

    #[test]
    fn what_was_borrowed_is_given_back() {
        let mut deployment = own();
        take_over(&mut deployment);
        take_over(&mut deployment);
        assert_eq!(deployment["spec"][HISTORY], i32::MAX);
        restore(&mut deployment);
        assert_eq!(deployment["spec"], own()["spec"]);
    }

    #[test]
    fn a_patch_to_one_bound_keeps_the_other() {
        for ((surge, unavailable), expected) in [
            ((3, 0), json!({"maxSurge": 3, "maxUnavailable": "25%"})),
            ((0, 2), json!({"maxSurge": "25%", "maxUnavailable": 2})),
            ((0, 0), json!({"maxSurge": "25%", "maxUnavailable": 0})),
        ] {
            let mut old = own();
            take_over(&mut old);
            let mut patched = old.clone();
            patched["spec"]["strategy"]["rollingUpdate"] =
                json!({"maxSurge": surge, "maxUnavailable": unavailable});
            keep(&old, &mut patched);
            restore(&mut patched);
            assert_eq!(patched["spec"]["strategy"]["rollingUpdate"], expected);
        }
    }
}
