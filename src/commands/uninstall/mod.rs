//! `uninstall`: hands workloads back to their users, or over to a peer.
//!
//! Everything is judged before anything is changed. A label then takes each rollout from the
//! daemon, so it does not matter whether one runs.

mod clients;
mod hand_back;
mod handover;
mod judge;
mod report;
mod select;

use std::collections::{BTreeMap, HashMap};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use futures::future::join_all;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::Client;
use tokio::time::{Instant, sleep, timeout_at};
use tranche_cluster::departure::Departure;
use tranche_cluster::role::{Reaction, Unfinished, ensure};
use tranche_cluster::{Lookup, Owner, Settings, View, Write, WriteError, json, names, peers};
use tranche_domain::Peer;

use self::clients::Clients;
use self::judge::{Course, Wishes};
use self::report::{Entry, Outcome, Report};
use self::select::{Group, select};
use super::objects::all_deployments;
use crate::cli::{Global, duration, object_name};
use crate::exit::past_a_closed_pipe;
use crate::output::{self, explain};

/// For a daemon that is running to see the labels.
const HEAD_START: Duration = Duration::from_secs(2);
const LEFT_LABELLED: &str = "the daemon leaves alone what has the label tranche.dev/uninstalled, which could not be removed";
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
    if !args.dry_run && !is_refused(&entries) {
        let before = entries;
        let taken = run.take_from_the_daemon(&before).await;
        // Nothing else has been done yet, and a rollout must not be left with no controller.
        if !taken.as_ref().is_ok_and(|entries| !is_refused(entries)) {
            match run.unlabel(&before).await.context(LEFT_LABELLED) {
                Err(also) if taken.is_err() => drop(output::aside(&explain(&also))),
                undone => undone?,
            }
        }
        entries = taken?;
        if !is_refused(&entries) {
            run.carry_out(&mut entries).await;
        }
    }
    entries.sort_by_key(|it| (it.owner.namespace.clone(), it.owner.name.clone()));
    let report = Report {
        dry_run: args.dry_run,
        rollouts: entries,
    };
    past_a_closed_pipe(report.print(global.output))?;
    Ok(ExitCode::from(u8::from(!report.is_success())))
}

fn is_refused(entries: &[Entry]) -> bool {
    entries.iter().any(|it| it.outcome == Outcome::Refused)
}

/// None for whoever may not look.
async fn running_peers(client: &Client) -> Result<Vec<Peer>> {
    let mut all = all_deployments(client).await?.unwrap_or_default();
    all.retain(|it| peers::is_scaled_up(it));
    Ok(Vec::from_iter(
        all.iter().filter_map(|it| Some(peers::run_by(it)?.0)),
    ))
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

    /// Judges them again, since a release may move on until the daemon has let go.
    async fn take_from_the_daemon(&self, entries: &[Entry]) -> Result<Vec<Entry>> {
        self.label(entries).await?;
        if entries.iter().any(Entry::is_the_daemons) {
            sleep(HEAD_START).await;
        }
        let again = self.judge().await?;
        if !is_refused(&again) {
            self.label(&again).await?;
        }
        Ok(again)
    }

    async fn label(&self, entries: &[Entry]) -> Result<()> {
        let labelled = self.relabel(entries, |entry| match &entry.course {
            Course::Leave { departure, .. } => Some(Some(*departure)),
            _ => None,
        });
        labelled.await.context(self.clients.advice())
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
                ensure(view.find(owner).and_then(|found| {
                    Write::edit(owner.kind, &found, "label", |edited| {
                        let path = ["metadata", "labels", names::UNINSTALLED_LABEL];
                        json::set(edited, &path, departure.map(Departure::label));
                    })
                }))
            })
            .await
        });
        each.await.into_iter().try_for_each(|(_, done)| done)
    }

    async fn carry_out(&self, entries: &mut [Entry]) {
        let stuck = self.hand_back(entries).await;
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
    }

    /// Returns what each that has not finished in time waits for, by its UID.
    async fn hand_back(&self, entries: &[Entry]) -> HashMap<String, String> {
        let goes_back =
            |owner: &&Owner| (entries.iter()).any(|it| it.owner == **owner && it.goes_back());
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for group in &self.groups {
            let owners = group.owners.iter().filter(goes_back).cloned();
            alike.entry(&group.flags).or_default().extend(owners);
        }
        let runs = alike.into_iter().map(async |(flags, owners)| {
            let settings = Settings {
                script_namespaces: self.script_namespaces.clone(),
                ..flags.settings()
            };
            let ran = hand_back::run(&self.clients, &owners, settings, self.deadline).await;
            ran.unwrap_or_else(|error| {
                HashMap::from_iter(owners.into_iter().map(|it| (it.uid, explain(&error))))
            })
        });
        join_all(runs).await.into_iter().flatten().collect()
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
                group.flags.settings(),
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
