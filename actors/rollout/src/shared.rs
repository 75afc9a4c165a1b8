//! Puts a `TrafficRouting`'s routes in force while any Rollout has joined it.
//!
//! Its status changes before the routes do, under the object's version. So a Rollout that joins or
//! leaves meanwhile either is seen, or sees what is about to happen.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tranche_cluster::departure::is_going;
use tranche_cluster::json::{self, items};
use tranche_cluster::kruise::shared::{self, InForce, Stage};
use tranche_cluster::role::Unfinished;
use tranche_cluster::{Kind, Object, View, Write, kruise, names, workloads};
use tranche_domain::{Event, Policy, Problem, ProblemKind, Routing, Traffic};
use tranche_routing::{Obstacle, Site};

use crate::lone::{Moment, Next, Told, from_now};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SharedRoutes {
    problem: Option<Problem>,
    /// The last event that asked for something or confirmed an ending.
    course: Option<Event>,
    ensured: bool,
}

impl Told for SharedRoutes {
    const KIND: Kind = Kind::TrafficRouting;

    fn objects(view: &View) -> Vec<Object> {
        view.members(Self::KIND)
    }

    fn note(&mut self, event: Event) {
        match event {
            Event::Blocked(problem) => self.problem = Some(problem),
            Event::Unblocked {} => self.problem = None,
            Event::SharedRoutesEnsured {} => self.ensured = true,
            Event::DriftRepaired { .. } => {}
            course => (self.course, self.ensured) = (Some(course), false),
        }
    }

    fn is_settled(&self) -> bool {
        self.ensured
    }

    fn next(&self, moment: &Moment) -> Next {
        let owner = moment.owner;
        let Some(object) = moment.view.find(owner) else {
            return Next::Stop;
        };
        let turn = Turn {
            told: self,
            moment,
            members: shared::members(&object),
            object,
        };
        let in_force = shared::in_force(&turn.object);
        if let Some(write) = turn.finalizers(in_force.is_some()) {
            return Next::Write(Box::new(write.routinely()));
        }
        match in_force {
            Some(routes) if routes.stage.is_ending() => turn.end(routes),
            Some(routes) => turn.keep(routes),
            None if is_going(&turn.object) => Next::Wait(None),
            None => turn.begin(),
        }
    }
}

struct Turn<'a> {
    told: &'a SharedRoutes,
    moment: &'a Moment<'a>,
    object: Object,
    members: Vec<String>,
}

/// A spec that can be carried out, and what its user should know all the same.
struct Request {
    routing: Routing,
    traffic: Traffic,
    cautions: Vec<String>,
}

