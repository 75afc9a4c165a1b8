//! Reading an Ingress.

use serde_json::Value;

use crate::json::{entries, items, text};

const CANARY: &str = "nginx.ingress.kubernetes.io/canary";

pub(super) fn services(ingress: &Value) -> impl Iterator<Item = &str> {
    items(&ingress["spec"]["rules"])
        .iter()
        .flat_map(|rule| items(&rule["http"]["paths"]))
        .map(|path| text(&path["backend"]["service"]["name"]))
}

/// A canary Ingress's weight, in percent.
pub(super) fn weight(ingress: &Value) -> u64 {
    let weight = &ingress["metadata"]["annotations"][format!("{CANARY}-weight")];
    text(weight).parse().unwrap_or(0)
}

/// The part of its hosts' requests that it may get, from 0 to 1. A match may select them all.
pub(super) fn share(ingress: &Value) -> f64 {
    let annotations = &ingress["metadata"]["annotations"];
    let matches = entries(annotations).any(|(key, _)| key.starts_with(&format!("{CANARY}-by-")));
    if annotations[CANARY] != "true" || matches {
        1.0
    } else {
        weight(ingress) as f64 / 100.0
    }
}
