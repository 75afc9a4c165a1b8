//! A Canary's Services and routes. They exist at rest too, and are written whole from its spec.

mod farewell;
mod http_route;
mod inherited;
mod lanes;
mod services;
mod traefik;
mod virtual_service;

use serde::Deserialize;
use serde_json::{Value, json};
use tranche_cluster::flagger::{self, Pair, primary_of};
use tranche_cluster::role::{Reaction, Scene, Unfinished, ensure, not_yet};
use tranche_cluster::{Kind, Object, Write, generated, json, names};
use tranche_domain::{Ending, ObjectRef, Part, Release, Router, Routes, Traffic, Weight};

use crate::custom::Target;
use crate::gateway::parents;
use crate::provider::{Obstacle, Provider, Share, unusable};
use crate::{Site, backends};

pub(crate) use self::services::verify;

const SHARE: [&str; 3] = ["metadata", "annotations", names::STEERED];
const ISTIO: &str = "networking.istio.io/v1beta1";
const NOT_FOR_FLUX: [&str; 2] = [
    "kustomize.toolkit.fluxcd.io/reconcile",
    "helm.toolkit.fluxcd.io/driftDetection",
];

/// Builds from the pods outwards and undoes from the routes inwards. A return of traffic waits for
/// no repair of a Service.
pub(crate) fn react(scene: &Scene, site: &Site, wish: &Routes) -> Reaction<()> {
    let pair = Pair::of(scene);
    let is_handed_back = wish.pin == Part::Absent && pair.canary.is_going();
    let routed = match &wish.traffic {
        // The apex may be the route, and the others are about to go.
        Part::Present(_) if is_handed_back => Ok(()),
        Part::Present(traffic) => site.ensure_routes(traffic),
        Part::Absent if pair.canary.is_going() => site.restore_routes(),
        Part::Absent | Part::AsItIs => Ok(()),
    };
    let is_returning = !matches!(&wish.traffic, Part::Present(traffic) if !traffic.is_none());
    if is_returning && matches!(routed, Err(Unfinished::Write(_))) {
        return routed;
    }
    if wish.canary_service != Part::Absent {
        services::keep_backends(&pair, site)?;
    }
    match wish.pin {
        Part::Absent if is_handed_back => services::restore_apex(&pair, site)?,
        Part::Absent => {}
        Part::Present(()) | Part::AsItIs => services::keep_apex(&pair, site)?,
    }
    routed?;
    if wish.canary_service == Part::Absent {
        services::remove(&pair, site)?;
    }
    Ok(())
}

/// Whether traffic stays with the target while the primary has no pod. A part of it does not, if
/// that would keep a fix from being released or the Canary from being deleted.
pub(crate) fn awaits_primary(scene: &Scene, site: &Site) -> bool {
    let pair = Pair::of(scene);
    let has_all = site
        .providers()
        .any(|provider| provider.share(site).weight == Weight::ALL);
    // An inherited release that has yet to begin has superseded Flagger's.
    let makes_way = |it: &Release| match it.ending {
        None => it.is_inherited && it.step == 0,
        Some(ending) => ending == Ending::Superseded,
    };
    let is_left = scene.release.is_some_and(makes_way)
        || (pair.target.iter()).any(|target| flagger::target::is_held(&target.object))
        || pair.canary.is_going();
    pair.target.is_some() && !scene.plan.policy.cuts_back_at_once && (has_all || !is_left)
}

pub(crate) struct Generated(pub(crate) Router);

impl Generated {
    pub(crate) fn kind(&self, site: &Site) -> Result<Kind, Obstacle> {
        match self.0 {
            Router::Service => Ok(Kind::Service),
            Router::HttpRoute => Ok(Kind::HttpRoute),
            Router::VirtualService => watched(site, ISTIO, "VirtualService"),
            Router::TraefikService => watched(site, "traefik.io/v1alpha1", "TraefikService"),
        }
    }

