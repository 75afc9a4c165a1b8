//! What is wrong with a query or a provider, whichever rollout uses it. The analysis actor judges
//! them only for a rollout, so it is given a Canary that offers every input.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::{Value, json};
use tranche_analysis::parsers;
use tranche_cluster::flagger::{self, Canary};
use tranche_cluster::json::items;
use tranche_cluster::role::Scene;
use tranche_cluster::{Cache, Kind, Object, Owner};

const NAME: &str = "probe";

pub(super) fn usable_provider() -> Value {
    json!({"type": "prometheus", "address": ""})
}

pub(super) fn of_template(template: &Object) -> Vec<String> {
    let spec = &template["spec"];
    let provider = verdict(&spec["provider"], "").map(|why| {
        let why = why.trim_start_matches("its MetricTemplate ");
        format!("spec.provider: {why}")
    });
    let query = query("spec.query", &spec["query"]);
    provider.into_iter().chain(query).collect()
}

pub(super) fn of_policy(policy: &Object) -> Vec<String> {
    let metrics = items(&policy["spec"]["analysis"]["metrics"]).iter();
    let faults = metrics.enumerate().flat_map(|(index, metric)| {
        let field = format!("spec.analysis.metrics[{index}]");
        [
            query(&format!("{field}.query"), &metric["query"]),
            query(&format!("{field}.web.url"), &metric["web"]["url"]),
        ]
    });
    faults.flatten().collect()
}

fn query(field: &str, text: &Value) -> Option<String> {
    let why = verdict(&usable_provider(), text.as_str()?)?;
    Some(format!("{field}: {why}"))
}

fn verdict(provider: &Value, query: &str) -> Option<String> {
    let object = |spec: Value| {
        let metadata = json!({"namespace": NAME, "name": NAME, "uid": NAME});
        Object::from(json!({"metadata": metadata, "spec": spec}))
    };
    let metric = json!({
        "name": NAME,
        "templateRef": {"name": NAME},
        "templateVariables": variables(query),
    });
    let canary = object(json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME},
        "service": {"port": 80},
        "analysis": {"interval": "1m", "threshold": 1, "stepWeights": [50], "metrics": [metric]},
    }));
    let (cache, owner) = (Cache::default(), Owner::of(Kind::Canary, &canary));
    let template = object(json!({"provider": provider, "query": query}));
    cache.insert(Kind::MetricTemplate, template);
    cache.insert(Kind::Canary, canary.clone());
    let mut reader = cache.reader();
    let view = reader.view();
    let plan = flagger::plan(&Canary(canary), &view, flagger::default_policy()).ok()?;
    let problem = tranche_analysis::verify(&Scene::new(&owner, &plan, None, &view)).err()?;
    let prefix = format!("the metric {NAME}: ");
    Some(problem.message.trim_start_matches(&prefix).to_owned())
}

/// All that the query asks for, up to its first mistake.
fn variables(query: &str) -> BTreeMap<String, &'static str> {
    let asked = RefCell::new(BTreeMap::new());
    let _ = parsers::template(query, &|name| {
        let variable = name.strip_prefix("variables.");
        (asked.borrow_mut()).extend(variable.map(|key| (key.to_owned(), "")));
        Ok(String::new())
    });
    asked.into_inner()
}
