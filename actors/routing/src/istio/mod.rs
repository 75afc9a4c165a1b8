//! Istio: the user's own VirtualService and DestinationRule, edited in place.

mod restore;
mod rules;
mod subset;

use serde_json::Value;
use tranche_cluster::role::Reaction;
use tranche_cluster::{Kind, json, names};
use tranche_domain::{ObjectRef, Traffic};

use self::rules::Hosts;
pub(crate) use self::subset::DestinationRule;
use crate::Site;
use crate::custom::{Edited, Note, Target};
use crate::provider::{Obstacle, Provider, Share, or_withdraw, unusable};

pub(crate) fn target(kind: &str, version: &str, name: &str) -> Target {
    Target(ObjectRef {
        api_version: format!("{}/{version}", names::ISTIO),
        kind: kind.to_owned(),
        name: name.to_owned(),
    })
}

pub(crate) struct VirtualService(Target);

impl VirtualService {
    pub(crate) fn new(version: &str, name: &str) -> VirtualService {
        VirtualService(target("VirtualService", version, name))
    }

    pub(crate) fn watched(&self, site: &Site) -> Option<Kind> {
        self.0.kind(site).ok()
    }

    /// The object, and its data without our edits.
    fn usable<'a>(&self, site: &'a Site) -> Result<(Edited<'a>, Value), Obstacle> {
        let found = self.0.get(site)?;
        let own = own(site, &found);
        if !hosts(site).has_stable(&own["spec"]) {
            let service = &site.routing.stable_service;
            return unusable(format!(
                "no rule of {} sends requests to Service {service}",
                self.0
            ));
        }
        Ok((found, own))
    }
}

impl Provider for VirtualService {
    fn initialize(&self, site: &Site) -> Result<(), Obstacle> {
        self.usable(site).map(drop)
    }

    fn shortfall(&self, site: &Site, traffic: &Traffic) -> Option<String> {
        traffic.matches.first()?;
        let (_, own) = self.usable(site).ok()?;
        let mut matches = traffic.matches.iter();
        let index = matches.position(|selects| !hosts(site).can_select(&own["spec"], selects))?;
        Some(format!(
            "matches[{index}] fits no http rule by which {} sends requests to Service {}",
            self.0, site.routing.stable_service
        ))
    }

    fn caution(&self, site: &Site) -> Option<String> {
        let (_, own) = self.usable(site).ok()?;
        if !site.routing.has_canary_service() && site.subsets().next().is_none() {
            return Some(
                "no DestinationRule is listed, so the subset canary is yours to define".into(),
            );
        }
        (hosts(site).has_unweighed_rules(&own["spec"])).then(|| {
            format!(
                "weights do not apply to the rules of {} that have a match",
                self.0
            )
        })
    }

    fn ensure_routes(&self, site: &Site, traffic: &Traffic) -> Reaction<()> {
        let (found, own) = or_withdraw(self, site, self.usable(site))?;
        let notes = found.later_notes();
        let added = |note: &'_ Note| {
            restore::changes(&note.before["spec"]["http"], &note.after["spec"]["http"])
                .0
                .into_iter()
                .cloned()
                .collect::<Vec<_>>()
        };
        let later: Vec<_> = notes.iter().flat_map(added).collect();
        let mut wanted = own.clone();
        json::set(
            &mut wanted,
            &["spec"],
            hosts(site).steered(&own["spec"], traffic, &later),
        );
        found.set(&own, &wanted, traffic.into())
    }

    fn share(&self, site: &Site) -> Share {
        self.0.share(site)
    }

    fn finalise(&self, site: &Site) -> Reaction<()> {
        (self.0.find(site)?).map_or(Ok(()), |found| found.restore(&own(site, &found)))
    }
}

fn own(site: &Site, found: &Edited) -> Value {
    let (mut own, note) = (found.data(), found.note.clone().unwrap_or_default());
    if let Some(spec) = own.get_mut("spec") {
        hosts(site).restore(spec, &note.before["spec"], &note.after["spec"]);
    }
    own
}

fn hosts<'a>(site: &Site<'a>) -> Hosts<'a> {
    Hosts {
        namespace: &site.owner.namespace,
        stable: &site.routing.stable_service,
        canary: site
            .routing
            .has_canary_service()
            .then_some(&site.routing.canary_service),
    }
}
