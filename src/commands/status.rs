//! `status`: one rollout, step by step, once or as it changes.

use std::io::{IsTerminal, stdout};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use futures::StreamExt;
use jiff::Timestamp;
use serde::Serialize;
use tokio::time::{sleep, timeout};
use tranche_cluster::{Kind, Object, status};
use tranche_store::Envelope;

use super::objects::{api, changes, get};
use super::source::Source;
use super::summary::Summary;
use super::ticket::Daemons;
use super::{facts, one_namespace};
use crate::cli::{Global, Name};
use crate::output::{self, Cell};
use crate::paint::Tone;
use crate::trail::{Filter, Reading, Told};
use crate::{connect, when};

/// Status must not hang on a daemon that is down.
const PATIENCE_WITH_THE_LOG: Duration = Duration::from_secs(3);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(Args)]
pub struct StatusArgs {
    /// NAME, rollout/NAME or canary/NAME
    name: Name,
    /// Show it again whenever it changes
    #[arg(short, long)]
    watch: bool,
}

#[derive(PartialEq, Serialize)]
struct Shown {
    #[serde(flatten)]
    summary: Summary,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    checks: Vec<Reading>,
}

pub async fn status(global: &Global, args: StatusArgs) -> Result<()> {
    one_namespace(global)?;
    let client = connect::client(global).await?;
    let (kind, object) = get(&client, &args.name).await?;
    let mut checks = Checks::new(Daemons::of(client.clone(), global), kind);
    let mut shown = checks.beside(&object).await;
    let redraws = args.watch && global.output.is_none() && stdout().is_terminal();
    let show = |before: &str, shown: &Shown| match global.output {
        Some(format) => output::data(format, shown),
        None => output::text(&(before.to_owned() + &in_words(shown))),
    };
    show(if redraws { CLEAR_SCREEN } else { "" }, &shown)?;
    if !args.watch {
        return Ok(());
    }
    let mut changes = pin!(changes(api(&client, kind), args.name.name.clone()));
    let mut trouble = None;
    loop {
        tokio::select! {
            change = changes.next() => match change {
                Some(Ok(Some(object))) => {
                    let now = checks.beside(&object).await;
                    if !redraws && now != shown {
                        show("\n", &now)?;
                    }
                    (shown, trouble) = (now, None);
                }
                Some(Err(error)) if redraws => trouble = Some(output::explain(&error)),
                Some(Err(error)) => output::aside(&output::explain(&error))?,
                Some(Ok(None)) | None => bail!("{} was deleted", args.name.of(kind)),
            },
            () = sleep(Duration::from_secs(1)), if redraws => {}
        }
        if redraws {
            show(CLEAR_SCREEN, &shown)?;
            trouble.as_deref().map_or(Ok(()), output::aside)?;
        }
    }
}

/// Status has no values, so the last round's come from the log, if that can be read.
struct Checks {
    source: Source,
    kind: Kind,
    filter: Filter,
    readings: Vec<Reading>,
}

impl Checks {
    fn new(daemons: Daemons, kind: Kind) -> Checks {
        Checks {
            source: Source::daemon(daemons),
            kind,
            filter: Filter::default(),
            readings: Vec::new(),
        }
    }

    async fn beside(&mut self, object: &Object) -> Shown {
        let summary = Summary::of(self.kind, object);
        let checkpoint = status::checkpoint(object).ok().flatten();
        let release = checkpoint.and_then(|at| at.progress.release);
        let has_rounds = release.is_some_and(|release| {
            release.tally.metrics_since.is_some() || release.tally.running.is_some()
        });
        if self.filter.release != summary.release {
            self.readings.clear();
            self.filter = Filter {
                release: summary.release,
                types: Some("ChecksMeasured".into()),
                ..Filter::default()
            };
        }
        if has_rounds && self.read_in_time(object).await.is_err() {
            // Old values must not pass for the present ones, and the log may be another by now.
            (self.readings, self.filter.after, self.filter.log) = (Vec::new(), 0, None);
        }
        let checks = self.readings.clone();
        Shown { summary, checks }
    }

