//! A Deployment sizes its ReplicaSets. While it is paused, or one of them was sized for another
//! number of replicas, it only follows that number. Old ReplicaSets are never trimmed.

use std::cmp::Reverse;

use serde_json::{Value, json};
use tranche_cluster::json::{self, count};
use tranche_cluster::{Kind, Object, Owner};
use tranche_test_cluster::history::Author::Cluster;
use tranche_test_cluster::json::{scaled_down, scaled_up};

use super::Chore;
use crate::api::Api;

const HASH: &str = "pod-template-hash";
const DESIRED: &str = "deployment.kubernetes.io/desired-replicas";
const MAXIMUM: &str = "deployment.kubernetes.io/max-replicas";

struct Family<'a> {
    deployment: &'a Object,
    replicas: i64,
    surge: i64,
    least_available: i64,
    new: Option<Object>,
    /// From the oldest.
    old: Vec<Object>,
}

/// The names of a pod and its ReplicaSet each add one part to the Deployment's.
pub(super) fn of_pod(pod: &Object) -> Option<Chore> {
    let name = pod.name().rsplitn(3, '-').nth(2)?;
    Some(Chore::Sync(Kind::Deployment, name.to_owned()))
}

pub(super) fn sync(api: &mut Api, deployment: &Object) {
    let family = Family::of(api, deployment);
    if !deployment.is_deleting() {
        if let Some(new) = &family.new {
            api.edit(Kind::ReplicaSet, new.name(), Cluster, |set| {
                json::copy(deployment, set, &["spec", "minReadySeconds"]);
            });
        }
        let is_outdated = |set: &Object| noted(set, DESIRED).is_some_and(|n| n != family.replicas);
        if deployment["spec"]["paused"] == true || family.active().any(is_outdated) {
            family.follow_replicas(api);
        } else if family.is_rolling() {
            family.roll(api);
        } else {
            family.recreate(api);
        }
    }
    let total = |field| family.all().map(|set| reported(set, field)).sum::<i64>();
    let status = json!({
        "observedGeneration": deployment.generation(),
        "replicas": total("replicas"),
        "readyReplicas": total("readyReplicas"),
        "availableReplicas": total("availableReplicas"),
        "updatedReplicas": family.new.as_ref().map_or(0, |new| reported(new, "replicas")),
    });
    api.set_status(Kind::Deployment, deployment.name(), Cluster, status);
}

/// Whether Kubernetes waits for ever for a resizing that it has nothing to do for. That happens when
/// a user scales to just the size that it has itself left the only ReplicaSet at.
pub fn is_stuck_scaling(api: &Api, deployment: &Object) -> bool {
    let family = Family::of(api, deployment);
    let [only] = family.active().collect::<Vec<_>>()[..] else {
        return false;
    };
    let changes = api.history.changes.iter().rev();
    let sized_by = changes
        .filter(|change| change.name() == only.name())
        .take_while(|change| size(&change.object) == size(only))
        .last();
    deployment["spec"]["paused"] != true
        && size(only) == family.replicas
        && noted(only, DESIRED).is_some_and(|noted| noted != family.replicas)
        && family
            .new
            .as_ref()
            .is_none_or(|new| new.name() != only.name())
        && sized_by.is_some_and(|change| change.author == Cluster)
}

