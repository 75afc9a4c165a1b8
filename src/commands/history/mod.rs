//! `history`: the audit trail of an object, a namespace or the cluster.

mod sheet;
mod timeline;

use std::pin::pin;

use anyhow::{Context, Result, bail};
use clap::Args;
use futures::StreamExt;
use tranche_store::Envelope;

use self::timeline::Timeline;
use super::follower::{self, News};
use super::objects::status_code;
use super::one_namespace;
use super::source::Source;
use super::store::LogPlace;
use super::ticket::Daemons;
use crate::cli::{self, Format, Global, Name};
use crate::output;
use crate::trail::{Filter, Scope, Told};
use crate::when::When;

#[derive(Args)]
pub struct HistoryArgs {
    /// NAME, rollout/NAME, canary/NAME, trafficrouting/NAME, or deployment/NAME for one driven by annotation [default: all in the namespace]
    #[arg(value_parser = cli::stream)]
    name: Option<Name>,
    /// From this time on: 2026-03-01T14:00:00Z, 2026-03-01, or an age such as 90m or 7d
    #[arg(long, value_name = "TIME")]
    since: Option<When>,
    /// Up to this time
    #[arg(long, value_name = "TIME", conflicts_with = "follow")]
    until: Option<When>,
    /// Only events of these types, such as StepApproved,ReleaseAborted
    #[arg(long = "type", value_name = "TYPES", value_delimiter = ',')]
    types: Vec<String>,
    /// Only what this user did
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only this release
    #[arg(long, value_name = "NUMBER")]
    release: Option<u32>,
    /// Only overrides of a gate
    #[arg(long)]
    bypasses: bool,
    /// Show the small moves too, as JSON and CSV always do
    #[arg(short, long)]
    verbose: bool,
    /// Go on printing events as they happen
    #[arg(short, long, conflicts_with = "log")]
    follow: bool,
    #[command(flatten)]
    log: LogPlace,
}

pub async fn history(global: &Global, args: HistoryArgs) -> Result<()> {
    if args.name.is_some() {
        one_namespace(global)?;
    }
    let filter = Filter {
        since: args.since.map(|since| since.start),
        until: args.until.map(|until| until.end),
        types: Some(args.types.join(",")).filter(|_| !args.types.is_empty()),
        user: args.user.clone(),
        release: args.release,
        bypasses: args.bypasses,
        ..Filter::default()
    };
    let source = Source::open(global, &args.log).await?;
    let (scope, first) = match &args.name {
        Some(name) => {
            let (kind, first) = source.find(name, &filter).await?;
            (source.scope(kind, &name.name), first)
        }
        None => {
            let scope = match global.all_namespaces {
                true => Scope::Cluster,
                false => Scope::Namespace(source.namespace.clone()),
            };
            let first = source.page(&scope, &filter).await;
            let first = first.and_then(|first| first.context("it has no page"));
            (scope, first.context("cannot read the history")?)
        }
    };
    let shows_all = args.verbose || args.bypasses || !args.types.is_empty();
    let mut printer = Printer::start(global.output, shows_all)?;
    let read = source.read_on(&scope, (filter, first), |envelope| printer.take(envelope));
    // What comes before a damaged event is printed all the same.
    let read = read.await;
    printer.flush()?;
    match (read?, args.follow) {
        (filter, true) => follow(global, scope, filter, printer).await,
        _ if printer.is_blank() => output::aside("No events."),
        _ => Ok(()),
    }
}

async fn follow(global: &Global, scope: Scope, filter: Filter, mut printer: Printer) -> Result<()> {
    let mut news = pin!(follower::follow(
        Daemons::connect(global).await?,
        scope,
        filter
    ));
    let mut is_troubled = false;
    while let Some(news) = news.next().await {
        match news {
            News::Page(page) => {
                page.items.iter().try_for_each(|one| printer.take(one))?;
                printer.flush()?;
                if let Some(damage) = page.damage {
                    bail!(damage);
                }
                is_troubled = false;
            }
            News::Replaced => output::aside("the daemon has another log now; from its start:")?,
            News::Trouble(error) if status_code(&error) == Some(403) => return Err(error),
            News::Trouble(_) if is_troubled => {}
            News::Trouble(error) => {
                is_troubled = true;
                output::aside(&format!("{}; trying again", output::explain(&error)))?;
            }
        }
    }
    Ok(())
}

struct Printer {
    format: Option<Format>,
    timeline: Timeline,
}

impl Printer {
    fn start(format: Option<Format>, shows_all: bool) -> Result<Printer> {
        if format == Some(Format::Csv) {
            output::text(&sheet::heading()?)?;
        }
        let timeline = Timeline::new(shows_all);
        Ok(Printer { format, timeline })
    }

    fn take(&mut self, envelope: &Envelope) -> Result<()> {
        match self.format {
            // In the very bytes that its hash covers.
            Some(Format::Json) => output::json_line(&serde_json::to_string(envelope)?),
            Some(Format::Yaml) => output::data(Format::Yaml, envelope),
            Some(Format::Csv) => output::text(&sheet::row(&Told::of(envelope))?),
            None => {
                self.timeline.add(&Told::of(envelope));
                Ok(())
            }
        }
    }

    fn flush(&mut self) -> Result<()> {
        self.timeline
            .drain()
            .try_for_each(|text| output::text(&text))
    }

    fn is_blank(&self) -> bool {
        self.format.is_none() && self.timeline.is_blank()
    }
}
