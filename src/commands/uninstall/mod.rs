//! `uninstall`: hands workloads back to their users, or over to a peer.
//!
//! Everything is judged before anything is changed. A label then takes each rollout from the
//! daemon, so it does not matter whether one runs.

mod clients;
mod hand_back;
mod handover;
mod judge;
mod report;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::Client;
use kube::api::ListParams;
use tokio::time::{Instant, sleep, timeout_at};
use tranche_cluster::departure::Departure;
use tranche_cluster::role::{Reaction, Unfinished, ensure};
use tranche_cluster::{
    Kind, Lookup, Object, Owner, Settings, View, Write, WriteError, apis, json, kruise, names,
    peers,
};
use tranche_domain::Peer;

use self::clients::Clients;
use self::judge::{Course, Wishes};
use self::report::{Entry, Outcome, Report};
use super::{all_of, refusal};
use crate::cli::{Global, duration, object_name};
use crate::output::explain;

/// For a daemon that is running to see the labels.
const HEAD_START: Duration = Duration::from_secs(2);
const GROUPS_AT_ONCE: usize = 8;

#[derive(Args)]
pub struct UninstallArgs {
    /// Leave this controller's objects for it to go on with, instead of handing workloads back
    #[arg(long, value_name = "PEER")]
    to: Option<PeerName>,
    /// Only the Rollouts and Canaries with these labels
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// What to do with a revision that has not passed its gates
    #[arg(long, value_name = "WHAT", default_value = "refuse")]
    unreleased: Unreleased,
    /// The installation whose admission is to let the changes pass
    #[arg(long, value_name = "NAME", default_value = names::USUAL_NAME, value_parser = object_name)]
    instance: String,
    /// The daemon's own flag of that name, if it has one
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    script_namespace: Option<String>,
    /// How long to wait for pods and routes
    #[arg(long, default_value = "10m", value_parser = duration)]
    timeout: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
enum PeerName {
    Kruise,
    Flagger,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Unreleased {
    /// Change nothing at all
    Refuse,
    /// Give the workload its stable template back
    Undo,
    /// Let it roll out
    Ship,
}

/// The objects of one namespace that the same flags of the daemon have shaped.
struct Group {
    namespace: String,
    settings: Settings,
    owners: Vec<Owner>,
}

struct Run {
    clients: Clients,
    wishes: Wishes,
    groups: Vec<Group>,
    script_namespaces: Vec<String>,
    deadline: Instant,
}

pub async fn uninstall(global: &Global, args: UninstallArgs) -> Result<ExitCode> {
    let to = args.to.map(|name| match name {
        PeerName::Kruise => Peer::Kruise,
        PeerName::Flagger => Peer::Flagger,
    });
    let clients = Clients::find(global, &args.instance).await?;
    let run = Run {
        groups: select(&clients.reading, global, &args, to).await?,
        wishes: Wishes {
            to,
            unreleased: args.unreleased,
            is_installed: clients.is_installed,
            running: running_peers(&clients.reading).await?,
        },
        script_namespaces: match &args.script_namespace {
            Some(chosen) => vec![chosen.clone()],
            None => vec![clients.namespace.clone(), names::KRUISE_NAMESPACE.into()],
        },
        deadline: Instant::now() + args.timeout,
        clients,
    };
    let mut entries = run.judge().await?;
    let is_refused = |entries: &[Entry]| entries.iter().any(|it| it.outcome == Outcome::Refused);
    if !args.dry_run && !is_refused(&entries) {
        if run.label(&entries).await? {
            sleep(HEAD_START).await;
            // A release may have moved on until the daemon let go.
            let before = std::mem::replace(&mut entries, run.judge().await?);
            if is_refused(&entries) {
                run.unlabel(&before).await?;
            }
        }
        if !is_refused(&entries) {
            run.label(&entries).await?;
            run.carry_out(&mut entries).await?;
        }
    }
    entries.sort_by_key(|it| (it.owner.namespace.clone(), it.owner.name.clone()));
    let report = Report {
        dry_run: args.dry_run,
        rollouts: entries,
    };
    report.print(global.output)?;
    Ok(ExitCode::from(u8::from(!report.is_success())))
}

/// None for whoever may not look.
async fn running_peers(client: &Client) -> Result<Vec<Peer>> {
    let resource = Kind::Deployment.resource();
    let mut all = match all_of(client, &resource, true, ListParams::default()).await {
        Err(error) if refusal(&error).is_some() => Vec::new(),
        listed => listed?,
    };
    all.retain(|it| peers::is_scaled_up(it));
    Ok(Vec::from_iter(
        all.iter().filter_map(|it| Some(peers::run_by(it)?.0)),
    ))
}

/// A `TrafficRouting` goes with the last Rollout that names it.
async fn select(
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
        let names_it = |it: &&Object| {
            let plan = kruise::plan(it)
                .ok()
                .filter(|_| it.namespace() == shared.namespace());
            plan.is_some_and(|plan| plan.shared_routes.as_deref() == Some(shared.name()))
        };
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
        let status = &found["status"];
        let router = status["tranche"]["router"]
            .as_str()
            .unwrap_or(Settings::ROUTER);
        let tracks_configs = kind != Kind::Canary || status["trackedConfigs"].is_object();
        let key = (
            found.namespace().to_owned(),
            router.to_owned(),
            tracks_configs,
        );
        groups.entry(key).or_default().push(Owner::of(kind, &found));
    }
    let group = |((namespace, router, tracks_configs), owners)| Group {
        settings: Settings {
            router,
            tracks_configs,
            ..Settings::default()
        },
        namespace,
        owners,
    };
    Ok(groups.into_iter().map(group).collect())
}

impl Run {
    async fn judge(&self) -> Result<Vec<Entry>> {
        let each = self.for_each(async |lookup, owner| {
            let look = |view: &View| Some(Entry::of(owner, self.wishes.judge(view, owner)?));
            Ok(lookup.look(look).await?)
        });
        let entries: Result<Vec<_>> = each.await.into_iter().map(|(_, entry)| entry).collect();
        Ok(entries?.into_iter().flatten().collect())
    }

