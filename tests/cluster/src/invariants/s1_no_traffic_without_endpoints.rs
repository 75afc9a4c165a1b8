//! S1: we never give weight to a backend without ready endpoints, nor take the last from one that
//! has weight.

use serde_json::Value;

use super::plan::Plan;
use super::removal::{dooms_the_last, empties};
use super::replay::{Moment, Replay};
use super::world::{World, is_live, is_pinned, replicas, template};
use super::{Invariant, Violation, route};
use crate::history::Kind;
use crate::json::{either, image_tag, text};

pub(super) fn check(replay: &Replay) -> Vec<Violation> {
    let ours = replay.moments().filter(Moment::is_ours);
    ours.filter_map(|moment| {
        let reason = match moment.change.kind {
            kind if kind.is_route() => gives_weight_to_nothing(&moment),
            _ => takes_last_pods(&moment),
        };
        Some(Invariant::S1.broken_by(moment.change, reason?))
    })
    .collect()
}

fn gives_weight_to_nothing(moment: &Moment) -> Option<String> {
    let service = route::services(moment.new).find(|service| {
        route::share(moment.new, service) > route::share(moment.old, service)
            && !moment
                .possible_views()
                .iter()
                .any(|view| can_serve(view, service))
            && !is_given_up_by_user(moment.before, service)
            && !returns_from_an_empty_canary(moment, service)
            && !starts_with_no_pod_at_all(moment, service)
            && !makes_way_for_a_fix(moment, service)
    })?;
    Some(format!(
        "Service {service} was given weight while it had no ready endpoints"
    ))
}

/// With no pod behind either side, restoring the route loses nothing, and an ending must finish.
fn returns_from_an_empty_canary(moment: &Moment, to: &str) -> bool {
    let mut dropped = route::services(moment.old)
        .filter(|service| route::share(moment.new, service) == 0.0)
        .peekable();
    let views = moment.possible_views();
    route::services(moment.old).any(|named| named == to)
        && dropped.peek().is_some()
        && dropped.all(|service| views.iter().any(|view| !can_serve(view, service)))
}

/// A Canary's first route must name its primary, and loses nothing while the target has no pod either.
fn starts_with_no_pod_at_all(moment: &Moment, to: &str) -> bool {
    let target = to
        .strip_suffix("-primary")
        .map(|apex| format!("{apex}-canary"));
    let is_empty =
        |service: String| (moment.possible_views().iter()).any(|view| !can_serve(view, &service));
    route::services(moment.old).next().is_none() && target.is_some_and(is_empty)
}

/// A Canary's target gives up a part of the traffic for a newer revision, or to be handed back.
fn makes_way_for_a_fix(moment: &Moment, to: &str) -> bool {
    let Some(apex) = to.strip_suffix("-primary") else {
        return false;
    };
    let (world, service) = (moment.before, format!("{apex}-canary"));
    let is_left = |canary: &Value| {
        let named = &canary["spec"]["targetRef"];
        let target = Kind::of(named).map(|kind| world.get(kind, text(&named["name"])));
        let tag = target.map(|target| image_tag(template(target)));
        let pods = world.ready_pods_behind(&service);
        either(&canary["spec"]["service"]["name"], &named["name"]) == apex
            && (!is_live(canary) || pods.iter().any(|pod| Some(image_tag(pod)) != tag))
    };
    let share = route::share(moment.old, &service);
    share > 0.0 && share < 1.0 && world.all(Kind::Canary).any(is_left)
}

/// Endpoints that outlast their pods by a moment do not count.
fn can_serve(world: &World, service: &str) -> bool {
    world.has_ready_endpoints(service) && !world.ready_pods_behind(service).is_empty()
}

/// A route must be handed back, and the copy go, even if the user has removed what it pointed at.
fn is_given_up_by_user(world: &World, service: &str) -> bool {
    world.all(Kind::Rollout).filter_map(Plan::of).any(|plan| {
        plan.routing
            .is_some_and(|routing| routing.stable_service == service)
            && (replicas(world.get(plan.kind, plan.workload)) == 0
                || !is_live(world.get(Kind::Service, service)))
    })
}

fn takes_last_pods(moment: &Moment) -> Option<String> {
    let service = weighted_services(moment.before).find(|service| {
        let leaves_pods_in = |view: &World| leaves_pods(moment, view, service);
        !moment.before.ready_pods_behind(service).is_empty()
            && !is_given_up_by_user(moment.before, service)
            && !moment.possible_views().iter().any(leaves_pods_in)
    })?;
    Some(format!(
        "this takes the last ready pods from Service {service}, which has weight"
    ))
}

fn weighted_services<'h>(world: &World<'h>) -> impl Iterator<Item = &'h str> {
    world.routes().flat_map(|object| {
        route::services(object).filter(|service| route::share(object, service) > 0.0)
    })
}

/// A pod that is replaced counts as staying, unless a pin shuts its successor out.
fn leaves_pods(moment: &Moment, view: &World, service: &str) -> bool {
    let selected = view.ready_pods_behind(service);
    match moment.change.kind {
        Kind::Service => !view
            .after(moment.change)
            .ready_pods_behind(service)
            .is_empty(),
        Kind::Deployment if empties(moment) => {
            let its_pods = view.pods_of(moment.old);
            selected.iter().any(|pod| !its_pods.contains(pod))
        }
        _ if selected.is_empty() => false,
        _ => {
            !is_pinned(view.get(Kind::Service, service)) || !dooms_the_last(moment, view, &selected)
        }
    }
}
