//! Reading a route: an HTTPRoute, or an Ingress where a function says so.

use serde_json::Value;

use super::ingress;
use crate::json::{items, text};

pub(super) fn rules(route: &Value) -> &[Value] {
    items(&route["spec"]["rules"])
}

/// The Services that it or an Ingress names, with or without weight.
pub(super) fn services(route: &Value) -> impl Iterator<Item = &str> {
    rules(route)
        .iter()
        .flat_map(service_backends)
        .map(|backend| text(&backend["name"]))
        .chain(ingress::services(route))
}

/// The largest part of any rule's requests that goes to the Service, from 0 to 1. An Ingress too.
pub(super) fn share(route: &Value, service: &str) -> f64 {
    if ingress::services(route).any(|named| named == service) {
        return ingress::share(route);
    }
    let share_of_rule = |rule: &Value| {
        let total: u64 = items(&rule["backendRefs"]).iter().map(weight).sum();
        weight_in(rule, service) as f64 / total.max(1) as f64
    };
    rules(route).iter().map(share_of_rule).fold(0.0, f64::max)
}

/// The canary's percentage of what it and the stable Service get, in the rules that name both.
pub(super) fn canary_percent(route: &Value, stable: &str, canary: &str) -> u64 {
    let percent_of_rule = |rule: &Value| {
        let canary = weight_in(rule, canary);
        (100.0 * canary as f64 / (canary + weight_in(rule, stable)).max(1) as f64).round() as u64
    };
    let names_stable = |rule: &&Value| service_backends(rule).any(|b| b["name"] == stable);
    rules(route)
        .iter()
        .filter(names_stable)
        .map(percent_of_rule)
        .max()
        .unwrap_or(0)
}

fn weight_in(rule: &Value, service: &str) -> u64 {
    service_backends(rule)
        .filter(|backend| backend["name"] == service)
        .map(weight)
        .sum()
}

fn service_backends(rule: &Value) -> impl Iterator<Item = &Value> {
    let backends = items(&rule["backendRefs"]).iter();
    backends.filter(|backend| {
        backend["kind"]
            .as_str()
            .is_none_or(|kind| kind == "Service")
    })
}

fn weight(backend: &Value) -> u64 {
    backend["weight"].as_u64().unwrap_or(1)
}
