//! `list`.

use anyhow::{Context, Result, bail};
use kube::Api;
use kube::api::ListParams;
use tranche_cluster::Kind;

use super::objects::{api, refusal, untyped};
use super::summary::Summary;
use crate::cli::Global;
use crate::connect;
use crate::output::{self, Cell};
use crate::paint::Tone;

pub async fn list(global: &Global) -> Result<()> {
    let client = connect::client(global).await?;
    let of = async |kind: Kind| {
        let api = match global.all_namespaces {
            true => Api::all_with(client.clone(), &kind.resource()),
            false => api(&client, kind),
        };
        let found = api.list(&ListParams::default()).await;
        let found = found.with_context(|| format!("cannot list {}", kind.resource().plural))?;
        anyhow::Ok(Vec::from_iter(
            found
                .into_iter()
                .map(|one| Summary::of(kind, &untyped(one))),
        ))
    };
    let canaries = of(Kind::Canary).await;
    let serves_canaries = canaries.is_ok();
    let mut summaries = match canaries {
        Err(error) if refusal(&error).is_some() => Vec::new(),
        Err(error) => return Err(error),
        Ok(canaries) => canaries,
    };
    match of(Kind::Rollout).await {
        Err(error) if refusal(&error).is_some() && !summaries.is_empty() => {}
        Err(error) if refusal(&error) == Some(404) && serves_canaries => {}
        Err(error) if refusal(&error) == Some(404) => {
            bail!("this cluster has no Rollout CRD; is Tranche installed?")
        }
        rollouts => summaries.extend(rollouts?),
    }
    summaries.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    if let Some(format) = global.output {
        return output::data(format, &summaries);
    }
    if summaries.is_empty() {
        let within = format!(" in namespace {}", client.default_namespace());
        let within = if global.all_namespaces { "" } else { &within };
        return output::aside(&format!("No rollouts{within}."));
    }
    let heading = ["NAMESPACE", "NAME", "PHASE", "STEP", "TRAFFIC", "MESSAGE"];
    let heading = heading.map(|text| Cell::new(Tone::Faint, text));
    let rows = [heading].into_iter().chain(summaries.iter().map(row));
    let hidden = usize::from(!global.all_namespaces);
    let rows = Vec::from_iter(rows.map(|row| row[hidden..].to_vec()));
    output::text(&output::columns(&rows))
}

fn row(summary: &Summary) -> [Cell; 6] {
    let step = summary
        .step
        .filter(|_| summary.phase == "Progressing" || summary.is_stepping());
    let step = step.map(|step| format!("{step}/{}", summary.steps.len()));
    [
        summary.namespace.as_str().into(),
        format!("{}/{}", summary.kind.to_lowercase(), summary.name).into(),
        summary.phase.as_str().into(),
        step.as_deref().unwrap_or("-").into(),
        format!("{}%", summary.weight).into(),
        Cell::new(summary.standing.into(), &summary.message),
    ]
}
