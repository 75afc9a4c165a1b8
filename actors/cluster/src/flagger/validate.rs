//! What a router cannot do of a Canary's spec. It is refused by name, never ignored.

use serde_json::Value;

use super::canary::{Canary, Provider, Strategy, whole};
use crate::Settings;
use crate::json::{self, entries, items, text};

use Provider::{GatewayApi, Istio, Nginx, Traefik};

/// The fields that only some routers have, and those routers.
const ONLY_FOR: [(&str, &[Provider]); 20] = [
    ("routeRef", &[]),
    ("upstreamRef", &[]),
    ("service.meshName", &[]),
    ("service.backends", &[]),
    ("service.gateways", &[Istio]),
    ("service.delegation", &[Istio]),
    ("service.trafficPolicy", &[Istio]),
    ("service.retries", &[Istio]),
    ("service.gatewayRefs", &[GatewayApi]),
    ("service.backendTimeout", &[GatewayApi]),
    ("service.mirror", &[GatewayApi]),
    ("service.hosts", &[Istio, GatewayApi]),
    ("service.timeout", &[Istio, GatewayApi]),
    ("service.match", &[Istio, GatewayApi]),
    ("service.rewrite", &[Istio, GatewayApi]),
    ("service.headers", &[Istio, GatewayApi]),
    ("service.corsPolicy", &[Istio, GatewayApi]),
    ("analysis.sessionAffinity", &[Istio, GatewayApi]),
    ("analysis.mirror", &[Istio, GatewayApi, Traefik]),
    (
        "analysis.match",
        &[Istio, GatewayApi, Nginx, Provider::Kubernetes],
    ),
];
const WHOLE_NUMBERS: [&str; 11] = [
    "progressDeadlineSeconds",
    "service.port",
    "analysis.iterations",
    "analysis.threshold",
    "analysis.maxWeight",
    "analysis.stepWeight",
    "analysis.stepWeightPromotion",
    "analysis.mirrorWeight",
    "analysis.primaryReadyThreshold",
    "analysis.canaryReadyThreshold",
    "analysis.sessionAffinity.maxAge",
];
/// A Service's name, with `-primary`.
const LONGEST_APEX: usize = 55;
const MOST_MATCHES: usize = 256;

struct Review<'a> {
    canary: &'a Canary,
    router: &'a str,
    complaints: Vec<String>,
}

/// Its router, or everything that is wrong with it.
pub(super) fn validate(canary: &Canary, settings: &Settings) -> Result<Provider, String> {
    let provider = canary.provider(settings)?;
    let mut review = Review {
        canary,
        router: canary.provider_name(settings),
        complaints: Vec::new(),
    };
    review.basics();
    review.sizes();
    for (field, routers) in ONLY_FOR {
        review.unsupported(field, review.has(field) && !routers.contains(&provider));
    }
    review.strategy(provider, canary.strategy(settings));
    match provider {
        GatewayApi => review.gateway_api(),
        Istio => review.istio(),
        Nginx => review.refuse("ingressRef", !review.has("ingressRef"), "is required"),
        Traefik | Provider::Kubernetes => {}
    }
    match review.complaints.join("; ") {
        none if none.is_empty() => Ok(provider),
        complaints => Err(complaints),
    }
}

/// What has no effect, as under Flagger.
pub fn warnings(canary: &Canary, settings: &Settings) -> Vec<String> {
    let analysis = canary.analysis();
    let mut warnings = Vec::new();
    if canary.provider(settings) == Ok(Provider::Kubernetes) {
        let unused = ["stepWeight", "stepWeights", "match"].into_iter();
        warnings.extend(unused.filter(|field| is_set(&analysis[field])).map(|field| {
            format!("spec.analysis.{field}: the router kubernetes shifts no traffic, so this is a blue-green release")
        }));
    }
    let mut hooks = items(&analysis["webhooks"]).iter();
    if canary.strategy(settings) != Strategy::Weighted
        && hooks.any(|hook| hook["type"] == "confirm-traffic-increase")
    {
        warnings.push(
            "spec.analysis.webhooks: without weights, confirm-traffic-increase is never called"
                .into(),
        );
    }
    warnings
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(elements) => !elements.is_empty(),
        _ => !value.is_null() && *value != false && *value != "",
    }
}

