//! Gateway API: the user's own HTTPRoute, edited in place.

mod added;
mod filters;
mod narrowing;
mod neighbours;
pub(crate) mod parents;
mod weights;

use serde_json::Value;
use tranche_cluster::json::{self, items};
use tranche_cluster::role::{Reaction, ensure};
use tranche_cluster::{Kind, Object, Write, names};
use tranche_domain::{PathMatch, Traffic, Weight};

use self::weights::Backends;
use crate::provider::{Obstacle, Provider, Share, missing, or_withdraw, unusable};
use crate::{Site, backends};

/// What Gateway API allows in one route.
const MOST_RULES: usize = 16;

pub(crate) struct HttpRoute<'a> {
    pub(crate) name: &'a str,
}

impl HttpRoute<'_> {
    /// The route, and what it is without our edits.
    fn usable(&self, site: &Site) -> Result<(Object, Value), Obstacle> {
        let (name, service) = (self.name, &site.routing.stable_service);
        let Some(route) = site.get(Kind::HttpRoute, name) else {
            return missing(format!("HTTPRoute {name} does not exist"));
        };
        let (ours, mut own) = (ours(site), noted(site, &route));
        restore(&ours, &mut own);
        if ours.shares(&own).is_empty() {
            return unusable(format!(
                "no rule of HTTPRoute {name} sends requests to Service {service}"
            ));
        }
        Ok((route, own))
    }
}

impl Provider for HttpRoute<'_> {
    fn initialize(&self, site: &Site) -> Result<(), Obstacle> {
        self.usable(site).map(drop)
    }

    fn shortfall(&self, site: &Site, traffic: &Traffic) -> Option<String> {
        let (name, ours) = (self.name, ours(site));
        if !ours.are_two() && traffic.weight > Weight::NONE && !traffic.header_changes.is_empty() {
            return Some(format!(
                "without a canary Service, HTTPRoute {name} can change headers only by matches"
            ));
        }
        traffic.matches.first()?;
        let (route, own) = self.usable(site).ok()?;
        let taken = neighbours::paths(site, &route, traffic);
        let copies =
            |selects| narrowing::copies(&ours, &own, std::slice::from_ref(selects), &taken);
        if let Some(index) = traffic
            .matches
            .iter()
            .position(|one| copies(one).is_empty())
        {
            return Some(format!(
                "matches[{index}] fits no rule by which HTTPRoute {name} sends requests to Service {}",
                ours.stable
            ));
        }
        let added = narrowing::copies(&ours, &own, &traffic.matches, &taken).len();
        let rules = items(&own["spec"]["rules"]).len() + added;
        (rules > MOST_RULES).then(|| {
            format!("HTTPRoute {name} would need {rules} rules, and can have {MOST_RULES}")
        })
    }

    fn caution(&self, site: &Site) -> Option<String> {
        (!site.routing.has_canary_service()).then(|| {
            format!(
                "without a canary Service, requests through HTTPRoute {} follow the pod counts",
                self.name
            )
        })
    }

    fn ensure_routes(&self, site: &Site, traffic: &Traffic) -> Reaction<()> {
        let (ours, (route, own)) = (ours(site), or_withdraw(self, site, self.usable(site))?);
        let write = Write::edit(Kind::HttpRoute, &route, "set the weights of", |edited| {
            *edited = steered(
                &ours,
                own,
                traffic,
                &neighbours::paths(site, &route, traffic),
            );
        });
        // Its rules can differ, as when its user has added one.
        let [least, most] = shares(&ours, &noted(site, &route));
        if write.is_some() && Share::from(traffic).exceeds(least) {
            backends::canary_can_take_more(site)?;
        }
        backends::shift(site, most, traffic.into(), write)?;
        parents::await_accepted(&route)
    }

    fn share(&self, site: &Site) -> Share {
        let route = site.get(Kind::HttpRoute, self.name);
        route.map_or_else(Share::default, |route| {
            shares(&ours(site), &noted(site, &route))[1]
        })
    }

    fn finalise(&self, site: &Site) -> Reaction<()> {
        let Some(route) = site.get(Kind::HttpRoute, self.name) else {
            return Ok(());
        };
        let write = Write::edit(Kind::HttpRoute, &route, "restore", |edited| {
            *edited = noted(site, &route);
            restore(&ours(site), edited);
        });
        backends::shift(site, self.share(site), Share::default(), write)?;
        let mut notes = json::entries(&route["metadata"]["annotations"]).map(|(key, _)| key);
        let is_in_use = notes.any(|key| {
            key.starts_with(names::ORIGINAL_WEIGHTS) || key.starts_with(names::ADDED_RULES)
        });
        ensure(Write::disown(Kind::HttpRoute, &route).filter(|_| site.tidies && !is_in_use))?;
        if site.awaits_proxies {
            parents::await_taken_up(&route)?;
        }
        Ok(())
    }
}

fn ours<'a>(site: &Site<'a>) -> Backends<'a> {
    Backends {
        namespace: &site.owner.namespace,
        stable: &site.routing.stable_service,
        canary: &site.routing.canary_service,
    }
}

/// The route, with the note that we would have left for what Kruise has done to it.
fn noted(site: &Site, route: &Value) -> Value {
    let (mut route, release) = (route.clone(), site.scene.and_then(|scene| scene.release));
    if release.is_some_and(|release| release.is_inherited && release.ended_at.is_none()) {
        added::inherit(&ours(site), &mut route);
    }
    route
}

/// Expects a route without our edits.
fn steered(ours: &Backends, mut route: Value, traffic: &Traffic, taken: &[PathMatch]) -> Value {
    let mut copies = narrowing::copies(ours, &route, &traffic.matches, taken);
    for copy in &mut copies {
        filters::change_headers(&mut copy.rule, &traffic.header_changes);
    }
    // To the same Service, a copy that changes no header would do nothing.
    copies.retain(|_| ours.are_two() || !traffic.header_changes.is_empty());
    if ours.are_two() && (traffic.weight > Weight::NONE || traffic.matches.is_empty()) {
        ours.split(&mut route, traffic.weight);
        let rules = json::items_at(&mut route, &["spec", "rules"]);
        let backends = rules.flat_map(|rule| json::items_at(rule, &["backendRefs"]));
        for canary in backends.filter(|backend| ours.is(backend, ours.canary)) {
            filters::change_headers(canary, &traffic.header_changes);
        }
    }
    added::insert(ours, &mut route, copies);
    route
}

fn restore(ours: &Backends, route: &mut Value) {
    added::remove(ours, route);
    if ours.are_two() {
        ours.restore(route);
    }
}

/// The least and the most that any of its rules gives the new version.
fn shares(ours: &Backends, route: &Value) -> [Share; 2] {
    let mut route = route.clone();
    let matches = added::remove(ours, &mut route);
    let percents = Some(ours.shares(&route)).filter(|_| ours.are_two());
    let percents = percents.iter().flatten();
    [percents.clone().min(), percents.max()].map(|percent| Share {
        weight: percent
            .map_or(Ok(Weight::NONE), |p| Weight::try_from(*p))
            .unwrap_or(Weight::ALL),
        matches,
    })
}

#[cfg(test)]
mod tests;
