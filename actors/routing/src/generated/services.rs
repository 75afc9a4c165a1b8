//! The three Services: one for each side, and the apex that clients know.

use serde_json::{Value, json};
use tranche_cluster::flagger::{Pair, primary_of};
use tranche_cluster::json::{self, items};
use tranche_cluster::role::{Reaction, Scene, ensure, not_yet};
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Action, Kind, Object, Write, generated};
use tranche_domain::{ProblemKind, Route, Router, Weight};

use super::{blank, farewell, is_anothers, may_write};
use crate::backends::ready_pods;
use crate::provider::{Obstacle, Share};
use crate::{Site, twin};

const SIDECARS: [&str; 2] = ["istio-proxy", "envoy"];

fn backends(site: &Site) -> [String; 2] {
    [
        primary_of(&site.routing.stable_service),
        site.routing.canary_service.clone(),
    ]
}

pub(crate) fn verify(scene: &Scene, site: &Site) -> Result<(), Obstacle> {
    let apex = site.get(Kind::Service, &site.routing.stable_service);
    let mut taken = backends(site)
        .into_iter()
        .filter(|name| scene.owner.is_taken(scene.view, Kind::Service, name));
    match taken.next().or(apex
        .filter(|found| is_anothers(site, found))
        .map(|found| found.name().to_owned()))
    {
        Some(name) => {
            let why = format!("Service {name} already exists, and the Canary needs that name");
            Err(ProblemKind::ServiceUnusable.because(why).into())
        }
        None => Ok(()),
    }
}

pub(super) fn keep_backends(pair: &Pair, site: &Site) -> Reaction<()> {
    for (name, role) in backends(site).iter().zip(["primary", "canary"]) {
        if site.owner.is_taken(site.view, Kind::Service, name) {
            return not_yet(format!("Service {name} belongs to somebody else"));
        }
        ensure(write(pair, site, name, role, role == "canary"))?;
    }
    Ok(())
}

/// It moves to the primary only once that has endpoints, unless it has none to lose.
pub(super) fn keep_apex(pair: &Pair, site: &Site) -> Reaction<()> {
    let [primary, _] = backends(site);
    let apex = &site.routing.stable_service;
    let write = apex_write(pair, site, !apex_share(site).is_none());
    let is_missing = site.get(Kind::Service, apex).is_none();
    let is_early = !pair.scene.is_set_up && write.is_some() && !is_missing;
    if is_early && ready_pods(site, &primary).is_empty() {
        return not_yet(format!("Service {primary} has no ready endpoint"));
    }
    ensure(write)?;
    if !pair.scene.is_set_up && ready_pods(site, apex).is_disjoint(&ready_pods(site, &primary)) {
        return not_yet(format!("Service {apex} lacks the primary's pods"));
    }
    Ok(())
}

/// Where the apex is the only router, it selects the target while that has all the traffic.
pub(super) fn apex_write(pair: &Pair, site: &Site, to_target: bool) -> Option<Write> {
    let mut service = wanted(pair, site, &site.routing.stable_service, "apex", to_target);
    if let Some((_, wanted)) = service.as_mut().filter(|_| to_target) {
        let all = Share {
            weight: Weight::ALL,
            matches: false,
        };
        json::set(wanted, &super::SHARE, json!(all).to_string());
    }
    let write = service.and_then(|(found, wanted)| finish(pair, found, &wanted));
    write.filter(|_| to_target || !repair_would_empty_apex(pair, site))
}

/// Such a repair is left out, not waited for: a release may be on its way to mend the primary.
fn repair_would_empty_apex(pair: &Pair, site: &Site) -> bool {
    let ([primary, target], apex) = (backends(site), &site.routing.stable_service);
    let serves = |service: &str| !ready_pods(site, service).is_empty();
    pair.scene.is_set_up
        && site.get(Kind::Service, apex).is_some()
        && apex_share(site).is_none()
        && (pair.primary.iter()).any(|found| found.replicas() > 0)
        && !serves(&primary)
        && (serves(apex) || serves(&target))
}

pub(super) fn apex_share(site: &Site) -> Share {
    let is_router = matches!(
        site.routing.routes[..],
        [Route::Generated {
            router: Router::Service,
            ..
        }]
    );
    let apex = site
        .get(Kind::Service, &site.routing.stable_service)
        .filter(|_| is_router);
    let has_all = apex.is_some_and(|apex| json::at(&apex, &super::SHARE).is_string());
    Share {
        weight: if has_all { Weight::ALL } else { Weight::NONE },
        matches: false,
    }
}