    fn find(&self, site: &Site) -> Option<Object> {
        site.get(self.kind(site).ok()?, &site.routing.stable_service)
    }

    fn spec(&self, pair: &Pair, site: &Site, traffic: &Traffic) -> Value {
        let lanes = lanes::of(pair, traffic);
        match self.0 {
            Router::HttpRoute => http_route::spec(&pair.canary, site.routing, &lanes),
            Router::VirtualService => virtual_service::spec(&pair.canary, site.routing, &lanes),
            _ => traefik::spec(&pair.canary, site, traffic),
        }
    }

    fn write(&self, pair: &Pair, site: &Site, traffic: &Traffic) -> Reaction<Option<Write>> {
        if self.0 == Router::Service {
            return Ok(services::apex_write(
                pair,
                site,
                traffic.weight == Weight::ALL,
            ));
        }
        let (kind, found) = (self.kind(site)?, self.find(site));
        let mut wanted = blank(
            pair,
            kind,
            &site.routing.stable_service,
            found.as_ref(),
            "apex",
        );
        json::set(&mut wanted, &SHARE, json!(Share::from(traffic)).to_string());
        wanted["spec"] = self.spec(pair, site, traffic);
        // An object of its user's may have other kinds of rule.
        let fields = found.iter().flat_map(|found| json::entries(&found["spec"]));
        let others: Vec<_> = fields.map(|(key, _)| key.as_str()).collect();
        Ok(
            generated::write_replacing(kind, found.as_ref(), &wanted, &others)
                .filter(|_| may_write(pair, found.as_ref())),
        )
    }

    fn steer(&self, pair: &Pair, site: &Site, traffic: &Traffic) -> Reaction<()> {
        let write = self.write(pair, site, traffic)?;
        // Until it is set up, the traffic is the target's.
        if write.is_some() && !pair.scene.is_set_up {
            backends::stable_can_take_more(site)?;
        }
        backends::shift(site, self.share(site), traffic.into(), write)?;
        match self.find(site).filter(|_| self.0 == Router::HttpRoute) {
            Some(route) if !traffic.is_none() => parents::await_accepted(&route),
            Some(route) if site.awaits_proxies => parents::await_taken_up(&route),
            _ => Ok(()),
        }
    }
}

impl Provider for Generated {
    fn initialize(&self, site: &Site) -> Result<(), Obstacle> {
        let kind = self.kind(site)?;
        match self.find(site).filter(|found| is_anothers(site, found)) {
            Some(found) => unusable(format!(
                "{kind} {} belongs to another rollout",
                found.name()
            )),
            None => Ok(()),
        }
    }

    /// One that cannot be listed for now may still have weight.
    fn is_gone(&self, site: &Site) -> bool {
        self.kind(site).is_err_and(|obstacle| obstacle.is_absence())
    }

    fn caution(&self, site: &Site) -> Option<String> {
        let route = self.find(site).filter(|_| self.0 == Router::HttpRoute)?;
        parents::refusal(&route)
    }

    fn ensure_routes(&self, site: &Site, traffic: &Traffic) -> Reaction<()> {
        let Some(pair) = pair_of(site) else {
            return Ok(());
        };
        self.initialize(site)?;
        if self.0 == Router::VirtualService {
            keep_destination_rules(&pair, site)?;
        }
        self.steer(&pair, site, traffic)
    }

    fn share(&self, site: &Site) -> Share {
        if self.0 == Router::Service {
            return services::apex_share(site);
        }
        let Some(found) = self.find(site) else {
            return Share::default();
        };
        let note = json::embedded(json::at(&found, &SHARE));
        Share::deserialize(note)
            .unwrap_or_else(|_| inherited::share(&found, &site.routing.canary_service))
    }

    /// It is the only route that the primary has, so it stays. Repairs are left to the daemon, which
    /// has the rights: a missing route has no traffic, and ours names no DestinationRule's subset.
    fn withdraw(&self, site: &Site) -> Reaction<()> {
        let Some(pair) = pair_of(site).filter(|_| !self.is_gone(site)) else {
            return Ok(());
        };
        self.initialize(site)?;
        match self.find(site) {
            Some(_) => self.steer(&pair, site, &Traffic::default()),
            None => Ok(()),
        }
    }

