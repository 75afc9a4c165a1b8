//! Reading Kubernetes objects as JSON. What is absent reads as empty.

use serde_json::Value;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// The status condition of that type, or null.
pub fn condition<'a>(object: &'a Value, condition_type: &str) -> &'a Value {
    let conditions = items(&object["status"]["conditions"]);
    let found = conditions.iter().find(|c| c["type"] == condition_type);
    found.unwrap_or(&Value::Null)
}

/// Whether a Deployment has exactly its wanted pods, all updated and available.
pub fn rolled_out(deployment: &Value) -> bool {
    let status = &deployment["status"];
    let wanted = deployment["spec"]["replicas"].as_u64();
    status["observedGeneration"] == deployment["metadata"]["generation"]
        && ["replicas", "updatedReplicas", "availableReplicas"]
            .iter()
            .all(|count| status[count].as_u64().or(Some(0)) == wanted)
}

pub fn is_ready_pod(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] == "True" && !is_being_deleted(pod)
}

pub fn is_being_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub(crate) fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

/// Opaque by contract, but with one etcd it is a counter that all kinds share.
pub(crate) fn resource_version(object: &Value) -> u64 {
    let version = text(&object["metadata"]["resourceVersion"]);
    version.parse().unwrap_or_default()
}

pub(crate) fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

pub(crate) fn remove(map: &mut Value, key: &str) {
    if let Some(map) = map.as_object_mut() {
        map.remove(key);
    }
}