impl<'a> Review<'a> {
    fn at(&self, field: &str) -> &'a Value {
        json::at(self.canary.spec(), &field.split('.').collect::<Vec<_>>())
    }

    fn has(&self, field: &str) -> bool {
        is_set(self.at(field))
    }

    fn refuse(&mut self, field: &str, is_wrong: bool, why: &str) {
        self.complaints
            .extend(is_wrong.then(|| format!("spec.{field}: {why}")));
    }

    fn unsupported(&mut self, field: &str, is_there: bool) {
        self.refuse(
            field,
            is_there,
            &format!("the router {} cannot do that", self.router),
        );
    }

    fn basics(&mut self) {
        let target = self.at("targetRef");
        let is_workload = text(&target["apiVersion"]).is_some_and(|v| v.starts_with("apps/"))
            && (target["kind"] == "Deployment" || target["kind"] == "DaemonSet");
        self.refuse(
            "targetRef",
            !is_workload,
            "must be a Deployment or a DaemonSet of apps/v1",
        );
        let is_unscalable = target["kind"] == "DaemonSet" && self.canary.is_autoscaled();
        self.refuse(
            "autoscalerRef",
            is_unscalable,
            "a DaemonSet cannot be autoscaled",
        );
        let is_port = (1..=u32::from(u16::MAX)).contains(&self.canary.port());
        self.refuse("service.port", !is_port, "must be from 1 to 65535");
        let is_long = self.canary.apex().len() > LONGEST_APEX;
        self.refuse(
            "service.name",
            is_long,
            "must have 55 characters at most, to leave room for -primary",
        );
        for field in WHOLE_NUMBERS {
            let is_odd = !self.at(field).is_null() && whole(self.at(field)).is_none();
            self.refuse(field, is_odd, "must be a whole number");
        }
    }

    fn sizes(&mut self) {
        for field in ["analysis.match", "service.match"] {
            let are_many = items(self.at(field)).len() > MOST_MATCHES;
            self.refuse(
                field,
                are_many,
                &format!("takes {MOST_MATCHES} entries at most"),
            );
        }
    }

    fn strategy(&mut self, provider: Provider, strategy: Strategy) {
        let affinity = self.at("analysis.sessionAffinity");
        let is_weighted = strategy == Strategy::Weighted;
        self.refuse(
            "analysis.sessionAffinity",
            is_set(affinity) && !is_weighted,
            "needs stepWeight or stepWeights",
        );
        let is_same = is_set(affinity) && affinity["cookieName"] == affinity["primaryCookieName"];
        self.refuse(
            "analysis.sessionAffinity.primaryCookieName",
            is_same,
            "must differ from cookieName",
        );
        for (field, value) in entries(affinity) {
            let ends_a_cookie = |c: char| !c.is_ascii_graphic() || ";=,".contains(c);
            let is_odd = text(value).is_some_and(|text| text.contains(ends_a_cookie));
            self.refuse(
                &format!("analysis.sessionAffinity.{field}"),
                is_odd,
                "cannot be part of a cookie",
            );
        }
        let mirrors_too = strategy == Strategy::AbTesting && self.has("analysis.mirror");
        self.refuse(
            "analysis.mirror",
            mirrors_too,
            "cannot be combined with match and iterations",
        );
        let is_narrowed = provider == Nginx && is_weighted && self.has("analysis.match");
        self.refuse(
            "analysis.match",
            is_narrowed,
            "the router nginx has it only with iterations",
        );
        for (index, selects) in self.canary.matches().iter().enumerate() {
            let field = format!("analysis.match[{index}]");
            let is_empty = !entries(selects).any(|(_, part)| is_set(part));
            self.refuse(&field, is_empty, "would select every request");
            let by_source =
                is_set(&selects["sourceLabels"]) && matches!(provider, GatewayApi | Nginx);
            self.unsupported(&format!("{field}.sourceLabels"), by_source);
        }
    }

    fn gateway_api(&mut self) {
        self.refuse(
            "service.gatewayRefs",
            !self.has("service.gatewayRefs"),
            "is required",
        );
        for (index, selects) in items(self.at("service.match")).iter().enumerate() {
            for (part, value) in entries(selects).filter(|(_, value)| is_set(value)) {
                let is_known = match part.as_str() {
                    "method" => is_set(&value["exact"]),
                    part => ["name", "uri", "headers", "queryParams"].contains(&part),
                };
                self.unsupported(&format!("service.match[{index}].{part}"), !is_known);
            }
        }
        let mut origins = items(self.at("service.corsPolicy.allowOrigins")).iter();
        let is_inexact = origins.any(|origin| origin["exact"].is_null());
        self.refuse(
            "service.corsPolicy.allowOrigins",
            is_inexact,
            "an HTTPRoute has only exact ones",
        );
    }

    fn istio(&mut self) {
        for field in ["service.hosts", "service.gateways"] {
            let conflicts = self.has("service.delegation") && self.has(field);
            self.refuse(field, conflicts, "must be empty with delegation");
        }
        let is_tcp =
            text(self.at("service.appProtocol")).is_some_and(|p| p.eq_ignore_ascii_case("tcp"));
        for field in [
            "analysis.match",
            "analysis.mirror",
            "analysis.sessionAffinity",
        ] {
            self.refuse(
                field,
                is_tcp && self.has(field),
                "needs HTTP, and appProtocol is tcp",
            );
        }
    }
}
