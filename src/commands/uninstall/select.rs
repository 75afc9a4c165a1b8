//! Which objects are meant, in groups that can be read together.

use std::collections::BTreeMap;

use anyhow::Result;
use kube::Client;
use kube::api::ListParams;
use tranche_cluster::departure::Departure;
use tranche_cluster::{Kind, Object, Owner, Settings, apis, kruise, peers};
use tranche_domain::Peer;

use super::UninstallArgs;
use crate::cli::Global;
use crate::commands::objects::all_of;

pub(super) struct Group {
    pub(super) namespace: String,
    pub(super) flags: Flags,
    pub(super) owners: Vec<Owner>,
}

/// Those of the daemon that have shaped an object, as its status shows them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Flags {
    router: String,
    tracks_configs: bool,
}

impl Flags {
    fn of(kind: Kind, found: &Object) -> Flags {
        let status = &found["status"];
        let router = status["tranche"]["router"].as_str();
        Flags {
            router: router.unwrap_or(Settings::ROUTER).to_owned(),
            tracks_configs: kind != Kind::Canary || status["trackedConfigs"].is_object(),
        }
    }

    pub(super) fn settings(&self) -> Settings {
        Settings {
            router: self.router.clone(),
            tracks_configs: self.tracks_configs,
            ..Settings::default()
        }
    }
}

/// A `TrafficRouting` goes with the last Rollout that names it.
pub(super) async fn select(
    client: &Client,
    global: &Global,
    args: &UninstallArgs,
    to: Option<Peer>,
) -> Result<Vec<Group>> {
    let list = async |kind: Kind, selector: &Option<String>| {
        let mut params = ListParams::default();
        params.label_selector.clone_from(selector);
        let is_meant = to.is_none_or(|peer| peer == peers::of_kind(kind));
        match is_meant {
            true => all_of(client, &kind.resource(), global.all_namespaces, params).await,
            false => Ok(Vec::new()),
        }
    };
    let mut chosen = Vec::new();
    for kind in apis::KINDS {
        chosen.extend(
            list(kind, &args.selector)
                .await?
                .into_iter()
                .map(|it| (kind, it)),
        );
    }
    let rollouts = list(Kind::Rollout, &None).await?;
    let matching = list(Kind::TrafficRouting, &args.selector).await?;
    for shared in list(Kind::TrafficRouting, &None).await? {
        let names_it = |it: &&Object| kruise::shared::is_named_by(&shared, it);
        let is_chosen = |it: &Object| chosen.iter().any(|(_, found)| found.uid() == it.uid());
        let users = Vec::from_iter(rollouts.iter().filter(names_it));
        let is_meant = matching.iter().any(|it| it.uid() == shared.uid())
            || users.iter().any(|it| is_chosen(it));
        let is_kruises = to.is_none()
            && users
                .iter()
                .any(|it| peers::has_peers_status(Kind::Rollout, it));
        if is_meant
            && !is_kruises
            && users
                .iter()
                .all(|it| is_chosen(it) || Departure::of(it).is_some())
        {
            chosen.push((Kind::TrafficRouting, shared));
        }
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (kind, found) in chosen {
        let key = (found.namespace().to_owned(), Flags::of(kind, &found));
        groups.entry(key).or_default().push(Owner::of(kind, &found));
    }
    let group = |((namespace, flags), owners)| Group {
        namespace,
        flags,
        owners,
    };
    Ok(groups.into_iter().map(group).collect())
}
