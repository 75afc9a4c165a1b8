//! The little that is read of a pod.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::Object;
use crate::json::{self, items};

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const TROUBLE: &str = "; pod ";

/// Pods outnumber everything else, so the cache keeps only what this module and the drivers read.
pub fn trim(pod: &Value) -> Value {
    let metadata = &pod["metadata"];
    let mut kept = json!({ "status": { "phase": pod["status"]["phase"] } });
    for field in [
        "name",
        "namespace",
        "uid",
        "resourceVersion",
        "creationTimestamp",
        "deletionTimestamp",
        "labels",
        "ownerReferences",
    ] {
        json::copy(pod, &mut kept, &["metadata", field]);
    }
    if !metadata["annotations"][DELETION_COST].is_null() {
        json::copy(pod, &mut kept, &["metadata", "annotations", DELETION_COST]);
    }
    let mut conditions = items(&pod["status"]["conditions"]).iter();
    let ready = conditions.any(|found| found["type"] == "Ready" && found["status"] == "True");
    json::set(&mut kept, &["status", "ready"], ready);
    if let Some(trouble) = trouble(&pod["status"]).filter(|_| !ready) {
        json::set(&mut kept, &["status", "trouble"], trouble);
    }
    kept
}

/// Reasons alone: a message can repeat a value from the template.
fn trouble(status: &Value) -> Option<String> {
    let containers =
        ["initContainerStatuses", "containerStatuses"].map(|list| items(&status[list]));
    let of_container = containers.into_iter().flatten().find_map(|container| {
        let waiting = container["state"]["waiting"]["reason"].as_str();
        let waiting =
            waiting.filter(|reason| !["ContainerCreating", "PodInitializing"].contains(reason));
        let ended = container["lastState"]["terminated"]["reason"].as_str();
        let reasons: Vec<_> = waiting.into_iter().chain(ended).collect();
        (!reasons.is_empty()).then(|| reasons.join(" after "))
    });
    let mut conditions = items(&status["conditions"]).iter();
    let unplaced =
        conditions.find(|found| found["type"] == "PodScheduled" && found["status"] == "False");
    of_container.or_else(|| unplaced?["reason"].as_str().map(str::to_owned))
}

/// Why one of these is not ready, to follow a sentence.
pub fn first_trouble(pods: &[Object]) -> String {
    let told = pods.iter().find_map(|pod| {
        Some(format!(
            "{TROUBLE}{}: {}",
            pod.name(),
            pod["status"]["trouble"].as_str()?
        ))
    });
    told.unwrap_or_default()
}

/// The pod and its trouble, in a message that holds [`first_trouble`].
pub fn trouble_in(message: &str) -> Option<(&str, &str)> {
    let (name, rest) = message.split_once(TROUBLE)?.1.split_once(": ")?;
    Some((name, rest.split([';', ')']).next()?)).filter(|_| !name.contains(' '))
}

/// Neither finished nor on its way out.
pub fn is_live(pod: &Object) -> bool {
    let phase = &pod["status"]["phase"];
    !pod.is_deleting() && phase != "Failed" && phase != "Succeeded"
}

pub fn is_ready(pod: &Object) -> bool {
    pod["status"]["ready"] == true
}

/// Its creation is known only to the second. Within that, one that is still starting came later.
pub(crate) fn predates(pod: &Object, time: Timestamp) -> bool {
    let created = pod.created().parse().map(Timestamp::as_second);
    let has_started = pod["status"]["phase"] == "Running";
    created.is_ok_and(|at| at < time.as_second() || (at == time.as_second() && has_started))
}

pub fn count_ready<'a>(pods: impl IntoIterator<Item = &'a Object>) -> u32 {
    json::length(pods.into_iter().filter(|pod| is_ready(pod)))
}

/// The number at the end of a StatefulSet pod's name.
pub fn ordinal(pod: &Object) -> Option<u32> {
    pod.name().rsplit_once('-')?.1.parse().ok()
}

/// Sorts the pods that are missed least to the front.
pub fn sort_for_removal(pods: &mut [Object]) {
    pods.sort_by_cached_key(|pod| {
        let cost = pod.annotation(DELETION_COST);
        (
            pod["status"]["phase"] != "Pending",
            is_ready(pod),
            cost.and_then(|cost| cost.parse().ok()).unwrap_or(0i64),
            std::cmp::Reverse(pod.created().to_owned()),
        )
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_is_starting_in_the_same_second_is_not_taken_for_an_older_one() {
        let time = "2026-01-01T00:00:30.2Z".parse().unwrap();
        for (second, phase, is_older) in [
            (29, "Pending", true),
            (30, "Running", true),
            (30, "Pending", false),
            (31, "Running", false),
        ] {
            let created = format!("2026-01-01T00:00:{second}Z");
            let pod =
                json!({"metadata": {"creationTimestamp": created}, "status": {"phase": phase}});
            assert_eq!(predates(&pod.into(), time), is_older, "{second} {phase}");
        }
    }
}