impl<'a> Family<'a> {
    fn of(api: &Api, deployment: &'a Object) -> Family<'a> {
        let mut old = api.owned_by(Kind::ReplicaSet, deployment);
        old.sort_by(|a, b| age(a).cmp(&age(b)));
        let new = old.iter().position(|set| {
            let mut template = set["spec"]["template"].clone();
            json::remove(&mut template, &["metadata", "labels", HASH]);
            template == deployment["spec"]["template"]
        });
        let (replicas, bounds) = (
            size(deployment),
            &deployment["spec"]["strategy"]["rollingUpdate"],
        );
        let surge = scaled_up(&bounds["maxSurge"], replicas as u64) as i64;
        let unavailable = scaled_down(&bounds["maxUnavailable"], replicas as u64) as i64;
        Family {
            deployment,
            replicas,
            surge,
            least_available: (replicas - unavailable.max((surge == 0).into())).max(0),
            new: new.map(|index| old.remove(index)),
            old,
        }
    }

    fn is_rolling(&self) -> bool {
        self.deployment["spec"]["strategy"]["type"] != "Recreate"
    }

    fn all(&self) -> impl Iterator<Item = &Object> {
        self.old.iter().chain(&self.new)
    }

    fn active(&self) -> impl Iterator<Item = &Object> {
        self.all().filter(|set| size(set) > 0)
    }

    fn asked(&self) -> i64 {
        self.all().map(|set| size(set)).sum()
    }

    fn follow_replicas(&self, api: &mut Api) {
        let is_complete = |new: &Object| {
            [
                Some(size(new)),
                noted(new, DESIRED),
                Some(reported(new, "availableReplicas")),
            ] == [Some(self.replicas); 3]
        };
        if self.active().count() < 2 {
            let only = self.active().next().or(self.all().last());
            if let Some(only) = only.filter(|only| size(only) != self.replicas) {
                self.resize(api, only, self.replicas);
            }
        } else if self.new.as_ref().is_some_and(is_complete) {
            self.empty_the_old(api);
        } else if self.is_rolling() {
            self.spread(api);
        }
    }

    /// In proportion, over the replicas and the surge. The largest takes what rounding leaves.
    fn spread(&self, api: &mut Api) {
        let room = if self.replicas > 0 {
            self.replicas + self.surge
        } else {
            0
        };
        let change = room - self.asked();
        let mut sets: Vec<_> = self.active().collect();
        sets.sort_by_key(|set| age(set));
        if change > 0 {
            sets.reverse();
        }
        sets.sort_by_key(|set| Reverse(size(set)));
        let (mut left, mut sizes) = (change, Vec::new());
        for set in &sets {
            let before = noted(set, MAXIMUM)
                .unwrap_or(reported(self.deployment, "replicas"))
                .max(1);
            let fair = (2 * size(set) * room + before) / (2 * before) - size(set);
            let share = match (left, change > 0) {
                (0, _) => 0,
                (_, true) => fair.min(left),
                (_, false) => fair.max(left),
            };
            left -= share;
            sizes.push(size(set) + share);
        }
        sizes[0] += left;
        for (set, size) in sets.into_iter().zip(sizes) {
            self.resize(api, set, size.max(0));
        }
    }

    fn roll(&self, api: &mut Api) {
        let has = self.new.as_ref().map_or(0, |new| size(new));
        let grown = self
            .replicas
            .min(has + (self.replicas + self.surge - self.asked()).max(0));
        let Some(new) = &self.new else {
            return self.create(api, grown);
        };
        if grown != has
            || (has != self.replicas && noted(new, MAXIMUM) != Some(self.replicas + self.surge))
        {
            return self.resize(api, new, grown);
        }
        let available = |set: &Object| reported(set, "availableReplicas");
        let mut may_go = self.asked() - self.least_available - (has - available(new));
        if may_go <= 0
            || self
                .old
                .iter()
                .any(|set| size(set) > 0 && available(set) > size(set))
        {
            return;
        }
        let mut sizes: Vec<_> = self.old.iter().map(|set| size(set)).collect();
        for (size, set) in sizes.iter_mut().zip(&self.old) {
            let unhealthy = (*size - available(set)).clamp(0, may_go);
            (*size, may_go) = (*size - unhealthy, may_go - unhealthy);
        }
        let counted = self.all().filter(|set| size(set) > 0).map(available);
        let mut spare = (counted.sum::<i64>() - self.least_available).max(0);
        for (left, set) in sizes.into_iter().zip(&self.old) {
            let healthy = left.min(spare);
            spare -= healthy;
            if left - healthy != size(set) {
                self.resize(api, set, left - healthy);
            }
        }
    }

    fn recreate(&self, api: &mut Api) {
        self.empty_the_old(api);
        let is_gone = |set: &Object| size(set) == 0 && api.owned_by(Kind::Pod, set).is_empty();
        match &self.new {
            _ if !self.old.iter().all(is_gone) => {}
            Some(new) => self.resize(api, new, self.replicas),
            None => self.create(api, self.replicas),
        }
    }

    fn empty_the_old(&self, api: &mut Api) {
        for set in self.old.iter().filter(|set| size(set) > 0) {
            self.resize(api, set, 0);
        }
    }

    fn create(&self, api: &mut Api, size: i64) {
        let (name, spec) = (self.deployment.name(), &self.deployment["spec"]);
        let hash = format!("k{}", json::fingerprint(&spec["template"]));
        let mut template = spec["template"].clone();
        template["metadata"]["labels"][HASH] = hash.as_str().into();
        let mut set = json!({
            "metadata": {
                "name": format!("{name}-{hash}"),
                "labels": template["metadata"]["labels"],
                "ownerReferences": [Owner::of(Kind::Deployment, self.deployment).reference()],
            },
            "spec": {"template": template},
        });
        json::copy(self.deployment, &mut set, &["spec", "minReadySeconds"]);
        self.note(&mut set, size);
        // That of an earlier Deployment of this name is about to be collected.
        api.create(Kind::ReplicaSet, set, Cluster).ok();
    }

    fn resize(&self, api: &mut Api, set: &Object, size: i64) {
        api.edit(Kind::ReplicaSet, set.name(), Cluster, |set| {
            self.note(set, size)
        });
    }

    fn note(&self, set: &mut Value, size: i64) {
        set["spec"]["replicas"] = size.into();
        for (key, value) in [
            (DESIRED, self.replicas),
            (MAXIMUM, self.replicas + self.surge),
        ] {
            set["metadata"]["annotations"][key] = value.to_string().into();
        }
    }
}

fn age(set: &Object) -> (&str, &str) {
    (set.created(), set.name())
}

fn size(workload: &Value) -> i64 {
    count(&workload["spec"]["replicas"]).into()
}

fn reported(workload: &Value, field: &str) -> i64 {
    count(&workload["status"][field]).into()
}

fn noted(set: &Object, key: &str) -> Option<i64> {
    set.annotation(key)?.parse().ok()
}
