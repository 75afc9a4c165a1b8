//! What stands behind the two Services, and whether it can take more traffic.

use std::collections::BTreeSet;

use serde_json::Value;
use tranche_cluster::flagger::primary_of;
use tranche_cluster::json::{entries, items};
use tranche_cluster::role::{Reaction, ensure, not_yet};
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Kind, Object, Stakes, Write, pod};
use tranche_domain::{Promotion, Weight};

use crate::provider::Share;
use crate::{Site, generated};

/// The ready pods of a Service, by name. A dual-stack pod counts once.
pub(crate) fn ready_pods(site: &Site, service: &str) -> BTreeSet<String> {
    ready_endpoints(site, service, |endpoint| match pod_of(endpoint) {
        // A slice goes on listing a pod for a moment after it was taken away.
        Some(name) => site.get(Kind::Pod, name).filter(pod::is_live).map(|_| name),
        None => endpoint["addresses"][0].as_str(),
    })
}

/// One that is being deleted, while a proxy would still send it requests.
fn doomed_pod(site: &Site, service: &str) -> Option<String> {
    // Such a Service lists a pod for as long as it exists.
    let lists_all = site.get(Kind::Service, service)?["spec"]["publishNotReadyAddresses"] == true;
    let is_doomed = |name: &&str| site.get(Kind::Pod, name).is_some_and(|it| it.is_deleting());
    let mut doomed = ready_endpoints(site, service, |it| pod_of(it).filter(is_doomed));
    doomed.pop_first().filter(|_| !lists_all)
}

fn pod_of(endpoint: &Value) -> Option<&str> {
    endpoint["targetRef"]["name"].as_str()
}

fn ready_endpoints(
    site: &Site,
    service: &str,
    name: impl Fn(&Value) -> Option<&str>,
) -> BTreeSet<String> {
    let Some(service) = site.get(Kind::Service, service) else {
        return BTreeSet::new();
    };
    // The slices of an earlier Service of this name linger until they are collected.
    let slices = (site.view).children(Kind::EndpointSlice, service.namespace(), service.name());
    let current = (slices.iter()).filter(|slice| {
        slice
            .controller_uid()
            .is_none_or(|uid| uid == service.uid())
    });
    current
        .flat_map(|slice| items(&slice["endpoints"]))
        .filter(|endpoint| endpoint["conditions"]["ready"] != false)
        .filter_map(name)
        .map(str::to_owned)
        .collect()
}

/// Those that stay. Its slices go on listing the others for a moment after its selector changes.
pub(crate) fn staying_pods(site: &Site, service: &str) -> BTreeSet<String> {
    let mut pods = ready_pods(site, service);
    if let Some(service) = site.get(Kind::Service, service) {
        pods.retain(|name| {
            site.get(Kind::Pod, name)
                .is_none_or(|pod| selects(&service, &pod))
        });
    }
    pods
}

/// The Service that always has the stable pods.
pub(crate) fn stable_backend(site: &Site) -> String {
    let service = &site.routing.stable_service;
    if site.has_primary() {
        primary_of(service)
    } else {
        service.clone()
    }
}

pub(crate) fn only_the_canary_is_empty(site: &Site) -> bool {
    canary_is_empty(site) && !ready_pods(site, &stable_backend(site)).is_empty()
}

/// Its slices may list only a pod that has gone, a moment before they list one that has come.
pub(crate) fn canary_is_empty(site: &Site) -> bool {
    let name = &site.routing.canary_service;
    let is_coming = || {
        let service = site.get(Kind::Service, name)?;
        let mut pods = Subject::find(site.scene?)?.pods().into_iter();
        pods.find(|found| pod::is_ready(found) && selects(&service, found))
    };
    ready_pods(site, name).is_empty() && is_coming().is_none()
}

pub(crate) fn selects(service: &Object, pod: &Object) -> bool {
    entries(&service["spec"]["selector"]).all(|(key, value)| pod.label(key) == value.as_str())
}

/// Stops for a write to a route, once whichever side gains by it has the pods.
pub(crate) fn shift(site: &Site, from: Share, to: Share, write: Option<Write>) -> Reaction<()> {
    if write.is_some() && to.exceeds(from) {
        canary_can_take_more(site)?;
    }
    if write.is_some() && from.exceeds(to) && to.weight < Weight::ALL {
        stable_can_take_more(site)?;
    }
    // Asking again would not make a route take what it has refused. Going back is never given up.
    let stakes = if to.is_none() {
        Stakes::Needed
    } else {
        Stakes::Decisive
    };
    ensure(write.map(|write| Write { stakes, ..write }))
}

