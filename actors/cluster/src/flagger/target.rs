//! Our marks on a Canary's target, which admission and the driver both go by.

use serde_json::Value;

use crate::workloads::Shape;
use crate::{Kind, json, names};

/// `parked` or `running`. Absent until the primary has taken over.
pub const STATE: [&str; 3] = ["metadata", "annotations", "tranche.dev/canary-state"];
/// Admission has stopped a template that came while the target ran another.
pub const HELD: [&str; 3] = ["metadata", "annotations", "tranche.dev/held"];
/// The size that its user last asked for. On the primary, the one that it last followed.
pub const REPLICAS: [&str; 3] = ["metadata", "annotations", "tranche.dev/replicas"];
/// The field manager of the last update that would have woken it.
pub const WOKEN_BY: [&str; 3] = ["metadata", "annotations", "tranche.dev/replicas-set-by"];
/// The batch for which an autoscaled target was last given pods.
pub const RAISED_FOR: [&str; 3] = ["metadata", "annotations", "tranche.dev/raised-for"];
pub const MARKS: [[&str; 3]; 5] = [STATE, HELD, REPLICAS, WOKEN_BY, RAISED_FOR];

const NO_NODE: [&str; 3] = ["spec", "nodeSelector", names::SCALE_TO_ZERO];

pub fn is_taken_over(target: &Value) -> bool {
    json::at(target, &STATE).is_string()
}

pub fn is_running(target: &Value) -> bool {
    json::at(target, &STATE) == "running"
}

pub fn is_held(target: &Value) -> bool {
    json::at(target, &HELD).is_string()
}

/// As its user wrote it.
pub fn template(target: &Value) -> Value {
    let mut template = target["spec"]["template"].clone();
    json::remove(&mut template, &NO_NODE);
    if template["spec"]["nodeSelector"] == serde_json::json!({}) {
        json::remove(&mut template, &NO_NODE[..2]);
    }
    template
}

pub fn number(object: &Value, mark: &[&str]) -> Option<u32> {
    json::at(object, mark).as_str()?.parse().ok()
}

/// Whatever our marks say.
pub fn wants_no_pod(shape: &dyn Shape, target: &Value) -> bool {
    match shape.kind() {
        Kind::Deployment => shape.replicas(target) == 0,
        _ => !json::at(&target["spec"]["template"], &NO_NODE).is_null(),
    }
}

/// Says what Flagger has left it as, and changes no pod.
pub fn mark_as_found(shape: &dyn Shape, target: &mut Value) {
    if !is_taken_over(target) {
        let is_parked = wants_no_pod(shape, target);
        json::set(target, &STATE, if is_parked { "parked" } else { "running" });
    }
}

pub fn park(shape: &dyn Shape, target: &mut Value) {
    json::set(target, &STATE, "parked");
    json::remove(target, &RAISED_FOR);
    match shape.kind() {
        Kind::Deployment => json::set(target, &["spec", "replicas"], 0),
        _ => json::set(
            target,
            &[&["spec", "template"], &NO_NODE[..]].concat(),
            "true",
        ),
    }
}

pub fn wake(shape: &dyn Shape, target: &mut Value, replicas: u32) {
    json::set(target, &STATE, "running");
    match shape.kind() {
        Kind::Deployment => json::set(target, &["spec", "replicas"], replicas),
        _ => {
            let own = template(target);
            json::set(target, &["spec", "template"], own);
        }
    }
}

pub fn hold(shape: &dyn Shape, target: &mut Value) {
    json::set(target, &HELD, "true");
    shape.hold(target);
}

pub fn lift_hold(shape: &dyn Shape, target: &mut Value) {
    if is_held(target) {
        json::remove(target, &HELD);
        shape.lift_hold(target);
    }
}
