//! `preflight`: what would become of each live Rollout and Canary under Tranche.

mod differences;
mod flags;
mod peers;
mod report;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::Client;
use kube::api::ListParams;
use tranche_cluster::departure::Departure;
use tranche_cluster::kruise::alpha::Version;
use tranche_cluster::kruise::{Limits, shared};
use tranche_cluster::{Kind, Lookup, Object, Owner, View, apis, names};
use tranche_domain::{Problem, ProblemKind, Reached, Weight};
use tranche_rollout::Survey;

use self::peers::Peers;
use self::report::{Class, Report, Verdict};
use super::objects::{all_of, title};
use crate::cli::Global;
use crate::connect;
use crate::exit::past_a_closed_pipe;
use crate::flags::RuleFlags;

const NAMESPACES_AT_ONCE: usize = 8;

#[derive(Args)]
pub struct PreflightArgs {
    /// Print only the Helm values that match the peers' flags
    #[arg(long)]
    values: bool,
    #[command(flatten)]
    rules: RuleFlags,
}

pub async fn preflight(global: &Global, args: PreflightArgs) -> Result<ExitCode> {
    let client = connect::client(global).await?;
    let list = async |kind: Kind| {
        all_of(
            &client,
            &kind.resource(),
            global.all_namespaces,
            ListParams::default(),
        )
        .await
    };
    let peers = Peers::find(&client, &args.rules).await?;
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for kind in apis::KINDS {
        for owner in list(kind).await?.iter().map(|it| Owner::of(kind, it)) {
            (by_namespace.entry(owner.namespace.clone()).or_default()).push(owner);
        }
    }
    let each = stream::iter(&by_namespace)
        .map(|(namespace, owners)| judge_all(&client, &peers, namespace, owners))
        .buffered(NAMESPACES_AT_ONCE);
    let verdicts: Vec<_> = each.try_concat().await?;

    let mut blockers = peers.blockers();
    let in_place = |kind, it: &Object, why: &str| {
        format!("{} in {}: {why}", title(kind, it.name()), it.namespace())
    };
    for found in list(Kind::BatchRelease).await? {
        let why = "it has no Rollout, and Tranche runs none that was made by hand";
        let is_alone = found.controller_uid().is_none() && found["status"]["phase"] != "Completed";
        blockers.extend(is_alone.then(|| in_place(Kind::BatchRelease, &found, why)));
    }
    for found in list(Kind::TrafficRouting).await? {
        let fault = shared::request(&found).err().or(left_alone(&found));
        blockers.extend(fault.map(|why| in_place(Kind::TrafficRouting, &found, &why)));
    }
    if !verdicts.iter().any(|it| it.kind == "Rollout") && has_only_alpha(&client, global).await? {
        blockers.push("Rollouts are served only as v1alpha1; first upgrade Kruise to 0.5".into());
    }
    let report = Report::of(peers, verdicts, blockers);
    past_a_closed_pipe(report.print(global.output, args.values))?;
    Ok(ExitCode::from(u8::from(report.is_blocked())))
}

async fn has_only_alpha(client: &Client, global: &Global) -> Result<bool> {
    let alpha = Version::Alpha.resource(Kind::Rollout);
    let found = all_of(client, &alpha, global.all_namespaces, ListParams::default()).await?;
    Ok(!found.is_empty())
}

async fn judge_all(
    client: &Client,
    peers: &Peers,
    namespace: &str,
    owners: &[Owner],
) -> Result<Vec<Verdict>> {
    let (settings, limit) = peers.rules_in(namespace);
    let mut lookup = Lookup::new(client.clone(), settings, namespace).thorough();
    let mut verdicts = Vec::new();
    for owner in owners {
        let look = |view: &View| {
            Some(judge(
                view,
                &Survey::of(view, owner, Timestamp::now())?,
                limit,
            ))
        };
        let verdict = lookup.look(look).await;
        verdicts.extend(
            verdict.with_context(|| format!("cannot judge {}", title(owner.kind, &owner.name)))?,
        );
    }
    Ok(verdicts)
}

fn judge(view: &View, survey: &Survey, partition_limit: Weight) -> Verdict {
    let (absences, faults): (Vec<_>, Vec<_>) =
        survey.problems.iter().partition(|it| is_absence(it));
    let mut refusals = Vec::from_iter(faults.iter().map(|it| it.message.clone()));
    refusals.extend(survey.plan.as_ref().err().cloned());
    refusals.dedup();
    if !survey.is_a_canary() {
        let limits = Limits {
            partition: partition_limit,
            allows_no_traffic: true,
        };
        refusals.extend(limits.check(&survey.object).err());
    }
    refusals.extend(left_alone(&survey.object));
    refusals.extend(differences::refusals(view, survey));

    let differences = differences::of(view, survey);
    let release = survey.legacy.as_ref().and_then(|it| it.release.as_ref());
    let has_ended = |it| matches!(it, Reached::Failure | Reached::FailedPromotion);
    let is_running =
        release.is_some_and(|it| !has_ended(it.reached)) || survey.state.running().is_some();
    let mut notes = Vec::from_iter(release.map(|it| match it.reached {
        Reached::Failure => {
            "its last release failed, and that revision stays unreleased".to_owned()
        }
        reached => format!(
            "its release is {reached}, with {} of the traffic",
            it.weight
        ),
    }));
    notes.extend(absences.iter().map(|it| it.message.clone()));
    notes.extend(survey.cautions.iter().cloned());
    Verdict {
        kind: survey.owner.kind.names().2,
        namespace: survey.owner.namespace.clone(),
        name: survey.owner.name.clone(),
        class: match () {
            () if !refusals.is_empty() => Class::Refused,
            () if is_running => Class::MidRelease,
            () if !differences.is_empty() => Class::Different,
            () => Class::Same,
        },
        refusals,
        differences,
        notes,
    }
}

/// The peer waits for that too.
fn is_absence(problem: &Problem) -> bool {
    use ProblemKind::{RouteMissing, ServiceMissing, WorkloadMissing};
    matches!(
        problem.reason,
        WorkloadMissing | ServiceMissing | RouteMissing
    ) || Problem::tells_of_absence(&problem.message)
}

fn left_alone(object: &Object) -> Option<String> {
    let label = names::UNINSTALLED_LABEL;
    Departure::of(object).map(|_| format!("Tranche leaves it alone while it has the label {label}"))
}