impl Turn<'_> {
    /// Ours stays until the routes are restored. A Rollout that is gone cannot take its own off.
    fn finalizers(&self, is_in_force: bool) -> Option<Write> {
        let (object, may_go) = (&self.object, is_going(&self.object) && !is_in_force);
        let stays = |finalizer: &&Value| match finalizer.as_str().unwrap_or_default() {
            names::SHARED_ROUTING_FINALIZER => !may_go,
            other => other
                .strip_prefix(names::MEMBER_FINALIZER)
                .is_none_or(|member| {
                    !may_go
                        && self
                            .moment
                            .view
                            .get(Kind::Rollout, object.namespace(), member)
                            .is_some()
                }),
        };
        let mut finalizers: Vec<_> = items(&object["metadata"]["finalizers"])
            .iter()
            .filter(stays)
            .cloned()
            .collect();
        if !is_going(object) && !object.has_finalizer(names::SHARED_ROUTING_FINALIZER) {
            finalizers.push(names::SHARED_ROUTING_FINALIZER.into());
        }
        Write::edit(Kind::TrafficRouting, object, "mark", |edited| {
            json::set(
                edited,
                &["metadata", "finalizers"],
                Some(finalizers).filter(|left| !left.is_empty()),
            );
        })
    }

    fn begin(&self) -> Next {
        let request = match self.request() {
            Ok(request) => request,
            Err(obstacle) => return self.blocked(None, obstacle),
        };
        if self.told.problem.is_some() {
            return Next::Record(Event::Unblocked {});
        }
        let waiting_for = match self.members.first() {
            None => Some("a release".to_owned()),
            Some(_) => self
                .rival(&request.routing)
                .or_else(|| self.unready_entry(&request.routing)),
        };
        if let Some(what) = waiting_for {
            return self.show(
                None,
                true,
                &request.told(format!("waiting for {what}")),
                None,
            );
        }
        self.record(self.asked(&request)).unwrap_or_else(|| {
            self.enter(
                &request.routing,
                Stage::Applying,
                "editing the routes",
                None,
            )
        })
    }

    fn keep(&self, routes: InForce) -> Next {
        let request = self.request();
        let has_moved = request
            .as_ref()
            .is_ok_and(|new| !new.routing.has_objects_of(&routes.routing));
        let reason = match () {
            () if is_going(&self.object) => Some("the TrafficRouting was deleted"),
            () if self.members.is_empty() => Some("no rollout uses them"),
            () => has_moved.then_some("the spec names other routes"),
        };
        if let Some(reason) = reason {
            let withdrawn = Event::SharedRoutesWithdrawn {
                reason: reason.into(),
            };
            let stage = Stage::Restoring(in_seconds(Policy::default().route_deadline()));
            return (self.record(withdrawn)).unwrap_or_else(|| {
                self.enter(&routes.routing, stage, "restoring the routes", None)
            });
        }
        match request {
            Err(obstacle) => self.blocked(Some(routes.routing), obstacle),
            Ok(_) if self.told.problem.is_some() => Next::Record(Event::Unblocked {}),
            Ok(request) => self
                .record(self.asked(&request))
                .unwrap_or_else(|| self.apply(&request)),
        }
    }

    fn apply(&self, request: &Request) -> Next {
        let site = self.site(&request.routing);
        let (stage, message) = match site
            .keep_subsets()
            .and_then(|()| site.ensure_routes(&request.traffic))
        {
            Ok(()) if !self.told.ensured => return Next::Record(Event::SharedRoutesEnsured {}),
            Ok(()) => (
                Stage::Applied,
                format!("in force for {}", self.members.join(", ")),
            ),
            Err(Unfinished::Write(write)) => {
                let Some((error, retry)) = self.moment.refusal else {
                    return Next::Write(write);
                };
                let stage = if error.is_final() {
                    Stage::Failed
                } else {
                    Stage::Applying
                };
                return self.enter(&request.routing, stage, &error.to_string(), Some(retry));
            }
            Err(Unfinished::NotYet(why)) => (Stage::Applying, why),
            Err(Unfinished::Unconfirmed(why, since)) => (Stage::Unconfirmed(since), why),
            Err(Unfinished::Failed(why)) => (Stage::Failed, why),
        };
        self.enter(&request.routing, stage, &request.told(message), None)
    }

    /// Routes, then the drain, then subsets.
    fn end(&self, InForce { routing, stage }: InForce) -> Next {
        let (Stage::Restoring(until) | Stage::Draining(until)) = stage else {
            return Next::Wait(None);
        };
        let (is_due, is_restoring) = (until <= self.moment.now, stage == Stage::Restoring(until));
        let mut site = self.site(&routing);
        (site.awaits_proxies, site.tidies) = (is_restoring && !is_due, self.moment.tidies);
        let done = match is_restoring {
            true => site.restore_routes(),
            false if is_due => site.remove_subsets(),
            false => Err(Unfinished::NotYet("letting the proxies drain".into())),
        };
        match done {
            Ok(()) if is_restoring => {
                let stage = Stage::Draining(in_seconds(routing.drain_seconds));
                self.enter(&routing, stage, "letting the proxies drain", None)
            }
            Ok(()) => (self.record(Event::SharedRoutesRestored {}))
                .unwrap_or_else(|| self.show(None, true, "waiting for a release", None)),
            Err(Unfinished::Write(write)) => Next::Write(write),
            Err(
                Unfinished::NotYet(why) | Unfinished::Unconfirmed(why, _) | Unfinished::Failed(why),
            ) => self.enter(&routing, stage, &why, Some(until).filter(|_| !is_due)),
        }
    }

    fn request(&self) -> Result<Request, Obstacle> {
        let written = shared::request(&self.object);
        let (routing, traffic) = written.map_err(|why| ProblemKind::InvalidPlan.because(why))?;
        let cautions = self
            .site(&routing)
            .verify([("spec.strategy".to_owned(), &traffic)])?;
        Ok(Request {
            routing,
            traffic,
            cautions,
        })
    }

    /// Another `TrafficRouting` that steers the same Service in one of the same routes. They take
    /// turns, by name if both are about to begin.
    fn rival(&self, routing: &Routing) -> Option<String> {
        let (view, ours) = (self.moment.view, &self.object);
        let others = view.in_namespace(Kind::TrafficRouting, ours.namespace());
        others
            .iter()
            .filter(|other| other.uid() != ours.uid())
            .find_map(|other| {
                // Read again by name, so that its status wakes the reader.
                let other = view.get(Kind::TrafficRouting, other.namespace(), other.name())?;
                let goes_first = other.name() < ours.name() && !shared::members(&other).is_empty();
                let asked = || {
                    shared::request(&other)
                        .ok()
                        .filter(|_| goes_first)
                        .map(|(asked, _)| asked)
                };
                let theirs = shared::in_force(&other)
                    .map(|routes| routes.routing)
                    .or_else(asked)?;
                theirs
                    .overlaps(routing)
                    .then(|| format!("TrafficRouting {} to leave the routes", other.name()))
            })
    }

    /// The requests enter at the Service, so they wait for a release of its own workload that is
    /// on its way to a first batch.
    fn unready_entry(&self, routing: &Routing) -> Option<String> {
        let (view, namespace) = (self.moment.view, self.object.namespace());
        let service = self.site(routing).stable_service().ok()?;
        let is_entry = |rollout: &Object| {
            let plan = kruise::plan(rollout).ok();
            let plan =
                plan.filter(|plan| plan.shared_routes.as_deref() == Some(self.object.name()))?;
            let workload = view.get(
                workloads::shape_of(&plan.workload)?.kind(),
                namespace,
                &plan.workload.name,
            )?;
            let labels = &workload["spec"]["template"]["metadata"]["labels"];
            let is_behind = json::entries(&service["spec"]["selector"])
                .all(|(key, value)| labels[key] == *value);
            // Read again by name, so that its status wakes the reader.
            let rollout = view.get(Kind::Rollout, namespace, rollout.name())?;
            let release = kruise::checkpoint(&rollout).ok()??.progress.release?;
            (is_behind && release.ending.is_none())
                .then(|| format!("the first batch of Rollout {}", rollout.name()))
        };
        let mut rollouts = view.in_namespace(Kind::Rollout, namespace);
        rollouts.retain(|rollout| self.members.iter().all(|member| member != rollout.name()));
        rollouts.iter().find_map(is_entry)
    }

    fn site<'s>(&'s self, routing: &'s Routing) -> Site<'s> {
        Site::shared(self.moment.owner, self.moment.view, routing)
    }

    fn asked(&self, request: &Request) -> Event {
        Event::SharedRoutesRequested {
            rollouts: self.members.clone(),
            routing: request.routing.clone(),
            traffic: request.traffic.clone(),
        }
    }

    /// Unless it is on record already.
    fn record(&self, event: Event) -> Option<Next> {
        (self.told.course.as_ref() != Some(&event)).then_some(Next::Record(event))
    }

    /// Routes that are in force stay as they are meanwhile.
    fn blocked(&self, in_force: Option<Routing>, obstacle: Obstacle) -> Next {
        let Obstacle::Problem(problem) = obstacle else {
            return Next::Wait(None);
        };
        if self.told.problem.as_ref() != Some(&problem) {
            return Next::Record(Event::Blocked(problem));
        }
        let routes = in_force.map(|routing| InForce {
            routing,
            stage: Stage::Applying,
        });
        self.show(routes.as_ref(), false, &problem.message, None)
    }

    fn enter(
        &self,
        routing: &Routing,
        stage: Stage,
        message: &str,
        until: Option<Timestamp>,
    ) -> Next {
        let routing = routing.clone();
        self.show(Some(&InForce { routing, stage }), true, message, until)
    }

    fn show(
        &self,
        routes: Option<&InForce>,
        usable: bool,
        message: &str,
        until: Option<Timestamp>,
    ) -> Next {
        let message: Vec<_> = [message].into_iter().chain(self.moment.fight).collect();
        let status = shared::status(&self.object, routes, usable, &message.join("; "));
        match Write::status(Kind::TrafficRouting, &self.object, &status) {
            Some(write) => Next::Write(Box::new(write.routinely())),
            None => Next::Wait(until),
        }
    }
}

impl Request {
    fn told(&self, message: String) -> String {
        (self.cautions.iter()).fold(message, |so_far, caution| so_far + "; " + caution)
    }
}

fn in_seconds(seconds: u32) -> Timestamp {
    from_now(Duration::from_secs(seconds.into()))
}
