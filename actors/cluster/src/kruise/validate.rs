//! The rules for a `Rollout`'s spec. Each complaint starts with the field that it is about.

use std::fmt::Display;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tranche_domain::{Amount, Weight};

use super::api::{Canary, PodMetadata, RolloutSpec};
use crate::{Object, names};

pub(super) const CANARY: &str = "spec.strategy.canary";

#[derive(Default)]
pub(super) struct Complaints(Vec<String>);

impl Complaints {
    pub(super) fn add(&mut self, field: impl Display, complaint: impl Display) {
        self.0.push(format!("{field}: {complaint}"));
    }

    pub(super) fn or<T>(self, value: Option<T>) -> Result<T, String> {
        value
            .filter(|_| self.0.is_empty())
            .ok_or_else(|| self.0.join("; "))
    }

    /// What we cannot honour is refused by name, never ignored.
    pub(super) fn unsupported(&mut self, field: impl Display, used: bool) {
        if used {
            self.add(field, "not supported");
        }
    }

    pub(super) fn strategy<'a>(
        &mut self,
        rollout: &Object,
        spec: &'a RolloutSpec,
    ) -> Option<&'a Canary> {
        let workload = &spec.workload_ref;
        if (workload.api_version.as_str(), workload.kind.as_str()) != ("apps/v1", "Deployment") {
            let found = format!("{} {}", workload.api_version, workload.kind);
            let complaint = format!("{found} is not supported; use an apps/v1 Deployment");
            self.add("spec.workloadRef", complaint);
        }
        if workload.name.is_empty() {
            self.add("spec.workloadRef.name", "must not be empty");
        }
        let shared_routing = "rollouts.kruise.io/trafficrouting";
        let shares_routing = rollout.annotation(shared_routing);
        self.unsupported(
            format!("metadata.annotations[{shared_routing}]"),
            shares_routing.is_some_and(|name| !name.is_empty()),
        );
        match (&spec.strategy.canary, &spec.strategy.blue_green) {
            (Some(canary), None) => return Some(self.canary(canary)),
            (None, Some(_)) => self.unsupported("spec.strategy.blueGreen", true),
            _ => self.add("spec.strategy", "needs exactly one of canary and blueGreen"),
        }
        None
    }

    fn canary<'a>(&mut self, canary: &'a Canary) -> &'a Canary {
        if !canary.enable_extra_workload_for_canary {
            let field = format!("{CANARY}.enableExtraWorkloadForCanary");
            self.add(field, "must be true; the partition style is not supported");
        }
        if canary.steps.is_empty() {
            self.add(format!("{CANARY}.steps"), "needs at least one step");
        }
        if canary.traffic_routings.len() > 1 {
            self.add(
                format!("{CANARY}.trafficRoutings"),
                "takes one entry at most",
            );
        }
        if let Some(patch) = &canary.patch_pod_template_metadata {
            self.pod_metadata(patch);
        }
        for (field, used) in [
            ("trafficRoutingRef", !canary.traffic_routing_ref.is_empty()),
            (
                "disableGenerateCanaryService",
                canary.disable_generate_canary_service,
            ),
        ] {
            self.unsupported(format!("{CANARY}.{field}"), used);
        }
        canary
    }

    fn pod_metadata(&mut self, patch: &PodMetadata) {
        let at = format!("{CANARY}.patchPodTemplateMetadata");
        for (field, entries) in [
            ("labels", &patch.labels),
            ("annotations", &patch.annotations),
        ] {
            for key in entries.keys().filter(|key| !is_metadata_key(key)) {
                self.add(
                    format!("{at}.{field}"),
                    format!("{key:?} is not a valid key"),
                );
            }
        }
        for value in
            (patch.labels.values()).filter(|value| !value.is_empty() && !is_word(value, 63))
        {
            self.add(
                format!("{at}.labels"),
                format!("{value:?} is not a valid value"),
            );
        }
        if patch.labels.contains_key(names::POD_HASH_LABEL) {
            self.add(
                format!("{at}.labels"),
                "pod-template-hash is Kubernetes' to set",
            );
        }
    }

    pub(super) fn required(&mut self, field: &str, text: Option<&String>) -> String {
        let text = text.cloned().unwrap_or_default();
        if text.is_empty() {
            self.add(field, "is required");
        }
        text
    }

    pub(super) fn non_negative(&mut self, field: &str, number: i32) -> Option<u32> {
        let checked = u32::try_from(number).ok();
        if checked.is_none() {
            self.add(field, format!("{number} is negative"));
        }
        checked
    }

    pub(super) fn weight(&mut self, field: &str, text: &str) -> Option<Weight> {
        text.parse().map_err(|error| self.add(field, error)).ok()
    }

    pub(super) fn amount(&mut self, field: &str, value: &IntOrString) -> Option<Amount> {
        match value {
            IntOrString::Int(count) => self.non_negative(field, *count).map(Amount::Count),
            IntOrString::String(text) => self.weight(field, text).map(Amount::Percent),
        }
    }

    pub(super) fn batch_size(&mut self, field: &str, size: Amount, previous: Option<Amount>) {
        let shrinks = match (size, previous) {
            (Amount::Count(now), Some(Amount::Count(before))) => now < before,
            (Amount::Percent(now), Some(Amount::Percent(before))) => now < before,
            _ => false,
        };
        if size.of(1) == 0 {
            self.add(field, "must be more than 0");
        } else if shrinks {
            self.add(field, format!("{size} is less than the previous step's"));
        }
    }
}

fn is_metadata_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_word(prefix, 253) && is_word(name, 63),
        None => is_word(key, 63),
    }
}

/// Letters and digits, with `-`, `_` or `.` inside.
fn is_word(text: &str, longest: usize) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || "-_.".contains(c))
}

/// What is valid, but probably not what the user meant.
pub fn warnings(spec: &RolloutSpec) -> Vec<String> {
    let unrouted = spec.strategy.canary.iter().filter(|canary| {
        canary.traffic_routings.is_empty()
            && canary
                .steps
                .iter()
                .any(|s| s.traffic.is_some() || !s.matches.is_empty())
    });
    let warning = "steps name traffic, but without trafficRoutings requests follow the pod counts";
    unrouted.map(|_| format!("{CANARY}: {warning}")).collect()
}
