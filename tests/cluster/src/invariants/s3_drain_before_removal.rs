//! S3: the last new pods and the canary Service go only after no route names that Service and the
//! drain time has passed. The old pods of a blue-green switch get the same time.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::plan::Style;
use super::release::Release;
use super::removal::{dooms_the_last, empties};
use super::replay::{Moment, Replay};
use super::route;
use super::routing::Routing;
use super::world::World;
use crate::history::Kind;
use crate::json;

/// For each Service, the version and earliest time of each change by which a route dropped it.
type Droppings<'h> = HashMap<&'h str, Vec<(u64, Timestamp)>>;

pub(super) fn judge(moment: &Moment, release: &Release, droppings: &Droppings) -> Option<String> {
    let routing = release.routings().min_by_key(|routing| routing.drain)?;
    if let Some(objection) = hurries_old_pods(moment, release, routing) {
        return Some(objection);
    }
    let service = routing.canary_service.as_deref()?;
    let removed = what_is_removed(moment, release, service)?;
    let objection = objection(moment, service, routing.drain, droppings)?;
    Some(format!("{removed} went {objection}"))
}

fn hurries_old_pods(moment: &Moment, release: &Release, routing: &Routing) -> Option<String> {
    let removes_them = release.style() == Style::BlueGreen
        && release.changes_workload(moment)
        && moment.lets_roll();
    let switched_at = release.first_had_all_traffic().filter(|_| removes_them)?;
    let (drained, drain) = (
        moment.change.latest.duration_since(switched_at),
        routing.drain,
    );
    (drained < drain && !release.overridden)
        .then(|| format!("the old pods went at most {drained:#} after the switch, not {drain:#}"))
}

fn what_is_removed(moment: &Moment, release: &Release, service: &str) -> Option<&'static str> {
    if moment.change.kind == Kind::Service && moment.change.name() == service {
        return moment.begins_deletion().then_some("the canary Service");
    }
    if release.style() != Style::Canary {
        if is_scaled_to_zero(moment) {
            return None;
        }
        let is_last_in =
            |view: &World| dooms_the_last(moment, view, &view.ready_pods_behind(service));
        return moment
            .possible_views()
            .iter()
            .all(is_last_in)
            .then_some("the last new pods");
    }
    let empties_copy = release.changes_copy(moment) && empties(moment);
    (empties_copy && !moment.before.pods_of(moment.old).is_empty())
        .then_some("the copy's last pods")
}

/// Its user has doomed those pods already, though Kubernetes may not have got to them.
fn is_scaled_to_zero(moment: &Moment) -> bool {
    let owner = &moment.old["metadata"]["ownerReferences"][0]["uid"];
    let is_empty = |it: &Value| it["metadata"]["uid"] == *owner && it["spec"]["replicas"] == 0;
    moment.change.kind == Kind::ReplicaSet && moment.before.all(Kind::Deployment).any(is_empty)
}

fn objection(
    moment: &Moment,
    service: &str,
    drain: SignedDuration,
    droppings: &Droppings,
) -> Option<String> {
    let mut routes = moment.before.routes();
    if let Some(naming) = routes.find(|object| route::services(object).any(|name| name == service))
    {
        return Some(format!(
            "while the route {} named {service}",
            json::name(naming)
        ));
    }
    let is_past = |(version, _): &&(u64, _)| *version < moment.change.resource_version;
    let (_, dropped_at) = droppings.get(service)?.iter().rfind(is_past)?;
    let drained = moment.change.latest.duration_since(*dropped_at);
    (drained < drain)
        .then(|| format!("at most {drained:#} after a route dropped {service}, not {drain:#}"))
}

pub(super) fn droppings<'h>(replay: &'h Replay) -> Droppings<'h> {
    let mut droppings = Droppings::new();
    for moment in replay
        .moments()
        .filter(|moment| moment.change.kind.is_route())
    {
        for service in route::services(moment.old) {
            if route::services(moment.new).all(|kept| kept != service) {
                let dropping = (moment.change.resource_version, moment.change.earliest);
                droppings.entry(service).or_default().push(dropping);
            }
        }
    }
    droppings
}