/// Done when it has the target's pods. One that we created goes on to the end like that.
pub(super) fn restore_apex(pair: &Pair, site: &Site) -> Reaction<()> {
    let name = &site.routing.stable_service;
    let Some(apex) = site.get(Kind::Service, name) else {
        return Ok(());
    };
    let own_value = |edited: &mut Value| {
        if let Ok((key, value)) = pair.label()
            && edited["spec"]["selector"][&key] == primary_of(&value)
        {
            edited["spec"]["selector"][&key] = json!(value);
        }
    };
    if site.owner.created(&apex) {
        ensure(Write::edit(Kind::Service, &apex, "restore", own_value))?;
    } else {
        ensure(generated::restore(Kind::Service, &apex, own_value))?;
        pair.scene.disown(Kind::Service, &apex)?;
    }
    // Its own selector may match the pods of both.
    let [primarys, targets] = backends(site).map(|side| ready_pods(site, &side));
    let its = ready_pods(site, name);
    if its.is_disjoint(&targets) && !its.is_disjoint(&primarys) && !targets.is_empty() {
        return not_yet(format!("Service {name} has only the primary's pods"));
    }
    Ok(())
}

pub(super) fn remove(pair: &Pair, site: &Site) -> Reaction<()> {
    (backends(site).iter()).try_for_each(|name| twin::remove(site, Kind::Service, name))?;
    let apex = &site.routing.stable_service;
    match pair.find(Kind::Service, apex) {
        Some(found) if pair.canary.leaves_its_address() => {
            farewell::bequeath(site, Kind::Service, &found)
        }
        _ => twin::remove(site, Kind::Service, apex),
    }
}

fn write(pair: &Pair, site: &Site, name: &str, role: &str, to_target: bool) -> Option<Write> {
    let (found, wanted) = wanted(pair, site, name, role, to_target)?;
    finish(pair, found, &wanted)
}

fn finish(pair: &Pair, found: Option<Object>, wanted: &Value) -> Option<Write> {
    let mut write = generated::write(Kind::Service, found.as_ref(), wanted)
        .filter(|_| may_write(pair, found.as_ref()))?;
    // A cluster IP cannot change.
    if let (Action::Create(service), true) =
        (&mut write.action, pair.canary.service()["headless"] == true)
    {
        json::set(service, &["spec", "clusterIP"], "None");
    }
    Some(write)
}

/// With the Service as it is. None if the workloads or the Canary are gone.
fn wanted(
    pair: &Pair,
    site: &Site,
    name: &str,
    role: &str,
    to_target: bool,
) -> Option<(Option<Object>, Value)> {
    let (key, value) = pair.label().ok().filter(|_| !pair.canary.0.is_null())?;
    let found = site.get(Kind::Service, name);
    let mut service = blank(pair, Kind::Service, name, found.as_ref(), role);
    let pods = pair
        .primary
        .as_ref()
        .filter(|_| !to_target)
        .or(pair.target.as_ref());
    let mut ports = ports(pair, pods);
    if found.as_ref().is_none_or(|found| site.owner.created(found)) {
        json::set(&mut service, &["metadata", "labels", &key], name);
        json::set(
            &mut service,
            &["spec", "trafficDistribution"],
            pair.canary.service()["trafficDistribution"].clone(),
        );
    }
    for port in &mut ports {
        let mut own = found
            .iter()
            .flat_map(|found| items(&found["spec"]["ports"]));
        let same = own.find(|its| its["name"] == port["name"] || its["port"] == port["port"]);
        port["nodePort"] = same.map(|its| its["nodePort"].clone()).unwrap_or_default();
    }
    json::set(
        &mut service,
        &["spec", "selector", &key],
        if to_target { value } else { primary_of(&value) },
    );
    json::set(&mut service, &["spec", "ports"], ports);
    Some((found, service))
}

fn ports(pair: &Pair, pods: Option<&Subject>) -> Vec<Value> {
    let (service, number) = (pair.canary.service(), pair.canary.port());
    let text = |field: &str| json::text(&service[field]);
    let is_given = |target: &&Value| !target.is_null() && **target != 0 && **target != "";
    let target = Some(&service["targetPort"])
        .filter(is_given)
        .cloned()
        .unwrap_or(json!(number));
    let main = json!({
        "name": text("portName").unwrap_or("http"),
        "protocol": "TCP",
        "appProtocol": text("appProtocol"),
        "port": number,
        "targetPort": target,
    });
    let mut all = vec![main];
    let searched = pods.filter(|_| service["portDiscovery"] == true);
    for container in searched
        .iter()
        .flat_map(|pods| items(&pods.object["spec"]["template"]["spec"]["containers"]))
    {
        let owner = container["name"].as_str().unwrap_or_default();
        for (index, port) in items(&container["ports"]).iter().enumerate() {
            let (name, number) = (port["name"].as_str(), &port["containerPort"]);
            let name = name.map_or_else(|| format!("tcp-{owner}-{index}"), str::to_owned);
            let is_known = *number == target
                || target == name
                || all
                    .iter()
                    .any(|its| its["port"] == *number || its["name"] == name);
            if !is_known && !SIDECARS.contains(&owner) {
                all.push(json!({"name": name, "protocol": port["protocol"], "port": number, "targetPort": number}));
            }
        }
    }
    all
}
