//! What stays of a Canary's network once the primary has gone: routes that name only the apex.

use serde_json::{Value, json};
use tranche_cluster::flagger::{Pair, primary_of};
use tranche_cluster::json::{self, items};
use tranche_cluster::role::{Reaction, ensure};
use tranche_cluster::{Kind, Object, Write, departure, names};

use super::NOT_FOR_FLUX;
use crate::Site;

/// Where each router has its lists of rules, a rule its backends, and a backend its Service.
const BACKENDS: [(&str, &str, &str); 4] = [
    ("/rules", "backendRefs", "/name"),
    ("/http", "route", "/destination/host"),
    ("/tcp", "route", "/destination/host"),
    ("", "services", "/name"),
];

/// Makes it its user's own.
pub(super) fn bequeath(site: &Site, kind: Kind, found: &Object) -> Reaction<()> {
    ensure(Write::edit(kind, found, "leave to its user", |edited| {
        point_at_the_apex(site, &mut edited["spec"]);
        departure::unmark(edited);
        json::remove(edited, &["metadata", "ownerReferences"]);
        for key in NOT_FOR_FLUX {
            json::remove(edited, &["metadata", "annotations", key]);
        }
    }))?;
    ensure(Write::disown(kind, found).filter(|_| site.tidies))
}

/// For a user's route that Flagger had overwritten, so that what we saved is not theirs.
pub(super) fn mend(site: &Site, found: &Object, restored: &mut Value) {
    let is_flaggers = |spec: &Value| {
        let mut mended = spec.clone();
        point_at_the_apex(site, &mut mended);
        mended != *spec
    };
    if !is_flaggers(&restored["spec"]) {
        return;
    }
    let applied = json::embedded(&found["metadata"]["annotations"][names::LAST_APPLIED]);
    restored["spec"] = match applied["spec"].is_object() {
        true => applied["spec"].clone(),
        false => found["spec"].clone(),
    };
    point_at_the_apex(site, &mut restored["spec"]);
}

/// Istio's rules for the two sides give way to one for the apex, if they had anything to say.
pub(super) fn merge_destination_rules(pair: &Pair, site: &Site, kind: Kind) -> Reaction<()> {
    let (apex, policy) = (
        &site.routing.stable_service,
        &pair.canary.service()["trafficPolicy"],
    );
    let sides = [&primary_of(apex), &site.routing.canary_service];
    let mut ours = sides.into_iter().filter_map(|name| pair.find(kind, name));
    let Some(rule) = ours.find(|rule| !rule.is_deleting()) else {
        return Ok(());
    };
    if policy.is_object() && site.get(kind, apex).is_none() {
        let mut merged = site.owner.new_object(kind, apex);
        merged["metadata"] = json!({"name": apex, "namespace": site.owner.namespace});
        merged["spec"] = json!({"host": apex, "trafficPolicy": policy});
        return Err(Write::create(kind, merged).into());
    }
    Err(Write::delete(kind, &rule).into())
}

/// Expects a spec that gives the target no traffic.
fn point_at_the_apex(site: &Site, spec: &mut Value) {
    let (apex, canary) = (&site.routing.stable_service, &site.routing.canary_service);
    for (rules, backends, name) in BACKENDS {
        let rules: Vec<_> = match rules {
            "" => Vec::from_iter(spec.get_mut("weighted")),
            _ => (spec.pointer_mut(rules).and_then(Value::as_array_mut))
                .map(|all| all.iter_mut().collect())
                .unwrap_or_default(),
        };
        for rule in rules.into_iter().filter(|rule| rule[backends].is_array()) {
            let mut left = items(&rule[backends]).to_vec();
            left.retain(|backend| backend.pointer(name).is_none_or(|its| its != canary));
            for its in left
                .iter_mut()
                .filter_map(|backend| backend.pointer_mut(name))
            {
                if *its == primary_of(apex) {
                    *its = json!(apex);
                }
            }
            rule[backends] = left.into();
        }
    }
}