/// The canary's share rises only once its Service has the batch's pods. Without a Service of its
/// own, the ready batch that came before is all the evidence.
pub(crate) fn canary_can_take_more(site: &Site) -> Reaction<()> {
    let Some(scene) = site.scene.filter(|_| site.routing.has_canary_service()) else {
        return Ok(());
    };
    let service = &site.routing.canary_service;
    let release = scene.release()?;
    // The workload may have been scaled down since the batch was ready.
    let asked = Subject::find(scene).map(|found| found.reach(release).new_pods());
    let required = release.required_pods.min(asked.unwrap_or(u32::MAX)).max(1);
    let ready = staying_pods(site, service).len();
    if u32::try_from(ready).is_ok_and(|ready| ready < required) {
        return not_yet(format!(
            "Service {service} has {ready} of {required} ready endpoints"
        ));
    }
    Ok(())
}

/// Traffic does not leave a canary that answers for a stable side that cannot, unless its user
/// wants no pods there.
pub(crate) fn stable_can_take_more(site: &Site) -> Reaction<()> {
    let service = &stable_backend(site);
    let is_awaited = site.scene.is_some_and(|scene| match site.has_primary() {
        true => generated::awaits_primary(scene, site),
        false => Subject::find(scene).is_some_and(|found| found.replicas() > 0),
    });
    if is_awaited
        && staying_pods(site, service).is_empty()
        && !ready_pods(site, &site.routing.canary_service).is_empty()
    {
        let scene = site.scene.filter(|_| !site.has_primary());
        let way_out = scene.and_then(|at| Some(Subject::find(at)?.way_past_old_pods(at.release?)));
        let way_out = way_out.unwrap_or_default();
        return not_yet(format!(
            "Service {service} has no ready endpoint to take the traffic back{way_out}"
        ));
    }
    // Nothing is urgent after a promotion, and a proxy that is busy keeps what it sees for seconds.
    let release = site.scene.and_then(|scene| scene.release);
    let promoted = release.filter(|it| it.promotion == Promotion::Done && it.ended_at.is_none());
    match promoted.and_then(|_| doomed_pod(site, service)) {
        Some(pod) => not_yet(format!(
            "Service {service} still lists {pod}, which is being deleted"
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tranche_cluster::role::Scene;
    use tranche_cluster::{Cache, Owner, kruise};

    use super::*;
    use crate::samples::{named, release, rollout};

    #[test]
    fn after_a_promotion_traffic_waits_until_the_old_pods_are_unlisted() {
        let (cache, rollout) = (Cache::default(), rollout());
        let (owner, plan) = (
            Owner::of(Kind::Rollout, &rollout),
            kruise::plan(&rollout).unwrap(),
        );
        let deleted = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
        cache.insert(Kind::Pod, named("old", deleted));
        cache.insert(Kind::Pod, named("new", json!({})));
        for (ending, promotion, is_listed, lists_all, waits) in [
            ("Promoted", "Done", true, false, true),
            ("Promoted", "Done", false, false, false),
            ("Promoted", "Done", true, true, false),
            ("Aborted", "NotStarted", true, false, false),
        ] {
            let spec = json!({"spec": {"publishNotReadyAddresses": lists_all}});
            cache.insert(Kind::Service, named("web", spec));
            let old = json!({"targetRef": {"name": "old"}, "conditions": {"ready": is_listed}});
            let labels = json!({"kubernetes.io/service-name": "web"});
            let slice = json!({"metadata": {"labels": labels}, "endpoints": [old, {"targetRef": {"name": "new"}}]});
            cache.insert(Kind::EndpointSlice, named("web", slice));
            let (mut reader, release) = (cache.reader(), release(ending, promotion));
            let view = reader.view();
            let scene = Scene::new(&owner, &plan, Some(&release), &view);
            let reaction = stable_can_take_more(&Site::of(&scene).unwrap());
            assert_eq!(reaction.is_err(), waits, "{ending} {is_listed} {lists_all}");
        }
    }
}
