//! Runs the daemon's own actors for the rollouts that go back, from their checkpoints and on a log
//! that lasts only as long as this does.

use std::collections::{BTreeSet, HashMap};

use actix::Actor;
use anyhow::{Context, Result};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, timeout_at};
use tranche_analysis::Instruments;
use tranche_cluster::role::{Reaction, ensure};
use tranche_cluster::{
    Cache, Fence, Fleet, Kind, Object, Owner, Settings, View, Write, Writer, apis, json, names,
    peers, watch_kinds, workloads,
};
use tranche_domain::Policy;
use tranche_outbound::Outbound;
use tranche_rollout::{Announcer, Meters, Registry, Services};
use tranche_store::Log;

use super::clients::Clients;
use crate::daemon::script_runner;

/// Each takes some twenty watches.
const MOST_NAMESPACES_APART: usize = 4;

/// Returns what each that has not finished in time waits for, by its UID.
pub(super) async fn run(
    clients: &Clients,
    owners: &[Owner],
    settings: Settings,
    deadline: Instant,
) -> Result<HashMap<String, String>> {
    if owners.is_empty() {
        return Ok(HashMap::new());
    }
    let cache = Cache::lean(Settings {
        fleet: fleet(owners),
        ..settings
    });
    // Ours may be gone, and are not needed.
    let kinds = Kind::ALL
        .into_iter()
        .filter(|kind| kind.names().0 != "tranche.dev");
    let watching = timeout_at(
        deadline,
        watch_kinds(&clients.reading, &cache, &Vec::from_iter(kinds)),
    )
    .await;
    watching.context("cannot list everything that the daemon does, in time")?;
    let dir = tempfile::tempdir().context("cannot make a temporary folder")?;
    let (fatal, mut failures) = unbounded_channel();
    let services = Services {
        log: Log::open(dir.path())?,
        records_states: false,
        client: clients.reading.clone(),
        cache: cache.clone(),
        writer: Writer::new(clients.writing.clone(), cache.clone()),
        fence: Fence::default(),
        instruments: Instruments {
            cache: cache.clone(),
            outbound: Outbound::new(clients.reading.clone()),
            metrics_server: String::new(),
        },
        announcer: Announcer::silent(),
        meters: Meters::default(),
        defaults: Policy::default(),
        script_runner,
        fatal,
    };
    let _registry = Registry::new(services).start();
    let mut reader = cache.reader();
    loop {
        let view = reader.view();
        let left = owners
            .iter()
            .filter_map(|it| Some((it.uid.clone(), unfinished(&view, it)?)));
        let left: HashMap<_, _> = left.collect();
        if left.is_empty() || Instant::now() >= deadline {
            return Ok(left);
        }
        tokio::select! {
            _ = timeout_at(deadline, reader.changed()) => {}
            Some(error) = failures.recv() => return Err(error).context("cannot keep a temporary log"),
        }
    }
}

fn fleet(owners: &[Owner]) -> Fleet {
    let namespaces = BTreeSet::from_iter(owners.iter().map(|it| it.namespace.clone()));
    let lacks = |kind| (owners.iter()).all(|it| peers::of_kind(it.kind) != peers::of_kind(kind));
    Fleet {
        visible: match namespaces.len() <= MOST_NAMESPACES_APART {
            true => namespaces.into_iter().collect(),
            false => Vec::new(),
        },
        without_kruise: lacks(Kind::Rollout),
        without_flagger: lacks(Kind::Canary),
        leaving: Some(owners.iter().map(|it| it.uid.clone()).collect()),
        ..Fleet::default()
    }
}

/// Its status says why.
fn unfinished(view: &View, owner: &Owner) -> Option<String> {
    let found: Object = view.get(owner.kind, &owner.namespace, &owner.name)?;
    let status = &found["status"];
    let is_done = match owner.kind {
        Kind::TrafficRouting => !found.has_finalizer(names::SHARED_ROUTING_FINALIZER),
        kind => {
            let has_let_go = status["phase"] == "Disabled" || status["phase"] == "Terminated";
            has_let_go && !found.has_finalizer(apis::finalizer(kind))
        }
    };
    let message = status["message"]
        .as_str()
        .or(status["tranche"]["message"].as_str());
    (!is_done).then(|| {
        format!(
            "not finished in time: {}",
            message.unwrap_or("it has no status")
        )
    })
}

/// Afterwards: takes off what a Rollout that is disabled leaves, so that no webhook is called.
pub(super) fn tidy(view: &View, owner: &Owner) -> Reaction<()> {
    let rollout = view.get(owner.kind, &owner.namespace, &owner.name);
    let Some((kind, workload)) =
        rollout.and_then(|found| apis::workload_of(view, owner.kind, &found))
    else {
        return Ok(());
    };
    let manager = workloads::manager_of(view, kind, workload.namespace(), workload.name());
    if manager.is_some_and(|(_, first)| first.uid() != owner.uid) {
        return Ok(());
    }
    ensure(Write::edit(kind, &workload, "unlabel", |edited| {
        for label in [names::WORKLOAD_TYPE_LABEL, names::STABLE_REVISION_LABEL] {
            json::remove(edited, &["metadata", "labels", label]);
        }
    }))?;
    ensure(Write::disown(kind, &workload))
}