    async fn read_in_time(&mut self, object: &Object) -> Result<()> {
        timeout(PATIENCE_WITH_THE_LOG, self.read(object)).await?
    }

    async fn read(&mut self, object: &Object) -> Result<()> {
        let (source, filter) = (&self.source, self.filter.clone());
        let scope = source.scope(self.kind, object.name());
        let Some(first) = source.page(&scope, &filter).await? else {
            return Ok(());
        };
        let take = |envelope: &Envelope| {
            if envelope.stream == object.uid() {
                self.readings = Told::of(envelope).readings();
            }
            Ok(())
        };
        self.filter = source.read_on(&scope, (filter, first), take).await?;
        Ok(())
    }
}

fn in_words(Shown { summary, checks }: &Shown) -> String {
    let release = summary.release.zip(summary.revision.as_ref());
    let release = release.map(|(number, revision)| format!("{number}, revision {revision}"));
    let new_pods = format!("{} of {} ready", summary.ready_new_pods, summary.new_pods);
    let old_pods = summary.ready_stable_pods.zip(summary.stable_pods);
    let old_pods = old_pods.map(|(ready, all)| format!("{ready} of {all} ready"));
    let (name, step) = (
        &summary.name,
        summary.step.filter(|_| summary.is_stepping()),
    );
    let running = step.and_then(|step| summary.steps.get(step.checked_sub(1)?));
    let failed = (summary.failed_checks > 0).then(|| summary.failed_checks.to_string());
    let rows = [
        facts::labelled(
            &format!("{}:", summary.kind),
            [format!("{}/{name}", summary.namespace)],
        ),
        facts::labelled("Workload:", [summary.workload.clone()]),
        facts::labelled("Phase:", [summary.phase.clone()]),
        facts::labelled("Release:", release),
        facts::labelled("Old pods:", old_pods),
        facts::labelled("New pods:", summary.is_stepping().then_some(new_pods)),
        facts::traffic(summary.weight, running),
        facts::checks(checks, false),
        facts::labelled("Failed rounds:", failed),
        facts::labelled("Time left:", time_left(summary, Timestamp::now())),
        facts::labelled(
            "Now:",
            [Cell::new(summary.standing.into(), &summary.message)],
        ),
    ];
    let here = match summary.step_state.as_str() {
        state if summary.is_stepping() => Cell::new(summary.standing.into(), state),
        "Completed" => facts::passed(),
        _ => Cell::new(Tone::Bad, "stopped here"),
    };
    let steps = facts::steps(&summary.steps, summary.step.map(|step| (step, here)));
    format!(
        "{}\n{}",
        output::columns(&rows.concat()),
        output::columns(&steps)
    )
}

/// Only waits are known beforehand, not how long pods take.
fn time_left(summary: &Summary, now: Timestamp) -> Option<String> {
    let step = summary.step.filter(|_| summary.is_stepping())?;
    let in_pause = (summary.paused_until).map(|until| until.duration_since(now).as_secs().max(0));
    let ahead = summary.steps.get(step.saturating_sub(1)..)?;
    let (present, later) = ahead.split_first()?;
    let of_present = in_pause.unwrap_or(present.pause_seconds.map_or(0, i64::from));
    let seconds = of_present + later.iter().map(|step| step.least_seconds).sum::<i64>();
    let approvals = ahead.iter().filter(|step| step.pause_seconds.is_none());
    let mut parts = Vec::from_iter(in_pause.map(|s| format!("{} of this pause", when::length(s))));
    if seconds > in_pause.unwrap_or(0) {
        parts.push(format!("at least {} in all", when::length(seconds)));
    }
    match approvals.count() {
        0 => {}
        1 => parts.push("1 approval".into()),
        many => parts.push(format!("{many} approvals")),
    }
    (!parts.is_empty()).then(|| parts.join(", "))
}
