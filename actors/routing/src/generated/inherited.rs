//! What a route gives the target while it is as Flagger wrote it, without our note of that.

use serde_json::Value;
use tranche_cluster::json::{count, items};
use tranche_domain::Weight;

use crate::provider::Share;

/// Its weights add up to 100, and its rule for all requests comes after those for some.
pub(super) fn share(route: &Value, canary_service: &str) -> Share {
    let spec = &route["spec"];
    let of_gateway = items(&spec["rules"])
        .iter()
        .map(|rule| &rule["backendRefs"]);
    let of_istio = items(&spec["http"]).iter().map(|rule| &rule["route"]);
    let of_traefik = spec["weighted"].get("services");
    let is_the_targets = |backend: &&Value| {
        backend["name"] == canary_service || backend["destination"]["host"] == canary_service
    };
    let weight_in = |backends| {
        let backend = items(backends).iter().find(is_the_targets);
        backend.map_or(0, |backend| count(&backend["weight"]))
    };
    let mut weights = (of_gateway.chain(of_istio).chain(of_traefik)).map(weight_in);
    Share {
        weight: Weight::try_from(weights.next_back().unwrap_or(0)).unwrap_or(Weight::ALL),
        matches: weights.any(|weight| weight > 0),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_router_has_it_in_a_place_of_its_own() {
        let named = |weight: u32| json!([{"name": "web-primary", "weight": 100 - weight}, {"name": "web-canary", "weight": weight}]);
        let hosted =
            |weight: u32| json!([{"destination": {"host": "web-canary"}, "weight": weight}]);
        for (spec, weight, matches) in [
            (json!({"rules": [{"backendRefs": named(30)}]}), 30, false),
            (
                json!({"http": [{"route": hosted(100)}, {"route": hosted(0)}]}),
                0,
                true,
            ),
            (json!({"weighted": {"services": named(100)}}), 100, false),
            (
                json!({"rules": [{"backendRefs": [{"name": "web"}]}]}),
                0,
                false,
            ),
        ] {
            let found = share(&json!({ "spec": spec }), "web-canary");
            assert_eq!(
                (found.weight.percent(), found.matches),
                (weight, matches),
                "{spec}"
            );
        }
    }
}
