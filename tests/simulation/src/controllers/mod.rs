//! Models of Kubernetes' controllers, the nodes and a Gateway. Each runs a moment after a change
//! that concerns it, and reads the API server directly.

mod deployment;
mod network;
mod node;
mod own_pods;
mod replica_set;

use std::collections::BTreeSet;

use tranche_cluster::json::items;
use tranche_cluster::{Kind, Object};
use tranche_test_cluster::history::Author;

pub use self::deployment::is_stuck_scaling;
pub use self::node::{BROKEN, crash};
use crate::agenda::{Agenda, Millis, Task};
use crate::api::{Api, Notice, kind_of};

const WORKLOADS: [Kind; 7] = [
    Kind::Deployment,
    Kind::ReplicaSet,
    Kind::StatefulSet,
    Kind::DaemonSet,
    Kind::CloneSet,
    Kind::AdvancedStatefulSet,
    Kind::AdvancedDaemonSet,
];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chore {
    Sync(Kind, String),
    /// By UID, as a StatefulSet uses a name again.
    StartPod(String),
    StopPod(String),
    Endpoints,
    Gateway,
    CollectGarbage,
}

pub struct Controllers {
    /// The most that one takes to notice a change.
    latency: Millis,
    due: BTreeSet<Chore>,
}

impl Controllers {
    pub fn new(latency: Millis) -> Controllers {
        Controllers {
            latency,
            due: BTreeSet::new(),
        }
    }

    pub fn notice(&mut self, notice: &Notice, agenda: &mut Agenda) {
        let Notice {
            kind,
            object,
            deleted,
        } = notice;
        let owners = items(&object["metadata"]["ownerReferences"]).iter();
        let owners =
            owners.map(|owner| (kind_of(owner), owner["name"].as_str().unwrap_or_default()));
        let synced = owners
            .chain([(*kind, object.name())])
            .filter(|(kind, _)| WORKLOADS.contains(kind));
        let mut chores: Vec<_> = synced
            .map(|(kind, name)| Chore::Sync(kind, name.to_owned()))
            .collect();
        match kind {
            Kind::Pod | Kind::Service => chores.push(Chore::Endpoints),
            Kind::HttpRoute => chores.push(Chore::Gateway),
            _ => {}
        }
        match (kind, deleted) {
            (Kind::Pod, false) if object.is_deleting() => {
                chores.push(Chore::StopPod(object.uid().into()))
            }
            (Kind::Pod, false) if object["status"].is_null() => {
                chores.push(Chore::StartPod(object.uid().into()))
            }
            // It may have been the last one that `Recreate` was waiting for.
            (Kind::Pod, true) => chores.extend(deployment::of_pod(object)),
            (_, true) => chores.push(Chore::CollectGarbage),
            _ => {}
        }
        for chore in chores {
            let delay = match chore {
                Chore::StartPod(_) => 20..=1500,
                Chore::StopPod(_) => 100..=2000,
                _ => 1..=self.latency,
            };
            if self.due.insert(chore.clone()) {
                agenda.after(delay, Task::Chore(chore));
            }
        }
    }

    pub fn run(&mut self, chore: &Chore, api: &mut Api) {
        self.due.remove(chore);
        match chore {
            Chore::Sync(kind, name) => match (kind, api.get(*kind, name)) {
                (_, None) => {}
                (Kind::Deployment, Some(found)) => deployment::sync(api, &found),
                (Kind::ReplicaSet, Some(found)) => replica_set::sync(api, &found),
                (_, Some(found)) => own_pods::sync(api, *kind, &found),
            },
            Chore::StartPod(uid) => node::start(api, uid),
            Chore::StopPod(uid) => node::stop(api, uid),
            Chore::Endpoints => network::list_endpoints(api),
            Chore::Gateway => network::accept_routes(api),
            Chore::CollectGarbage => collect_garbage(api),
        }
    }
}

fn collect_garbage(api: &mut Api) {
    let is_orphan = |api: &Api, object: &Object| {
        let owners = items(&object["metadata"]["ownerReferences"]);
        let exists = |owner| {
            api.all(kind_of(owner))
                .any(|found| found.uid() == owner["uid"])
        };
        !owners.is_empty() && !owners.iter().any(exists)
    };
    for kind in api.kinds() {
        let orphans: Vec<_> = api
            .all(kind)
            .filter(|found| is_orphan(api, found))
            .cloned()
            .collect();
        for orphan in orphans {
            api.delete(kind, orphan.name(), Author::Cluster);
        }
    }
}