    fn finalise(&self, site: &Site) -> Reaction<()> {
        if self.0 == Router::Service || self.is_gone(site) {
            return Ok(());
        }
        let kind = self.kind(site)?;
        let leaving = pair_of(site).filter(|pair| pair.canary.leaves_its_address());
        match self.find(site) {
            Some(found) if !site.owner.created(&found) => {
                let mend = |restored: &mut Value| farewell::mend(site, &found, restored);
                ensure(generated::restore(kind, &found, mend))?;
            }
            Some(found) if leaving.is_some() => farewell::bequeath(site, kind, &found)?,
            Some(found) if !found.is_deleting() => return Err(Write::delete(kind, &found).into()),
            _ => {}
        }
        match leaving.filter(|_| self.0 == Router::VirtualService) {
            Some(pair) => farewell::merge_destination_rules(&pair, site, rules_kind(site)?),
            None => Ok(()),
        }
    }
}

/// None once the Canary is gone.
fn pair_of<'a>(site: &Site<'a>) -> Option<Pair<'a>> {
    (site.scene.map(Pair::of)).filter(|pair| !pair.canary.0.is_null())
}

fn is_anothers(site: &Site, found: &Object) -> bool {
    (found.annotation(names::CREATED_FOR)).is_some_and(|uid| uid != site.owner.uid)
}

fn watched(site: &Site, api_version: &str, kind: &str) -> Result<Kind, Obstacle> {
    let (api_version, kind, name) = (api_version.to_owned(), kind.to_owned(), String::new());
    Target(ObjectRef {
        api_version,
        kind,
        name,
    })
    .kind(site)
}

pub(crate) fn rules_kind(site: &Site) -> Result<Kind, Obstacle> {
    watched(site, ISTIO, "DestinationRule")
}

fn keep_destination_rules(pair: &Pair, site: &Site) -> Reaction<()> {
    let kind = rules_kind(site)?;
    for name in [
        &primary_of(&site.routing.stable_service),
        &site.routing.canary_service,
    ] {
        if site.owner.is_taken(site.view, kind, name) {
            return not_yet(format!(
                "{kind} {name} exists, and the Canary needs that name"
            ));
        }
        let (found, mut rule) = (
            site.get(kind, name),
            pair.new_object(kind, name, pair.primary.as_ref()),
        );
        rule["spec"] =
            json!({"host": name, "trafficPolicy": pair.canary.service()["trafficPolicy"]});
        ensure(
            generated::write(kind, found.as_ref(), &rule)
                .filter(|_| may_write(pair, found.as_ref())),
        )?;
    }
    Ok(())
}

/// Nothing is created for a Canary that is on its way out, as with its namespace.
fn may_write(pair: &Pair, found: Option<&Object>) -> bool {
    found.is_some() || !pair.canary.is_going()
}

/// The metadata of one of the Canary's objects. One that is its user's gets none of `role`'s.
fn blank(pair: &Pair, kind: Kind, name: &str, found: Option<&Object>, role: &str) -> Value {
    let mut object = json!({});
    if found.is_none_or(|found| pair.scene.owner.created(found)) {
        object = pair.new_object(kind, name, pair.primary.as_ref());
        let service = pair.canary.service();
        for field in ["labels", "annotations"] {
            let unmanaged = json::items(&service["unmanagedMetadata"][field]);
            for (key, value) in json::entries(&service[role][field]) {
                if key != names::CREATED_FOR && !unmanaged.iter().any(|listed| listed == key) {
                    json::set(&mut object, &["metadata", field, key], value.clone());
                }
            }
        }
    }
    for key in NOT_FOR_FLUX {
        json::set(&mut object, &["metadata", "annotations", key], "disabled");
    }
    object
}
