//! `wait`: for a job that must know what became of the template that it applied. It reads only the
//! rollout, its workload and a Canary's tracked configs, so it needs no daemon to be up.

mod verdict;

use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use futures::{StreamExt, stream};
use kube::Client;
use serde::Serialize;
use tokio::time::{sleep, timeout};
use tranche_cluster::{Kind, Object, apis, flagger, json, workloads};

use self::verdict::{Awaited, Judge, Outcome, Sight, Verdict};
use super::objects::{api, changes, find, get, read, refusal};
use super::one_namespace;
use crate::cli::{self, Global, Name};
use crate::connect;
use crate::exit::UsageOrConnection;
use crate::output;
use crate::paint::{Tone, paint};

/// Status does not change with all that is waited for, such as the pods of a first deployment.
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct WaitArgs {
    /// NAME, rollout/NAME or canary/NAME
    name: Name,
    /// First wait until the workload has this image
    #[arg(long)]
    image: Vec<String>,
    /// First wait until the workload, or its pod template, has this annotation
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    annotation: Vec<(String, String)>,
    /// How long to wait in all
    #[arg(long, default_value = "10m", value_parser = cli::duration)]
    timeout: Duration,
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// Programs read this: only add fields.
#[derive(Serialize)]
struct Report<'a> {
    result: Outcome,
    message: &'a str,
    revision: Option<&'a str>,
}

pub async fn wait(global: &Global, args: WaitArgs) -> Result<ExitCode> {
    one_namespace(global)?;
    let client = connect::client(global).await?;
    let mut judge = Judge::of(Awaited {
        images: args.image,
        annotations: args.annotation,
    });
    let mut last = "the cluster has not answered".to_owned();
    let waited = follow(&client, &args.name, &mut judge, &mut last);
    let (result, message) = match timeout(args.timeout, waited).await {
        // Exit code 1 is for the release, never for a name or a right that is missing.
        Ok(ended) => ended.context(UsageOrConnection("cannot wait"))?,
        Err(_) => (Outcome::TimedOut, format!("timed out: {last}")),
    };
    let (code, tone) = match result {
        Outcome::Released => (0, Tone::Good),
        Outcome::Failed => (1, Tone::Bad),
        Outcome::TimedOut => (3, Tone::Wary),
        Outcome::Superseded => (4, Tone::Wary),
    };
    let (message, revision) = (message.as_str(), judge.revision());
    let report = Report {
        result,
        message,
        revision,
    };
    // A closed pipe must not turn a failure into a success.
    let _ = match global.output {
        Some(format) => output::data(format, &report),
        None => output::line(&paint(tone, message)),
    };
    Ok(ExitCode::from(code))
}

async fn follow(
    client: &Client,
    name: &Name,
    judge: &mut Judge,
    last: &mut String,
) -> Result<(Outcome, String)> {
    let mut say = |news: String| {
        if *last != news {
            let _ = output::aside(&news);
            *last = news;
        }
    };
    // The same commit may bring the rollout itself.
    let mut found = match judge.awaits_an_arrival() {
        true => find(client, name).await?,
        false => Some(get(client, name).await?),
    };
    let (kind, rollout) = loop {
        if let Some(found) = found.take() {
            break found;
        }
        say(format!("waiting for {name} to exist"));
        sleep(BETWEEN_LOOKS).await;
        match find(client, name).await {
            Err(error) if is_passing(&error) => {}
            looked => found = looked?,
        }
    };
    let watched = changes(api(client, kind), name.name.clone());
    let mut nudges = pin!(watched.chain(stream::pending()));
    loop {
        match look(client, kind, &rollout).await {
            Ok(None) => return Ok((Outcome::Failed, format!("{} was deleted", name.of(kind)))),
            Ok(Some(sight)) => match judge.judge(&sight) {
                Verdict::Over(outcome, message) => return Ok((outcome, message)),
                Verdict::NotYet(message) => say(message),
            },
            Err(error) if !is_passing(&error) => return Err(error),
            Err(error) => say(format!("{}; trying again", output::explain(&error))),
        }
        let _ = timeout(BETWEEN_LOOKS, nudges.next()).await;
    }
}

/// As when the API server restarts.
fn is_passing(error: &anyhow::Error) -> bool {
    error.is::<kube::Error>() && refusal(error).is_none()
}

/// Status is read first: if the workload read after it has the awaited template, and status has
/// seen that arrive, it speaks of no other.
async fn look(client: &Client, kind: Kind, first: &Object) -> Result<Option<Sight>> {
    let rollout = read(client, kind, first.name()).await?;
    let Some(rollout) = rollout.filter(|found| found.uid() == first.uid()) else {
        return Ok(None);
    };
    let (reference, mut workload) = (apis::reference(kind, &rollout), None);
    let of_apps = || workloads::shape("apps/v1", reference["kind"].as_str()?);
    let Some(shape) = workloads::shape_named_by(reference).or_else(of_apps) else {
        bail!("its spec names no kind of workload that Tranche releases");
    };
    if let Some(name) = reference["name"]
        .as_str()
        .filter(|n| cli::object_name(n).is_ok())
    {
        workload = read(client, shape.kind(), name).await?;
    }
    Ok(Some(Sight {
        has_newer_configs: has_newer_configs(client, &rollout).await?,
        kind,
        rollout,
        shape,
        workload,
    }))
}

/// A Canary's revision includes its configs, whose edits raise no generation. One that may not be
/// read is taken to be as status has it.
async fn has_newer_configs(client: &Client, canary: &Object) -> Result<bool> {
    for (key, sum) in json::entries(&canary["status"]["trackedConfigs"]) {
        let (kind, name) = match key.split_once('/') {
            Some(("secret", name)) => (Kind::Secret, name),
            Some((_, name)) => (Kind::PodsConfigMap, name),
            None => continue,
        };
        match read(client, kind, name).await {
            Ok(Some(config)) if *sum != flagger::checksum(&config) => return Ok(true),
            Ok(None) => return Ok(true),
            Err(error) if refusal(&error).is_none() => return Err(error),
            _ => {}
        }
    }
    Ok(false)
}
