//! What Tranche would do otherwise for one rollout, by what its spec uses. The differences that
//! hold for all are in the manual.

use serde_json::Value;
use tranche_cluster::flagger::{Canary, Strategy};
use tranche_cluster::json::{items, text};
use tranche_cluster::{Kind, View, checks, names};
use tranche_domain::{Amount, Plan, Reached, Route, Style, Traffic, Weight};
use tranche_outbound::Guard;
use tranche_rollout::Survey;

use super::flags::short_host;

const FLAGGERS_SHORTEST_INTERVAL: u32 = 10;

pub(super) fn of(view: &View, survey: &Survey) -> Vec<String> {
    let found = match &survey.plan {
        Ok(plan) if survey.is_a_canary() => of_canary(view, survey, plan),
        Ok(plan) => of_rollout(survey, plan),
        Err(_) => Vec::new(),
    };
    let found = found.into_iter().filter(|(applies, _)| *applies);
    found.map(|(_, what)| what.to_owned()).collect()
}

/// The addresses that work for Flagger and would not for Tranche.
pub(super) fn refusals(view: &View, survey: &Survey) -> Vec<String> {
    let Some(plan) = survey.plan.as_ref().ok().filter(|_| survey.is_a_canary()) else {
        return Vec::new();
    };
    let spec = &survey.object["spec"];
    let hooks = items(&spec["analysis"]["webhooks"]).iter();
    let mut addresses = Vec::from_iter(hooks.map(|it| (named("the hook", it), it["url"].clone())));
    addresses.push(("spec.metricsServer".into(), spec["metricsServer"].clone()));
    let metrics = checks::definitions(view, &survey.owner, plan).metrics;
    for reference in metrics.iter().filter_map(|it| it.template_ref.as_ref()) {
        let namespace = reference.namespace.as_ref().filter(|it| !it.is_empty());
        let namespace = namespace.unwrap_or(&survey.owner.namespace);
        if let Some(found) = view.get(Kind::MetricTemplate, namespace, &reference.name) {
            let address = found["spec"]["provider"]["address"].clone();
            addresses.push((named("MetricTemplate", &found["metadata"]), address));
        }
    }
    let fault = |(what, url): (String, Value)| {
        let url = text(&url)?;
        let by_guard = || {
            Guard::default()
                .foresee(url)
                .err()
                .map(|why| format!("{what}: {why}"))
        };
        let by_name = short_host(url).map(|host| {
            format!("{what}: only Flagger's own namespace resolves {host}; write {host}.NAMESPACE")
        });
        by_name.or_else(by_guard)
    };
    addresses.into_iter().filter_map(fault).collect()
}

fn named(what: &str, object: &Value) -> String {
    format!("{what} {}", object["name"].as_str().unwrap_or_default())
}

