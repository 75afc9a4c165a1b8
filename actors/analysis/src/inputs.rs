//! What a query's template can ask for.

use std::collections::BTreeMap;

use tranche_cluster::flagger::primary_of;
use tranche_cluster::kruise::batch_release;
use tranche_cluster::role::Scene;
use tranche_cluster::workloads::Subject;
use tranche_domain::{Route, Routing, Style};

pub(crate) struct Inputs<'a> {
    pub(crate) scene: &'a Scene<'a>,
    pub(crate) window_seconds: u64,
    pub(crate) variables: Option<&'a BTreeMap<String, String>>,
    pub(crate) new_pods: &'a [String],
}

impl Inputs<'_> {
    pub(crate) fn get(&self, name: &str) -> Result<String, String> {
        let (scene, routing) = (self.scene, self.scene.plan.routing.as_ref());
        let target = &scene.plan.workload.name;
        if let Some(key) = name.strip_prefix("variables.") {
            let value = self.variables.and_then(|all| all.get(key)).cloned();
            return value.ok_or_else(|| format!("templateVariables has no {key}"));
        }
        Ok(match name {
            "name" => scene.owner.name.clone(),
            "namespace" => scene.owner.namespace.clone(),
            "target" => target.clone(),
            "stableService" if self.has_primary() => primary_of(&self.get("service")?),
            "service" | "stableService" => routing
                .map_or(target, |found| &found.stable_service)
                .clone(),
            "canaryService" => self.split()?.canary_service.clone(),
            "ingress" => self.ingress().unwrap_or(target).to_owned(),
            "route" if self.has_primary() => target.clone(),
            "route" => routing
                .and_then(|found| found.routes.last())
                .map_or(target.as_str(), |r| r.kind_and_name().1)
                .to_owned(),
            "interval" => format!("{}s", self.window_seconds),
            "revision" => scene
                .release
                .and_then(|release| release.pod_hash.clone())
                .unwrap_or_default(),
            // An empty pattern would select every series that lacks the label.
            "newPods" if self.new_pods.is_empty() => "-".into(),
            // PromQL takes no backslash before a dot in double quotes.
            "newPods" => format!("({})", self.new_pods.join("|").replace('.', "[.]")),
            _ => return Err(format!("a template has no input {name}")),
        })
    }

    pub(crate) fn has_primary(&self) -> bool {
        self.scene.plan.style == Style::Primary
    }

    pub(crate) fn ingress(&self) -> Option<&str> {
        let mut routes = self
            .scene
            .plan
            .routing
            .iter()
            .flat_map(|routing| &routing.routes);
        routes.find_map(|route| match route {
            Route::Ingress { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }

    /// The routing, if the new pods have a Service of their own at every step.
    pub(crate) fn split(&self) -> Result<&Routing, String> {
        let plan = self.scene.plan;
        let routing = plan
            .routing
            .as_ref()
            .filter(|routing| routing.has_canary_service());
        let routing =
            routing.ok_or("it tells new pods by their Service, and the rollout makes none")?;
        match (1..=plan.steps.len()).find(|step| plan.traffic_at(*step).is_none()) {
            Some(step) => Err(format!(
                "it tells new pods by their Service, and step {step} has no traffic"
            )),
            None => Ok(routing),
        }
    }
}

/// Their names, whether they run in the workload or in a copy of it.
pub(crate) fn new_pods(scene: &Scene) -> Vec<String> {
    let Some(hash) = scene.release.and_then(|release| release.pod_hash.as_ref()) else {
        return Vec::new();
    };
    let copies = batch_release::copies(scene.view, scene.owner).into_iter();
    let subjects = copies
        .map(|copy| Subject::deployment(scene.view, copy))
        .chain(Subject::find(scene));
    let pods = subjects.flat_map(|subject| subject.pods_by(hash).0);
    pods.map(|pod| pod.name().to_owned()).collect()
}