    /// Returns whether any was new.
    async fn label(&self, entries: &[Entry]) -> Result<bool> {
        self.relabel(entries, |entry| match &entry.course {
            Course::Leave { departure, .. } => Some(Some(*departure)),
            _ => None,
        })
        .await?;
        Ok(entries.iter().any(Entry::is_the_daemons))
    }

    async fn unlabel(&self, entries: &[Entry]) -> Result<()> {
        self.relabel(entries, |entry| entry.is_the_daemons().then_some(None))
            .await
    }

    async fn relabel(
        &self,
        entries: &[Entry],
        label: impl Fn(&Entry) -> Option<Option<Departure>>,
    ) -> Result<()> {
        let each = self.for_each(async |lookup, owner| {
            let Some(departure) = entries
                .iter()
                .find(|it| it.owner == *owner)
                .and_then(&label)
            else {
                return Ok(());
            };
            self.settle(lookup, |view| {
                let found = view.get(owner.kind, &owner.namespace, &owner.name);
                ensure(found.and_then(|found| {
                    Write::edit(owner.kind, &found, "label", |edited| {
                        let path = ["metadata", "labels", names::UNINSTALLED_LABEL];
                        json::set(edited, &path, departure.map(Departure::label));
                    })
                }))
            })
            .await
        });
        let done = each.await.into_iter().try_for_each(|(_, done)| done);
        done.context(self.clients.advice())
    }

    async fn carry_out(&self, entries: &mut [Entry]) -> Result<()> {
        let going_back = entries
            .iter()
            .filter(|it| it.goes_back())
            .map(|it| it.owner.clone());
        let stuck = hand_back::run(
            &self.clients,
            going_back.collect(),
            &self.script_namespaces,
            self.deadline,
        )
        .await?;
        let each = self.for_each(async |lookup, owner| {
            if let Some(why) = stuck.get(&owner.uid) {
                bail!("{why}");
            }
            let Some(entry) = entries.iter().find(|it| it.owner == *owner) else {
                return Ok(());
            };
            let now = Timestamp::now();
            let next = |view: &View| match &entry.course {
                Course::Leave {
                    departure: Departure::Back(_),
                    ..
                } => hand_back::tidy(view, owner),
                Course::Leave {
                    departure: Departure::To(_),
                    ..
                } => handover::begin(view, owner, now),
                Course::Complete { .. } => {
                    handover::complete(view, owner, now, self.clients.is_installed)
                }
                Course::Stay { .. } | Course::Refuse { .. } => Ok(()),
            };
            self.settle(lookup, next).await
        });
        for (owner, done) in each.await {
            let entry = entries.iter_mut().find(|it| it.owner == *owner);
            entry
                .into_iter()
                .for_each(|entry| entry.end(done.as_ref().err().map(explain)));
        }
        Ok(())
    }

    /// Each group reads the cluster afresh, once.
    async fn for_each<T>(
        &self,
        act: impl AsyncFn(&mut Lookup, &Owner) -> Result<T>,
    ) -> Vec<(&Owner, Result<T>)> {
        let of_group = async |index: usize| {
            let (mut all, Some(group)) = (Vec::new(), self.groups.get(index)) else {
                return Vec::new();
            };
            let lookup = Lookup::new(
                self.clients.reading.clone(),
                group.settings.clone(),
                &group.namespace,
            );
            let mut lookup = lookup.thorough().writing_by(self.clients.writing.clone());
            for owner in &group.owners {
                all.push((owner, act(&mut lookup, owner).await));
            }
            all
        };
        let each = stream::iter(0..self.groups.len()).map(of_group);
        each.buffered(GROUPS_AT_ONCE).concat().await
    }

    /// Makes the writes that are asked for, until there is none.
    async fn settle(
        &self,
        lookup: &mut Lookup,
        next: impl Fn(&View) -> Reaction<()>,
    ) -> Result<()> {
        let work = async {
            loop {
                match lookup.look(&next).await? {
                    Ok(()) => return Ok(()),
                    Err(Unfinished::Write(write)) => match lookup.apply(&write).await {
                        Ok(()) | Err(WriteError::Stale) => {}
                        Err(error) => bail!(error),
                    },
                    Err(
                        Unfinished::NotYet(why)
                        | Unfinished::Unconfirmed(why, _)
                        | Unfinished::Failed(why),
                    ) => bail!(why),
                }
            }
        };
        // What has come to its end in time still gets its last writes.
        let deadline = self.deadline.max(Instant::now() + Duration::from_secs(30));
        timeout_at(deadline, work)
            .await
            .context("the API server does not answer in time")?
    }
}
