//! The routing actor, which owns the Services too, and one provider for each kind of route.

mod backends;
mod gateway;
mod ingress;
mod provider;
mod services;
mod twin;

use tranche_cluster::reactor::Reactor;
use tranche_cluster::role::{Reaction, Role, Scene};
use tranche_domain::{Facts, Part, Problem, Route, Routes, Routing, Wanted, Wish, Worker};

use crate::provider::Provider;

pub type RoutingActor = Reactor<Network>;

pub struct Network;

impl Role for Network {
    type Wish = Routes;
    const WORKER: Worker = Worker::Routing;

    fn wish(wanted: &Wanted) -> Option<&Wish<Routes>> {
        wanted.routes.as_ref()
    }

    /// Builds from the pods outwards and undoes from the routes inwards, so that a route never
    /// names what is not there.
    fn react(scene: &Scene, wish: &Routes) -> Reaction {
        let Some(routing) = &scene.plan.routing else {
            return Ok(Facts::default());
        };
        if wish.traffic == Part::Absent {
            providers(routing).try_for_each(|provider| provider.finalise(scene))?;
        }
        if let Part::Present(()) = wish.pin {
            services::pin(scene, routing)?;
        }
        if let Part::Present(()) = wish.canary_service {
            services::keep_canary(scene, routing)?;
        }
        if let Part::Present(traffic) = &wish.traffic {
            providers(routing).try_for_each(|provider| provider.ensure_routes(scene, traffic))?;
        }
        if wish.pin == Part::Absent {
            services::unpin(scene, routing)?;
        }
        if wish.canary_service == Part::Absent {
            services::remove_canary(scene, routing)?;
        }
        Ok(Facts::default())
    }
}

/// Whether the plan's Service and routes exist and can carry a release.
pub fn initialize(scene: &Scene) -> Result<(), Problem> {
    let Some(routing) = &scene.plan.routing else {
        return Ok(());
    };
    services::verify(scene, routing)?;
    providers(routing).try_for_each(|provider| provider.initialize(scene))
}

fn providers(routing: &Routing) -> impl Iterator<Item = Box<dyn Provider + '_>> {
    routing.routes.iter().map(|route| match route {
        Route::HttpRoute { name } => {
            Box::new(gateway::HttpRoute { name, routing }) as Box<dyn Provider>
        }
        Route::Ingress { name } => Box::new(ingress::Ingress { name, routing }),
    })
}
