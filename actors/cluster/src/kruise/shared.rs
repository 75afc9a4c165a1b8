//! A `TrafficRouting`: routes that are in force while any Rollout that names it has joined.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tranche_domain::{Routing, Traffic};

use super::alpha::traffic_routing_api::TrafficRoutingSpec;
use super::validate::Complaints;
use super::{api, matching, traffic};
use crate::json::{embedded, entries, items};
use crate::{Object, names};

/// Kept in status from before the first edit of a route until the last is undone, so that neither
/// an edit of the spec nor a lost log can leave a route behind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InForce {
    pub routing: Routing,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Applying,
    Unconfirmed(Option<Timestamp>),
    Failed,
    Applied,
    /// With the time from which the proxies are no longer waited for.
    Restoring(Timestamp),
    Draining(Timestamp),
}

impl Stage {
    pub fn is_ending(self) -> bool {
        matches!(self, Stage::Restoring(_) | Stage::Draining(_))
    }
}

/// What its spec asks for, or everything that is wrong with that.
pub fn request(shared: &Object) -> Result<(Routing, Traffic), String> {
    let spec = TrafficRoutingSpec::deserialize(&shared["spec"]);
    let spec = spec.map_err(|error| format!("spec: {error}"))?;
    let [entry] = &spec.object_ref[..] else {
        return Err("spec.objectRef: needs exactly one entry".into());
    };
    let mut complaints = Complaints::default();
    let routing = traffic::routing("spec.objectRef[0]", entry, false, &mut complaints);
    let by_headers = |written: super::alpha::api::RequestMatch| matching::RequestMatch {
        path: None,
        headers: written.headers,
        query_params: Vec::new(),
    };
    let step = api::Step {
        traffic: spec.strategy.weight.map(|weight| format!("{weight}%")),
        request_header_modifier: spec.strategy.request_header_modifier,
        matches: spec.strategy.matches.into_iter().map(by_headers).collect(),
        replicas: None,
        pause: None,
    };
    if !step.has_traffic() {
        complaints.add("spec.strategy", "needs a weight or matches");
    }
    let traffic = traffic::of_step("spec.strategy", "weight", &step, &mut complaints);
    complaints.or(routing.zip(traffic))
}

pub fn finalizer_of(rollout: &str) -> String {
    format!("{}{rollout}", names::MEMBER_FINALIZER)
}

/// Also by a Rollout that is not valid.
pub fn is_named_by(shared: &Object, rollout: &Object) -> bool {
    let styles = entries(&rollout["spec"]["strategy"]);
    let mut named = (styles.filter_map(|(_, style)| style["trafficRoutingRef"].as_str()))
        .chain(rollout.annotation(names::SHARED_ROUTING));
    rollout.namespace() == shared.namespace() && named.any(|name| name == shared.name())
}

/// The names of the Rollouts that have joined.
pub fn members(shared: &Object) -> Vec<String> {
    let finalizers = items(&shared["metadata"]["finalizers"]).iter();
    let names = finalizers.filter_map(|name| name.as_str()?.strip_prefix(names::MEMBER_FINALIZER));
    names.map(str::to_owned).collect()
}

pub fn in_force(shared: &Object) -> Option<InForce> {
    let status = &shared["status"];
    // Ours has a checkpoint in these phases, and Kruise's has only its spec to go by.
    let by_kruise = || {
        let is_edited = status["phase"] == "Progressing" || status["phase"] == "Finalizing";
        let (routing, _) = is_edited.then(|| request(shared).ok())??;
        let stage = Stage::Applying;
        Some(InForce { routing, stage })
    };
    let ours = InForce::deserialize(embedded(&status["tranche"]["checkpoint"]));
    ours.ok().or_else(by_kruise)
}

pub fn status(shared: &Object, in_force: Option<&InForce>, usable: bool, message: &str) -> Value {
    let phase = match in_force {
        _ if shared.is_deleting() => "Terminating",
        Some(routes) if routes.stage.is_ending() => "Finalizing",
        Some(_) => "Progressing",
        None if usable => "Healthy",
        None => "Initial",
    };
    json!({
        "observedGeneration": shared.generation(),
        "phase": phase,
        "message": message,
        "tranche": in_force.map(|routes| json!({ "checkpoint": json!(routes).to_string() })),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_routes_are_bounded_as_a_rollouts_are() {
        let with = |count: usize| {
            let route =
                |n| json!({"apiVersion": "a.example/v1", "kind": "Route", "name": format!("r{n}")});
            let entry = json!({"service": "web", "customNetworkRefs": Value::from_iter((0..count).map(route))});
            request(&json!({"spec": {"objectRef": [entry], "strategy": {"weight": 5}}}).into())
        };
        assert_eq!(with(128).unwrap().0.routes.len(), 128);
        assert_eq!(
            with(129).unwrap_err(),
            "spec.objectRef[0].customNetworkRefs: takes 128 entries at most"
        );
    }
}
