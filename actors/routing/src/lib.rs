//! The routing actor, which owns the Services too, and one provider for each kind of route.

mod backends;
mod custom;
mod gateway;
mod generated;
mod handover;
mod ingress;
mod istio;
pub mod lua;
mod matching;
mod membership;
mod others;
mod pinning;
mod provider;
mod recede;
#[cfg(test)]
mod samples;
mod services;
mod site;
mod twin;
mod withdrawal;

use tranche_cluster::Write;
use tranche_cluster::reactor::Reactor;
use tranche_cluster::role::{Reaction, Role, Scene, Unfinished};
use tranche_domain::{Facts, Part, Route, Routes, Style, Wanted, Wish, Worker};

pub use crate::handover::hand_over;
use crate::pinning::Pinning;
pub use crate::provider::Obstacle;
pub use crate::site::Site;
pub use crate::withdrawal::{RouteState, StableSide, Withdrawal};

pub type RoutingActor = Reactor<Network>;

pub struct Network;

impl Role for Network {
    type Wish = Routes;
    const WORKER: Worker = Worker::Routing;

    fn wish(wanted: &Wanted) -> Option<&Wish<Routes>> {
        wanted.routes.as_ref()
    }

    fn react(scene: &Scene, wish: &Routes) -> Reaction {
        withdrawal::give_way(scene)?;
        match Site::of(scene) {
            Some(site) if site.has_primary() => generated::react(scene, &site, wish)?,
            Some(site) => own_routes(scene, &site, wish)?,
            None => {}
        }
        match (&scene.plan.shared_routes, &wish.shared) {
            (Some(name), Part::Present(())) if !is_ending(scene) => membership::join(scene, name)?,
            (Some(name), Part::Absent) => membership::leave(scene, name)?,
            _ => {}
        }
        Ok(Facts::default())
    }
}

/// Builds from the pods outwards and undoes from the routes inwards, so that a route never names
/// what is not there.
fn own_routes(scene: &Scene, site: &Site, wish: &Routes) -> Reaction<()> {
    if wish.receding {
        return recede::recede(scene, site);
    }
    let pinning =
        (wish.pin == Part::Present(())).then(|| Pinning::for_batch(scene, site, &wish.traffic));
    let pins_nothing = wish.pin == Part::AsItIs && pinning::has_lost_its_old_side(scene);
    if pinning == Some(Pinning::Never) || pins_nothing {
        services::unpin(scene, site)?;
    }
    if wish.traffic == Part::Absent && !wish.introduced {
        // An old pod may have gone since the traffic was cleared to return.
        if scene.plan.style == Style::Partition && wish.pin == Part::AsItIs && is_ending(scene) {
            recede::recede(scene, site)?;
        }
        site.restore_routes()?;
    }
    if pinning == Some(Pinning::First) {
        services::pin(scene, site)?;
    }
    if let Part::Present(()) = wish.canary_service {
        services::keep_canary(scene, site)?;
        match site.keep_subsets() {
            // As for a route that is gone.
            Err(Unfinished::NotYet(_)) if is_ending(scene) => {}
            kept => kept?,
        }
    }
    if wish.introduced {
        site.introduce_canary()?;
    }
    if let Part::Present(traffic) = &wish.traffic {
        site.ensure_routes(traffic)?;
        if pinning == Some(Pinning::AfterTraffic) {
            services::pin(scene, site)?;
        }
    }
    if wish.pin == Part::Absent {
        services::unpin(scene, site)?;
    }
    if wish.canary_service == Part::Absent {
        site.remove_subsets()?;
        services::remove_canary(site)?;
    }
    Ok(())
}

/// A canary Ingress or Service that came after its release. Each is created without traffic.
pub fn remove_stray(scene: &Scene) -> Option<Write> {
    let site = Site::of(scene)?;
    let routes = site.routing.routes.iter();
    let ingresses = routes.filter(|route| matches!(route, Route::Ingress { .. }));
    let removed = (ingresses.filter_map(provider::of))
        .try_for_each(|ingress| ingress.finalise(&site))
        .and_then(|()| services::remove_canary(&site));
    match removed {
        Err(Unfinished::Write(write)) => Some(*write),
        _ => None,
    }
}

fn is_ending(scene: &Scene) -> bool {
    scene.release.is_some_and(|found| found.ending.is_some())
}

/// Whether the plan's Service and routes exist and can carry a release. Returns what their user
/// should know all the same.
pub fn initialize(scene: &Scene) -> Result<Vec<String>, Obstacle> {
    if let Some(name) = &scene.plan.shared_routes {
        membership::verify(scene, name)?;
    }
    let Some(site) = Site::of(scene) else {
        return Ok(Vec::new());
    };
    if site.has_primary() {
        generated::verify(scene, &site)?;
    } else {
        services::verify(scene, &site)?;
    }
    let steps = (1..).zip(&scene.plan.steps);
    let steps = steps.filter_map(|(n, step)| Some((format!("step {n}"), step.traffic.as_ref()?)));
    site.verify(steps)
}
