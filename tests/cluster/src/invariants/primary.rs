//! S2-S4 for a Canary, whose target runs the new revision and whose primary the stable one.

use jiff::SignedDuration;
use serde_json::Value;

use super::replay::{Moment, Replay};
use super::world::{World, is_live, replicas, template};
use super::{Invariant, Violation, route};
use crate::history::{Author, Change, Kind};
use crate::json::{image_tag, items, text};

const DRAIN: SignedDuration = SignedDuration::from_secs(3);

struct Canary<'h> {
    spec: &'h Value,
    kind: Kind,
    target: &'h str,
    apex: &'h str,
}

pub(super) fn check(replay: &Replay) -> Vec<Violation> {
    let mut violations = Vec::new();
    for moment in replay.moments() {
        let canaries = moment.before.all(Kind::Canary).filter_map(Canary::of);
        // One that is refused leaves its workload to others.
        for canary in canaries.filter(|one| is_live(moment.before.get(one.kind, &one.primary()))) {
            let ours = [
                (Invariant::S2, canary.gains_too_early(&moment)),
                (Invariant::S3, canary.goes_undrained(&moment)),
                (Invariant::S4, canary.promotes_ungated(&moment)),
            ];
            let all = (ours.into_iter().filter(|_| moment.is_ours()))
                .chain([(Invariant::S4, canary.serves_two_revisions(&moment))]);
            violations.extend(
                all.filter_map(|(invariant, why)| Some(invariant.broken_by(moment.change, why?))),
            );
        }
    }
    violations
}

impl<'h> Canary<'h> {
    fn of(object: &'h Value) -> Option<Self> {
        let spec = &object["spec"];
        let target = spec["targetRef"]["name"].as_str()?;
        Some(Self {
            kind: Kind::of(&spec["targetRef"])?,
            apex: spec["service"]["name"].as_str().unwrap_or(target),
            spec,
            target,
        })
    }

    fn primary(&self) -> String {
        format!("{}-primary", self.target)
    }

    fn service(&self) -> String {
        format!("{}-canary", self.apex)
    }

    fn last_weight(&self) -> Option<f64> {
        let analysis = &self.spec["analysis"];
        let last = items(&analysis["stepWeights"]).last();
        last.or(analysis.get("maxWeight"))?.as_f64()
    }

    /// From 0 to 1, by any route.
    fn share(&self, world: &World) -> f64 {
        let service = self.service();
        world
            .routes()
            .map(|found| route::share(found, &service))
            .fold(0.0, f64::max)
    }

    fn is_behind_the_apex(&self, world: &World, workload: &str) -> bool {
        let pods = world.pods_of(world.get(self.kind, workload));
        world
            .ready_pods_behind(self.apex)
            .iter()
            .any(|pod| pods.contains(pod))
    }

