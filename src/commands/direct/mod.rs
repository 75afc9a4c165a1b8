//! `abort --direct`: the first move of an abort, made without the daemon and without admission.
//!
//! The note in status comes before any route is touched, so that no daemon undoes the change. From
//! then on each pass reads everything afresh, and makes one write that the providers ask for.

mod judge;
mod report;
mod rights;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use jiff::Timestamp;
use kube::Client;
use tokio::time::{Instant, sleep, timeout};
use tranche_cluster::command::CommandVerb;
use tranche_cluster::direct_abort::{self, LONGEST_TEXT};
use tranche_cluster::role::Scene;
use tranche_cluster::{Kind, Lookup, Object, Owner, Settings, Write, WriteError};
use tranche_domain::{DirectAbort, State};
use tranche_routing::Withdrawal;

use self::judge::{Next, Situation};
use self::report::Report;
use super::objects::{get, read};
use super::{one_namespace, steer, summary};
use crate::cli::{Global, SteerArgs};
use crate::connect;
use crate::exit::{UsageOrConnection, past_a_closed_pipe};

/// For a daemon that is running after all to see the note before it sees a route change.
const HEAD_START: Duration = Duration::from_secs(2);
const BETWEEN_READS: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct AbortArgs {
    #[command(flatten)]
    steer: SteerArgs,
    /// Edit the routes yourself, for when the daemon or admission is down. It is recorded afterwards
    #[arg(long)]
    direct: bool,
}

pub async fn abort(
    global: &Global,
    AbortArgs {
        steer: args,
        direct,
    }: AbortArgs,
) -> Result<()> {
    if !direct {
        return steer(global, CommandVerb::Abort, args).await;
    }
    one_namespace(global)?;
    if (args.reason.iter()).any(|reason| reason.chars().count() > LONGEST_TEXT) {
        bail!(UsageOrConnection("a reason has at most 1,000 characters"));
    }
    let client = connect::client(global).await?;
    let start = async { tokio::join!(get(&client, &args.name), connect::who_am_i(&client)) };
    let (found, user) = (timeout(args.timeout, start).await)
        .context(UsageOrConnection("the API server does not answer"))?;
    let (kind, rollout) = found?;
    let mut run = Run {
        report: Report::new(kind, &rollout, global.flags(rollout.namespace())),
        owner: Owner::of(kind, &rollout),
        // An emergency does not wait for a name.
        user: user.unwrap_or_else(|_| "unknown".into()),
        waiting_for: "the API server does not answer".into(),
        has_checked_rights: false,
        client,
        args: &args,
    };
    let result = match timeout(args.timeout, run.finish()).await {
        Ok(result) => result,
        Err(_) => Err(anyhow::anyhow!(
            "not confirmed in time: {}",
            run.waiting_for
        )),
    };
    past_a_closed_pipe(run.report.print(global, &result))?;
    result
}

struct Run<'a> {
    client: Client,
    args: &'a SteerArgs,
    owner: Owner,
    user: String,
    has_checked_rights: bool,
    waiting_for: String,
    report: Report,
}

impl Run<'_> {
    async fn finish(&mut self) -> Result<()> {
        loop {
            let rollout = self.rollout().await?;
            let state = summary::state_in_status(self.owner.kind, &rollout);
            let note = self.note(&rollout, &state)?;
            let state = judge::after(state, &note);
            let settings = Settings::default();
            let mut lookup =
                Lookup::new(self.client.clone(), settings, &self.owner.namespace).thorough();
            let survey = self.survey(&mut lookup, &state).await?;
            let situation = Situation {
                rollout: &rollout,
                state: &state,
                survey: survey.as_ref(),
                note: &note,
            };
            match situation.next(&mut self.report)? {
                Next::Done => return Ok(()),
                Next::Wait(reason) => {
                    self.waiting_for = reason;
                    sleep(BETWEEN_READS).await;
                }
                Next::LeaveNote => {
                    let write = direct_abort::write(self.owner.kind, &rollout, &note);
                    let write = write.context("status holds the abort, and cannot be read")?;
                    self.check_rights(Some(&write), survey.as_ref()).await?;
                    self.leave_note(&lookup, &write, &note).await?;
                }
                Next::Write(write) => {
                    self.check_rights(None, survey.as_ref()).await?;
                    if self.apply(&lookup, write).await? {
                        self.report.changed(write);
                    }
                }
            }
        }
    }

    async fn rollout(&self) -> Result<Object> {
        let found = read(&self.client, self.owner.kind, &self.owner.name).await?;
        let found = found.filter(|found| found.uid() == self.owner.uid);
        found.context("it was deleted meanwhile")
    }

    /// The one that status holds, or else the one to leave. Both are for the release first seen.
    fn note(&mut self, rollout: &Object, state: &State) -> Result<DirectAbort> {
        let release = judge::release(
            rollout,
            state,
            self.args.revision.as_deref(),
            &mut self.report,
        )?;
        let left = direct_abort::read(rollout);
        let left = left
            .filter(|note| (note.release, &note.revision) == (release.number, &release.revision));
        Ok(left.unwrap_or_else(|| DirectAbort {
            release: release.number,
            revision: release.revision.clone(),
            by: self.user.clone(),
            reason: self.args.reason.clone(),
            // Status keeps whole seconds.
            at: Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default(),
        }))
    }

    /// None if the spec is not valid.
    async fn survey(&self, lookup: &mut Lookup, state: &State) -> Result<Option<Withdrawal>> {
        let Some(plan) = state.plan.as_deref() else {
            return Ok(None);
        };
        let survey = lookup.look(|view| {
            Withdrawal::survey(&Scene {
                awaits_proxies: true,
                is_set_up: state.progress.set_up,
                ..Scene::new(&self.owner, plan, state.progress.release.as_ref(), view)
            })
        });
        let survey = survey.await.map_err(|error| {
            let what = error.kind.resource().plural;
            anyhow::Error::from(error.cause).context(format!("cannot read {what}"))
        });
        survey.map(Some)
    }

    async fn check_rights(
        &mut self,
        note: Option<&Write>,
        survey: Option<&Withdrawal>,
    ) -> Result<()> {
        if std::mem::replace(&mut self.has_checked_rights, true) {
            return Ok(());
        }
        let writes = note
            .into_iter()
            .chain(survey.into_iter().flat_map(Withdrawal::writes));
        rights::check(&self.client, writes).await
    }

    async fn leave_note(
        &mut self,
        lookup: &Lookup,
        write: &Write,
        note: &DirectAbort,
    ) -> Result<()> {
        let applied = self.apply(lookup, write).await;
        let field = "status.tranche.directAbort";
        if !applied
            .with_context(|| format!("no route was changed, because {field} cannot be written"))?
        {
            return Ok(());
        }
        self.report.noted(note);
        let until = Instant::now() + HEAD_START.min(self.args.timeout / 2);
        while Instant::now() < until && direct_abort::read(&self.rollout().await?).is_some() {
            sleep(BETWEEN_READS).await;
        }
        Ok(())
    }

    /// False if the object had changed.
    async fn apply(&mut self, lookup: &Lookup, write: &Write) -> Result<bool> {
        let is_ours = matches!(write.kind, Kind::Rollout | Kind::Canary);
        let or = if is_ours {
            ""
        } else {
            ", or another writer keeps undoing it"
        };
        self.waiting_for = format!("the API server does not let it {}{or}", write.purpose);
        match lookup.apply(write).await {
            Ok(()) => Ok(true),
            Err(WriteError::Stale) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}
