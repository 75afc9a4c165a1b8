//! One Service's routes, taken together, for a rollout or for a `TrafficRouting`.

use tranche_cluster::role::{Reaction, Scene, Unfinished};
use tranche_cluster::{Kind, Object, Owner, View};
use tranche_domain::{ProblemKind, Routing, Style, Traffic};

use crate::istio::DestinationRule;
use crate::provider::{self, Obstacle, Provider, unusable};
use crate::{backends, others};

/// All that a provider may look at.
pub struct Site<'a> {
    pub(crate) owner: &'a Owner,
    pub(crate) view: &'a View<'a>,
    pub(crate) routing: &'a Routing,
    /// Routes count as restored only once the proxies confirm that.
    pub awaits_proxies: bool,
    /// See [`Scene::tidies`].
    pub tidies: bool,
    /// None for routes that rollouts share.
    pub(crate) scene: Option<&'a Scene<'a>>,
}

impl<'a> Site<'a> {
    pub(crate) fn of(scene: &'a Scene<'a>) -> Option<Site<'a>> {
        Some(Site {
            owner: scene.owner,
            view: scene.view,
            routing: scene.plan.routing.as_ref()?,
            awaits_proxies: scene.awaits_proxies,
            tidies: scene.tidies,
            scene: Some(scene),
        })
    }

    pub fn shared(owner: &'a Owner, view: &'a View<'a>, routing: &'a Routing) -> Site<'a> {
        Site {
            owner,
            view,
            routing,
            awaits_proxies: false,
            tidies: false,
            scene: None,
        }
    }

    pub(crate) fn has_primary(&self) -> bool {
        self.scene
            .is_some_and(|scene| scene.plan.style == Style::Primary)
    }

    pub(crate) fn get(&self, kind: Kind, name: &str) -> Option<Object> {
        self.view.get(kind, &self.owner.namespace, name)
    }

    pub(crate) fn providers(&self) -> impl Iterator<Item = Box<dyn Provider + 'a>> + use<'a> {
        self.routing.routes.iter().filter_map(provider::of)
    }

    pub(crate) fn subsets(&self) -> impl Iterator<Item = DestinationRule> {
        self.routing.routes.iter().filter_map(provider::subset_of)
    }

    pub fn stable_service(&self) -> Result<Object, Obstacle> {
        let name = &self.routing.stable_service;
        let absent =
            || ProblemKind::ServiceMissing.because(format!("Service {name} does not exist"));
        Ok(self.get(Kind::Service, name).ok_or_else(absent)?)
    }

    /// Whether the routes exist, and one at least can carry each traffic, which comes with its name.
    /// Returns what their user should know all the same.
    pub fn verify<'t>(
        &self,
        wanted: impl IntoIterator<Item = (String, &'t Traffic)>,
    ) -> Result<Vec<String>, Obstacle> {
        // Beside a primary, one that is missing is created.
        if !self.has_primary() {
            self.stable_service()?;
        }
        let mut obstacles =
            Vec::from_iter(self.subsets().filter_map(|it| it.initialize(self).err()));
        obstacles.extend(self.providers().filter_map(|it| it.initialize(self).err()));
        // A route that is missing, as from the files that are linted, hides no fault of another.
        if let Some(first) = obstacles.into_iter().min_by_key(Obstacle::is_absence) {
            return Err(first);
        }
        let mut cautions: Vec<_> = self.providers().filter_map(|p| p.caution(self)).collect();
        cautions.extend(self.subsets().filter_map(|subset| subset.caution(self)));
        for (name, traffic) in wanted {
            let shortfalls = self.providers().filter_map(|p| p.shortfall(self, traffic));
            let shortfalls: Vec<_> = shortfalls.map(|what| format!("{name}: {what}")).collect();
            if !shortfalls.is_empty() && shortfalls.len() == self.providers().count() {
                return unusable(shortfalls.join("; "));
            }
            cautions.extend(shortfalls);
        }
        cautions.extend(others::caution(self).filter(|_| !self.has_primary()));
        Ok(cautions)
    }

    pub fn keep_subsets(&self) -> Reaction<()> {
        self.subsets().try_for_each(|subset| subset.keep(self))
    }

    pub fn remove_subsets(&self) -> Reaction<()> {
        self.subsets().try_for_each(|subset| subset.remove(self))
    }

    pub(crate) fn introduce_canary(&self) -> Reaction<()> {
        self.providers()
            .try_for_each(|provider| provider.introduce(self))
    }

    pub fn ensure_routes(&self, traffic: &Traffic) -> Reaction<()> {
        // A scale-down or a crash can take the last new pod. Its share returns when the batch does.
        if backends::only_the_canary_is_empty(self) {
            let sharing = self
                .providers()
                .filter(|provider| !provider.share(self).is_none());
            each(sharing, |provider| {
                provider.ensure_routes(self, &Traffic::default())
            })?;
        }
        // An ending cannot be sent to other routes, so it does not wait for one that is gone.
        let is_ending = self.scene.is_some_and(crate::is_ending);
        each(self.providers(), |provider| {
            match is_ending && provider.is_gone(self) {
                // Beside a primary, no later task would take its weight away.
                true if self.has_primary() => provider.finalise(self),
                true => Ok(()),
                false => provider.ensure_routes(self, traffic),
            }
        })
    }

    pub fn restore_routes(&self) -> Reaction<()> {
        each(self.providers(), |provider| provider.finalise(self))
    }
}

/// A route that must wait keeps no other from being written.
pub(crate) fn each<'a>(
    providers: impl Iterator<Item = Box<dyn Provider + 'a>>,
    act: impl Fn(&dyn Provider) -> Reaction<()>,
) -> Reaction<()> {
    let mut waiting = Ok(());
    for provider in providers {
        match act(provider.as_ref()) {
            Err(now @ (Unfinished::Write(_) | Unfinished::Failed(_))) => return Err(now),
            other => waiting = waiting.and(other),
        }
    }
    waiting
}