    fn gains_too_early(&self, moment: &Moment<'h>) -> Option<String> {
        (self.share(moment.after) > self.share(moment.before)).then_some(())?;
        let percent = self.spec["analysis"]["canaryReadyThreshold"]
            .as_u64()
            .unwrap_or(100);
        let target = |world: &World<'h>| world.get(self.kind, self.target);
        // A share that is given back needs no more pods than it had.
        let earlier_size = (moment.past().map(|(_, world)| world))
            .take_while(|world| template(target(world)) == template(target(moment.after)))
            .filter(|world| self.share(world) >= self.share(moment.after))
            .map(|world| replicas(target(world)))
            .min();
        let is_ready = |view: &World<'h>| {
            let size = replicas(target(view)).min(earlier_size.unwrap_or(u64::MAX));
            let needed = (size * percent / 100).max(1);
            view.ready_pods_behind(&self.service()).len() as u64 >= needed
        };
        (!moment.possible_views().iter().any(is_ready))
            .then(|| "the target's share rose before its pods were ready".into())
    }

    fn goes_undrained(&self, moment: &Moment) -> Option<String> {
        let name = Some(moment.change.name()).filter(|_| moment.change.kind == self.kind)?;
        let is_parked = |workload: &Value| {
            workload["spec"]["replicas"] == 0
                || template(workload)["spec"]["nodeSelector"]["flagger.app/scale-to-zero"] == "true"
        };
        // A user who puts the Service's selector back sends requests to pods that are leaving.
        let was_reset = || {
            let mut edits = moment
                .past()
                .filter(|(change, _)| (change.kind, change.name()) == (Kind::Service, self.apex));
            edits.next_back();
            edits.any(|(change, _)| matches!(change.author, Author::User(_)))
        };
        let serves = |world: &World| match name == self.target {
            true => {
                self.share(world) > 0.0 || (self.is_behind_the_apex(world, name) && !was_reset())
            }
            // A Service that has both sides' pods loses these as in any rolling update.
            false => {
                self.is_behind_the_apex(world, name) && !self.is_behind_the_apex(world, self.target)
            }
        };
        let goes = match name == self.target {
            true => is_live(moment.old) && !is_parked(moment.old) && is_parked(moment.new),
            false => name == self.primary() && moment.begins_deletion(),
        };
        (goes && is_live(moment.before.get(self.kind, self.target))).then_some(())?;
        // A world lasts until the change that follows it.
        let mut ended = moment.change.latest;
        for (change, world) in moment.past() {
            if moment.change.latest.duration_since(ended) >= DRAIN {
                break;
            }
            if serves(world) {
                return Some(format!(
                    "{name} lost its pods before its traffic had drained"
                ));
            }
            ended = change.earliest;
        }
        None
    }

    /// A revision has passed if its pods had the last step's share, or the primary has run it.
    fn promotes_ungated(&self, moment: &Moment) -> Option<String> {
        let is_primary =
            |change: &Change| change.kind == self.kind && change.name() == self.primary();
        let tag = image_tag(template(moment.new));
        let has_served = moment
            .past()
            .any(|(_, world)| self.is_behind_the_apex(world, &self.primary()));
        (is_primary(moment.change) && is_live(moment.new) && has_served).then_some(())?;
        let is_overridden = self.spec["skipAnalysis"] == true
            || moment.past().any(|(change, _)| {
                change.object["spec"]["verb"] == "promote"
                    || !change.object["spec"]["rollbackWindow"].is_null()
            });
        let views = moment.possible_views().iter();
        let versions = views.flat_map(|view| view.all(Kind::Canary).filter_map(Canary::of));
        let last = (versions.filter(|version| version.target == self.target))
            .filter_map(|version| version.last_weight())
            .reduce(f64::min)
            .filter(|_| !is_overridden && self.spec["provider"] != "kubernetes");
        let passed = moment.past().any(|(change, world)| {
            let ran = world
                .ready_pods_behind(&self.service())
                .iter()
                .any(|pod| image_tag(pod) == tag);
            (is_primary(change) && image_tag(template(&change.object)) == tag)
                || (ran && 100.0 * self.share(world) + 0.5 >= last.unwrap_or(0.0))
        });
        (!passed).then(|| format!("the primary got {tag}, which has not been through the steps"))
    }

    /// Whoever wrote it, a pod of a later revision never joins those that have traffic.
    fn serves_two_revisions(&self, moment: &Moment) -> Option<String> {
        (moment.change.kind == Kind::Pod && self.share(moment.after) > 0.0).then_some(())?;
        // A DaemonSet replaces an evicted pod from its template, held or not.
        let is_eviction =
            |change: &Change| change.kind == Kind::Pod && matches!(change.author, Author::User(_));
        (!self.kind.is_daemon_set() || !moment.past().any(|(change, _)| is_eviction(change)))
            .then_some(())?;
        let pods = moment.after.ready_pods_behind(&self.service());
        let first = image_tag(pods.first()?);
        let other = pods.iter().find(|pod| image_tag(pod) != first)?;
        Some(format!(
            "{} runs {} beside {first}, with traffic",
            text(&other["metadata"]["name"]),
            image_tag(other)
        ))
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::history::History;
    use crate::samples;

    /// The invariants broken by these changes of ours, which come so many seconds after a release
    /// of v2 has reached the first of two steps.
    fn broken_by(seconds: i64, objects: &[Value]) -> Vec<Invariant> {
        let canary = json!({
            "apiVersion": "flagger.app/v1beta1", "kind": "Canary", "metadata": {"name": "web"},
            "spec": {"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "analysis": {"stepWeights": [20, 50]}},
        });
        let set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "set", "uid": "set", "ownerReferences": [{"uid": "web-primary", "controller": true}]}});
        let given = [
            canary,
            workload("web", "v2", 1),
            workload("web-primary", "v1", 1),
            set,
            service("web", "web-primary"),
            service("web-canary", "web"),
            pod("web-primary", "v1"),
            pod("web", "v2"),
            route(20),
        ];
        let timed = (given.iter().map(|object| (0, Author::Cluster, object))).chain(
            objects
                .iter()
                .map(|object| (seconds, Author::Tranche, object)),
        );
        let changes = (1..)
            .zip(timed)
            .map(|(resource_version, (second, author, object))| {
                let time = Timestamp::from_second(second).unwrap();
                Change {
                    resource_version,
                    kind: Kind::of(object).unwrap(),
                    object: object.clone().into(),
                    deleted: false,
                    author,
                    earliest: time,
                    latest: time,
                }
            });
        let history = History {
            changes: changes.collect(),
        };
        check(&Replay::of(&history))
            .iter()
            .map(|found| found.invariant)
            .collect()
    }

    fn workload(name: &str, tag: &str, replicas: u32) -> Value {
        let mut workload = samples::deployment(name, replicas);
        workload["metadata"]["uid"] = json!(name);
        workload["spec"]["template"]["spec"]["containers"][0]["image"] =
            json!(format!("app:{tag}"));
        workload
    }

    fn service(name: &str, selects: &str) -> Value {
        let mut service = samples::service(name);
        service["spec"]["selector"]["app"] = json!(selects);
        service
    }

    fn pod(app: &str, tag: &str) -> Value {
        let owners =
            json!([{"uid": if app == "web" { "other" } else { "set" }, "controller": true}]);
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": format!("{app}-{tag}"), "labels": {"app": app}, "ownerReferences": owners},
            "spec": {"containers": [{"image": format!("app:{tag}")}]},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        })
    }

    fn route(weight: u32) -> Value {
        let mut route = samples::http_route("web", "web.test");
        route["spec"]["rules"][0]["backendRefs"] = json!([{"name": "web-primary", "weight": 100 - weight}, {"name": "web-canary", "weight": weight}]);
        route
    }

    #[test]
    fn each_shortcut_is_caught_and_the_long_way_is_not() {
        use Invariant::{S2, S3, S4};
        assert_eq!(
            broken_by(10, &[route(50), workload("web-primary", "v2", 1), route(0)]),
            []
        );
        assert_eq!(broken_by(10, &[workload("web", "v2", 3), route(50)]), [S2]);
        assert_eq!(broken_by(10, &[route(0), workload("web", "v2", 0)]), [S3]);
        assert_eq!(broken_by(10, &[workload("web-primary", "v2", 1)]), [S4]);
        assert_eq!(
            broken_by(10, &[route(50), workload("web-primary", "v3", 1)]),
            [S4]
        );
        assert_eq!(broken_by(10, &[pod("web", "v3")]), [S4]);
    }
}
