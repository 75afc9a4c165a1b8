//! What the daemon would say of a valid object, given the others in the files. What the files lack
//! may well be in the cluster, so that is no finding.

use tranche_cluster::flagger::Canary;
use tranche_cluster::json::items;
use tranche_cluster::kruise::shared;
use tranche_cluster::role::Scene;
use tranche_cluster::workloads::{self, Subject};
use tranche_cluster::{Cache, Kind, Owner, View, apis, checks};
use tranche_domain::{Plan, Policy, Problem, State, Style};
use tranche_routing::{Obstacle, Site};

use super::faults::Faults;
use super::manifest::Manifest;
use super::{Runnable, neighbours, size, workload_field};
use crate::Severity;

pub(super) fn check(manifest: &Manifest, cache: &Cache, faults: &mut Faults) -> Option<Runnable> {
    let (owner, mut reader) = (Owner::of(manifest.kind, &manifest.stored), cache.reader());
    let view = reader.view();
    let mut review = Review {
        manifest,
        owner: &owner,
        cache,
        view: &view,
        faults,
    };
    match manifest.kind {
        Kind::Rollout | Kind::Canary => review.rollout(),
        Kind::TrafficRouting => {
            review.shared_routes();
            None
        }
        _ => None,
    }
}

struct Review<'a> {
    manifest: &'a Manifest,
    owner: &'a Owner,
    cache: &'a Cache,
    view: &'a View<'a>,
    faults: &'a mut Faults,
}

