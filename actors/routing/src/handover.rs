//! Takes our notes off the Services and routes, for a peer that goes on with them as they are.

use tranche_cluster::flagger::primary_of;
use tranche_cluster::role::{Reaction, Scene, ensure};
use tranche_cluster::{Kind, Write, departure, json, names};
use tranche_domain::{Route, Router};

use crate::Site;
use crate::custom::Target;
use crate::generated::{self, Generated};
use crate::provider::Obstacle;
use crate::{ingress, istio};

pub fn hand_over(scene: &Scene) -> Reaction<()> {
    Site::of(scene).map_or(Ok(()), |site| site.hand_over())
}

impl Site<'_> {
    pub fn hand_over(&self) -> Reaction<()> {
        let (stable, canary) = (&self.routing.stable_service, &self.routing.canary_service);
        let primary = Some(primary_of(stable)).filter(|_| self.has_primary());
        let sides = || primary.iter().chain([canary]);
        for name in sides().chain([stable]) {
            self.unmark(Ok(Kind::Service), name)?;
        }
        for route in &self.routing.routes {
            let (kind, name) = route.kind_and_name();
            match route {
                Route::HttpRoute { .. } => self.unmark(Ok(Kind::HttpRoute), name),
                Route::Ingress { .. } => self.unmark(Ok(Kind::Ingress), &ingress::canary_of(name)),
                Route::VirtualService { version, .. } | Route::DestinationRule { version, .. } => {
                    self.unmark(istio::target(kind, version, name).kind(self), name)
                }
                Route::Scripted { object } => self.unmark(Target(object.clone()).kind(self), name),
                Route::Generated { router, .. } => {
                    let mut rules = sides().filter(|_| *router == Router::VirtualService);
                    rules.try_for_each(|side| self.unmark(generated::rules_kind(self), side))?;
                    self.unmark(Generated(*router).kind(self), name)
                }
            }?;
        }
        Ok(())
    }

    fn unmark(&self, kind: Result<Kind, Obstacle>, name: &str) -> Reaction<()> {
        let found = match kind {
            Err(obstacle) if obstacle.is_absence() => None,
            Err(obstacle) => return Err(obstacle.into()),
            Ok(kind) => self.get(kind, name).map(|found| (kind, found)),
        };
        ensure(found.and_then(|(kind, found)| {
            Write::edit(kind, &found, departure::UNMARK, |edited| {
                departure::unmark(edited);
                for note in [names::ORIGINAL_WEIGHTS, names::ADDED_RULES, names::APPLIED] {
                    let key = format!("{note}{}", self.routing.stable_service);
                    json::remove(edited, &["metadata", "annotations", &key]);
                }
            })
        }))
    }
}
