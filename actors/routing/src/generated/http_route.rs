//! A Canary's HTTPRoute.

use serde_json::{Value, json};
use tranche_cluster::checks;
use tranche_cluster::flagger::{Canary, primary_of, value_match};
use tranche_cluster::json::{self, entries, items};
use tranche_domain::{Routing, Weight};

use super::lanes::{Lane, conditions};

pub(super) fn spec(canary: &Canary, routing: &Routing, lanes: &[Lane]) -> Value {
    let service = canary.service();
    let rules: Vec<_> = lanes
        .iter()
        .map(|lane| rule(canary, routing, lane))
        .collect();
    json!({"parentRefs": service["gatewayRefs"], "hostnames": service["hosts"], "rules": rules})
}

fn rule(canary: &Canary, routing: &Routing, lane: &Lane) -> Value {
    let service = canary.service();
    let names = [
        primary_of(&routing.stable_service),
        routing.canary_service.clone(),
    ];
    let reference =
        |name: &str| json!({"group": "", "kind": "Service", "name": name, "port": canary.port()});
    let backends = [0, 1].map(|side| {
        let mut backend = reference(&names[side]);
        backend["weight"] = json!(lane.weights[side]);
        if let Some(cookie) = &lane.cookies[side] {
            let add = json!({"add": {"Set-Cookie": cookie}});
            backend["filters"] = json!([header_filter("ResponseHeaderModifier", &add)]);
        }
        backend
    });
    let mut mirrors = items(&service["mirror"]).to_vec();
    if lane.mirror > Weight::NONE {
        let percent = Some(lane.mirror).filter(|share| *share < Weight::ALL);
        mirrors.push(json!({"backendRef": reference(&names[1]), "percent": percent}));
    }
    let headers = lane.headers(canary);
    let filters = [
        header_filter("RequestHeaderModifier", &headers["request"]),
        header_filter("ResponseHeaderModifier", &headers["response"]),
        rewrite(&service["rewrite"]),
    ];
    let mirrors = mirrors
        .into_iter()
        .map(|mirror| filter("RequestMirror", "requestMirror", mirror));
    let filters: Vec<_> = filters
        .into_iter()
        .chain(mirrors)
        .chain([cors(&service["corsPolicy"])])
        .flatten()
        .collect();
    let timeouts =
        json!({"request": service["timeout"], "backendRequest": service["backendTimeout"]});
    let matches: Vec<_> = conditions(canary, &lane.selects, "Cookie")
        .iter()
        .map(one_match)
        .collect();
    let rule = json!({"matches": matches, "filters": filters, "backendRefs": backends, "timeouts": timeouts});
    json::without_empties(&rule, &["timeouts"])
}

fn one_match(selects: &Value) -> Value {
    let operators = [
        ("regex", "RegularExpression"),
        ("exact", "Exact"),
        ("prefix", "PathPrefix"),
    ];
    let path = operators
        .into_iter()
        .find_map(|(operator, kind)| Some((kind, selects["uri"][operator].as_str()?)));
    let (kind, path) = path.unwrap_or(("PathPrefix", "/"));
    let values = |part: &str| -> Vec<_> {
        let all = entries(&selects[part]).map(|(name, rule)| value_match(name, rule));
        all.map(|one| crate::matching::written_value(&one))
            .collect()
    };
    json!({
        "path": {"type": kind, "value": path},
        "method": selects["method"]["exact"],
        "headers": values("headers"),
        "queryParams": values("queryParams"),
    })
}

/// None if it would do nothing.
fn filter(kind: &str, field: &str, settings: Value) -> Option<Value> {
    let settings = json::without_empties(&settings, &[]);
    entries(&settings).next()?;
    Some(json!({"type": kind, field: settings}))
}

fn header_filter(kind: &str, changes: &Value) -> Option<Value> {
    let headers = |action: &str| -> Vec<_> {
        entries(&changes[action])
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect()
    };
    let settings =
        json!({"add": headers("add"), "set": headers("set"), "remove": changes["remove"]});
    filter(kind, &kind.replacen('R', "r", 1), settings)
}

fn rewrite(rewrite: &Value) -> Option<Value> {
    let path = rewrite["uri"]
        .as_str()
        .map(|uri| match rewrite["type"].as_str() {
            Some(kind @ "ReplacePrefixMatch") => json!({"type": kind, "replacePrefixMatch": uri}),
            _ => json!({"type": "ReplaceFullPath", "replaceFullPath": uri}),
        });
    filter(
        "URLRewrite",
        "urlRewrite",
        json!({"hostname": rewrite["authority"], "path": path}),
    )
}

fn cors(policy: &Value) -> Option<Value> {
    let exact = items(&policy["allowOrigins"])
        .iter()
        .map(|origin| &origin["exact"]);
    let origins: Vec<_> = items(&policy["allowOrigin"]).iter().chain(exact).collect();
    let max_age = policy["maxAge"]
        .as_str()
        .and_then(|text| checks::span(Some(&text.to_owned()), 0).ok());
    let mut settings =
        json!({"allowOrigins": origins, "maxAge": max_age.map(|span| span.as_secs())});
    for field in [
        "allowMethods",
        "allowHeaders",
        "exposeHeaders",
        "allowCredentials",
    ] {
        json::copy(policy, &mut settings, &[field]);
    }
    filter("CORS", "cors", settings)
}