impl Review<'_> {
    fn rollout(&mut self) -> Option<Runnable> {
        let (kind, object) = (self.manifest.kind, &self.manifest.stored);
        let (plan, problem) = apis::plan(
            kind,
            object,
            self.view,
            &Policy::default(),
            &State::default(),
        );
        if let Some(problem) = problem {
            self.faults.error("metadata.labels", problem.message);
        }
        let plan = plan
            .map_err(|why| self.faults.complain(Severity::Error, &why, "spec"))
            .ok()?;
        let scene = Scene::new(self.owner, &plan, None, self.view);
        self.workload(&scene);
        self.routes(&scene);
        self.checks(&scene);
        let shared =
            (plan.shared_routes.as_ref()).and_then(|name| scene.get(Kind::TrafficRouting, name));
        Some(Runnable {
            name: self.manifest.name.clone(),
            file: self.manifest.file.clone(),
            line: self.manifest.line(),
            mode: apis::mode(kind, object),
            replicas: size::of(&scene),
            is_autoscaled: kind == Kind::Canary && Canary(object.clone()).is_autoscaled(),
            is_narrowed: kind == Kind::Canary
                && Canary(object.clone()).splits_matches(self.view.settings()),
            shared_traffic: shared.and_then(|found| Some(shared::request(&found).ok()?.1)),
            plan,
        })
    }

    fn workload(&mut self, scene: &Scene) {
        let (field, workload) = (workload_field(self.owner.kind), &scene.plan.workload);
        if let Some(found) = Subject::find(scene).filter(|found| !size::is_readable(&found.object))
        {
            self.faults.warn(
                field,
                format!("spec.replicas of {found} is not a whole number"),
            );
        }
        // Asked apart, because the driver asks only once it has found the workload.
        let manager = workloads::shape_of(workload).and_then(|shape| {
            workloads::manager_of(
                self.view,
                shape.kind(),
                &self.owner.namespace,
                &workload.name,
            )
        });
        if let Some((kind, rival)) = manager.filter(|(_, first)| first.uid() != self.owner.uid) {
            let why = format!(
                "{} {} already belongs to {kind} {}",
                workload.kind,
                workload.name,
                rival.name()
            );
            self.faults.error(field, why);
        } else if Subject::find(scene).is_some()
            && let Err(problem) = self.answered(|| tranche_workload::verify(scene))
        {
            self.problem(field, &problem);
        }
    }

    fn routes(&mut self, scene: &Scene) {
        let plan = scene.plan;
        if let Some(routing) = plan
            .routing
            .as_ref()
            .filter(|_| plan.style != Style::Primary)
        {
            self.stand_in(Kind::Service, &routing.stable_service);
        }
        let verdict = self.answered(|| tranche_routing::initialize(scene));
        self.routed(verdict, |message| routing_field(plan, message));
    }

    fn shared_routes(&mut self) {
        let Ok((routing, traffic)) = shared::request(&self.manifest.stored) else {
            return;
        };
        self.stand_in(Kind::Service, &routing.stable_service);
        let site = Site::shared(self.owner, self.view, &routing);
        let verdict = self.answered(|| site.verify([("its strategy".to_owned(), &traffic)]));
        self.routed(verdict, |_| "spec.objectRef[0]".to_owned());
    }

    fn routed(&mut self, verdict: Result<Vec<String>, Obstacle>, field: impl Fn(&str) -> String) {
        match verdict {
            Ok(cautions) => cautions
                .iter()
                .for_each(|caution| self.faults.warn(&field(caution), caution)),
            Err(Obstacle::Problem(problem)) => self.problem(&field(&problem.message), &problem),
            Err(Obstacle::Loading) => {}
        }
    }

    fn checks(&mut self, scene: &Scene) {
        let metrics = checks::definitions(self.view, self.owner, scene.plan).metrics;
        for template in metrics
            .iter()
            .filter_map(|metric| metric.template_ref.as_ref())
        {
            let namespace = template.namespace_for(self.owner);
            neighbours::stand_in(self.cache, Kind::MetricTemplate, namespace, &template.name);
        }
        if let Err(problem) = tranche_analysis::verify(scene) {
            let own = items(&self.manifest.stored["spec"]["analysis"]["metrics"]);
            let is_meant =
                |name: &str| problem.message.starts_with(&format!("the metric {name}: "));
            let index = own
                .iter()
                .position(|metric| metric["name"].as_str().is_some_and(is_meant));
            match (index, &scene.plan.policy.name) {
                (Some(index), _) => {
                    self.problem(&format!("spec.analysis.metrics[{index}]"), &problem)
                }
                (None, Some(policy)) => self.faults.error(
                    "spec",
                    format!("ReleasePolicy {policy}: {}", problem.message),
                ),
                (None, None) => self.problem("spec.analysis.metrics", &problem),
            }
        }
        if let Some(caution) = tranche_notify::caution(scene).filter(|why| !self.is_absence(why)) {
            self.faults.warn("spec", caution);
        }
    }

    fn problem(&mut self, field: &str, problem: &Problem) {
        if !self.is_absence(&problem.message) {
            self.faults.error(field, &problem.message);
        }
    }

    fn is_absence(&self, message: &str) -> bool {
        let lacks_scripts = self.view.members(Kind::ConfigMap).is_empty();
        Problem::tells_of_absence(message) || (lacks_scripts && message.contains(" has no script "))
    }

    fn stand_in(&self, kind: Kind, name: &str) {
        neighbours::stand_in(self.cache, kind, &self.owner.namespace, name);
    }

    /// A rule's verdict, once it has no more kinds to ask for.
    fn answered<T>(&self, rule: impl Fn() -> T) -> T {
        loop {
            let verdict = rule();
            if !neighbours::answer(self.cache, self.view) {
                return verdict;
            }
        }
    }
}

/// What is said of one step's traffic starts with that step.
fn routing_field(plan: &Plan, message: &str) -> String {
    let block = match plan.style {
        Style::Primary => return "spec.service".to_owned(),
        Style::BlueGreen => "spec.strategy.blueGreen",
        Style::Canary | Style::Partition => "spec.strategy.canary",
    };
    let step = message
        .strip_prefix("step ")
        .and_then(|rest| rest.split_once(':'));
    match step.and_then(|(number, _)| number.parse::<usize>().ok()?.checked_sub(1)) {
        Some(index) => format!("{block}.steps[{index}]"),
        None => format!("{block}.trafficRoutings[0]"),
    }
}
