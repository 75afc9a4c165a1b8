//! `why`: the log's account of a release, beside what the cluster says of it.

use anyhow::{Result, bail};
use clap::Args;
use serde::Serialize;
use tranche_cluster::{Kind, Object};

use super::objects::find;
use super::source::Source;
use super::store::LogPlace;
use super::summary::{self, Summary};
use super::{facts, one_namespace};
use crate::cli::{Global, Name};
use crate::output::{self, Cell};
use crate::paint::{Tone, paint};
use crate::trail::why::{self, Asked, Why};
use crate::trail::{Dossier, Filter, Outline};
use crate::{connect, when};

#[derive(Args)]
pub struct WhyArgs {
    /// NAME, rollout/NAME or canary/NAME
    name: Name,
    /// Of this release [default: the newest]
    #[arg(long, value_name = "NUMBER")]
    release: Option<u32>,
    #[command(flatten)]
    log: LogPlace,
}

/// Programs read this: only add fields.
#[derive(Serialize)]
struct Answer<'a> {
    kind: String,
    namespace: &'a str,
    name: &'a str,
    #[serde(flatten)]
    why: Why,
    release: Option<&'a Outline>,
}

pub async fn why(global: &Global, args: WhyArgs) -> Result<()> {
    one_namespace(global)?;
    let source = Source::open(global, &args.log).await?;
    let live = match args.log.is_given() {
        true => None,
        false => find(&connect::client(global).await?, &args.name).await?,
    };
    let (kind, dossier) = consult(&source, &args, live.as_ref()).await?;
    if let (Some(number), None) = (args.release, &dossier.release) {
        bail!("the log has no release {number} of {}", args.name.of(kind));
    }
    let summary = live.map(|(kind, object)| Summary::of(kind, &object));
    let asked = Asked {
        kind,
        name: &args.name.name,
        flags: &global.flags(&source.namespace),
        live: (summary.as_ref()).map(|summary| (summary.standing, summary.message.as_str())),
    };
    let answer = Answer {
        kind: kind.to_string(),
        namespace: &source.namespace,
        name: asked.name,
        why: why::explain(&dossier, &asked),
        release: dossier.release.as_ref(),
    };
    match global.output {
        Some(format) => output::data(format, &answer),
        None => output::text(&in_words(&answer)),
    }
}

/// Whoever is paged because the daemon is down still gets what the object's status holds.
async fn consult(
    source: &Source,
    args: &WhyArgs,
    live: Option<&(Kind, Object)>,
) -> Result<(Kind, Dossier)> {
    let name = live.map_or(args.name.clone(), |(kind, _)| args.name.of(*kind));
    let read = async {
        let (filter, mut dossier) = (Filter::default(), Dossier::about(args.release));
        let (kind, first) = source.find(&name, &filter).await?;
        let scope = source.scope(kind, &name.name);
        let take = |envelope: &_| {
            dossier.take(envelope);
            Ok(())
        };
        source.read_on(&scope, (filter, first), take).await?;
        if live.is_some_and(|(_, object)| dossier.stream() != Some(object.uid())) {
            bail!("the log has only earlier objects of that name");
        }
        Ok((kind, dossier))
    };
    match (read.await, live.filter(|_| args.release.is_none())) {
        (Err(error), Some((kind, object))) => {
            let cause = output::explain(&error);
            output::aside(&format!("this is from its status alone: {cause}"))?;
            Ok((
                *kind,
                Dossier::of_state(summary::state_in_status(*kind, object)),
            ))
        }
        (read, _) => read,
    }
}

fn in_words(answer: &Answer) -> String {
    let (why, release) = (&answer.why, answer.release);
    let object = format!("{}/{}", answer.kind.to_lowercase(), answer.name);
    let title = paint(Tone::Strong, &format!("{object} in {}", answer.namespace));
    let headline = paint(why.standing.into(), &why.headline);
    let mut rows = facts::labelled("Because:", why.cause.clone());
    rows.extend(facts::checks(&why.checks, true));
    rows.extend(release.into_iter().flat_map(facts::release));
    if let Some(release) = release {
        let failure = (release.failure.clone()).filter(|reason| why.cause.as_ref() != Some(reason));
        rows.extend(facts::labelled("Failed:", failure));
        let is_told =
            |reason: &String| [&why.cause, &release.failure].contains(&&Some(reason.clone()));
        let then = release.reason.clone().filter(|reason| !is_told(reason));
        let ended = release.ended_at.map(when::with_age);
        let ended = ended.map(|at| at + &then.map(|r| format!(": {r}")).unwrap_or_default());
        rows.extend(facts::labelled("Ended:", ended));
    }
    rows.extend(facts::labelled("Now:", why.now.clone()));
    let moves = why.next.iter().map(|next| {
        let comment = Cell::new(Tone::Faint, format!("# {}", next.does));
        vec!["".into(), Cell::new(Tone::Strong, &next.command), comment]
    });
    let paragraphs = [
        format!("{title}: {headline}\n"),
        output::columns(&rows),
        output::columns(&Vec::from_iter(moves)),
    ];
    let paragraphs = paragraphs.into_iter().filter(|text| !text.is_empty());
    Vec::from_iter(paragraphs).join("\n")
}