fn of_rollout(survey: &Survey, plan: &Plan) -> Vec<(bool, &'static str)> {
    let routes = || plan.routing.iter().flat_map(|routing| &routing.routes);
    let by_gateway = routes().any(|it| matches!(it, Route::HttpRoute { .. }));
    let by_istio = routes().any(|it| matches!(it, Route::VirtualService { .. }));
    let by_ingress = routes().any(|it| matches!(it, Route::Ingress { .. }));
    let any = |is_it: &dyn Fn(&Traffic) -> bool| {
        plan.routing.is_some()
            && plan
                .steps
                .iter()
                .filter_map(|it| it.traffic.as_ref())
                .any(is_it)
    };
    let has_matches = any(&|it| !it.matches.is_empty());
    let mut steps = (1..).zip(&plan.steps);
    let keeps_weight = steps.any(|(at, it)| it.traffic.is_none() && plan.traffic_at(at).is_some());
    let selects_by_cookie = any(&|it| {
        let mut headers = it.matches.iter().flat_map(|one| &one.headers);
        headers.any(|header| header.name == names::COOKIE_MATCH)
    });
    let changes_headers = any(&|it| {
        !it.header_changes.is_empty()
            && (by_gateway || by_ingress || (by_istio && it.matches.is_empty()))
    });
    let size = survey
        .sighting
        .as_ref()
        .map_or(0, |seen| seen.workload.replicas);
    let routes_all_pods = plan.style == Style::Partition
        && plan.routing.is_some()
        && (plan.steps.iter())
            .any(|it| it.traffic.is_some() && size > 0 && it.replicas.of(size) == size);
    let is_annotated = survey.object.annotation(names::SHARED_ROUTING).is_some();
    vec![
        (
            keeps_weight,
            "a step without traffic keeps the weight before it, where Kruise restores the route",
        ),
        (
            (by_gateway || by_istio)
                && any(&|it| !it.matches.is_empty() && it.weight > Weight::NONE),
            "a step with matches gives its weight to the other requests, where Kruise drops it",
        ),
        (
            (by_istio && has_matches)
                || (by_gateway && any(&|it| it.matches.iter().any(|one| one.path.is_some()))),
            "a match narrows the Service's own rules, where Kruise adds a bare one",
        ),
        (
            selects_by_cookie && (by_gateway || by_istio),
            "canary-by-cookie names a cookie, where Kruise takes it for a header",
        ),
        (
            changes_headers,
            "requestHeaderModifier works, where Kruise ignores some or all of it",
        ),
        (
            routes_all_pods,
            "a step that replaces every pod sets its traffic, where Kruise skips that",
        ),
        (
            plan.shared_routes.is_some() && is_annotated,
            "its TrafficRouting is joined with the first ready batch, and not at the start",
        ),
        (
            plan.shared_routes.is_some() && !is_annotated,
            "trafficRoutingRef works, where Kruise ignores it",
        ),
        (
            plan.style == Style::BlueGreen && plan.tolerance != Amount::Count(0),
            "failureThreshold is honoured, where Kruise ignores it in blue-green",
        ),
    ]
}

fn of_canary(view: &View, survey: &Survey, plan: &Plan) -> Vec<(bool, &'static str)> {
    let canary = Canary(survey.object.clone());
    let (analysis, seen) = (canary.analysis(), survey.sighting.as_ref());
    let interval = analysis["interval"].as_str().map(str::to_owned);
    let is_fast =
        checks::seconds(interval.as_ref()).is_ok_and(|it| it < FLAGGERS_SHORTEST_INTERVAL);
    let has_configs = seen
        .and_then(|it| it.configs.as_ref())
        .is_some_and(|all| !all.is_empty());
    let legacy = survey.legacy.as_ref().filter(|it| it.is_set_up);
    let is_pending =
        legacy.is_some_and(|it| it.release.is_none()) && seen.is_some_and(|it| it.workload.held);
    let reached = legacy.and_then(|it| Some(it.release.as_ref()?.reached));
    let is_weighted = canary.strategy(view.settings()) == Strategy::Weighted;
    let is_istio = canary.provider_name(view.settings()) == "istio";
    vec![
        (
            is_pending,
            "its target differs from its primary, so a release starts at once",
        ),
        (
            reached == Some(Reached::FailedPromotion),
            "the next release first needs a ready pod in the primary; roll that back if it has none",
        ),
        (
            is_fast && !plan.skips_analysis,
            "its interval is kept, where Flagger raises it to 10 s",
        ),
        (
            has_configs,
            "from the next promotion, copies of its configs are named for their content",
        ),
        (
            canary.is_autoscaled(),
            "an edit to its autoscaler reaches the primary's at once, not at promotion",
        ),
        (
            items(&analysis["alerts"])
                .iter()
                .any(|alert| alert["severity"].is_null()),
            "an alert without a severity gets everything, where Flagger sends it nothing",
        ),
        (
            is_weighted && analysis["mirror"] == true && !is_istio,
            "its weights follow the mirrored step, where Flagger never leaves that",
        ),
    ]
}
