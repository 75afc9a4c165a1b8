//! The steering commands: send a `ReleaseCommand`, and wait for the daemon's answer.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::api::{DeleteParams, PostParams};
use kube::runtime::wait::await_condition;
use kube::{Api, Client};
use tranche_cluster::command::{
    CommandResult, CommandVerb, ReleaseCommand, ReleaseCommandSpec, Target, TargetKind,
};
use tranche_cluster::{Kind, Object};
use tranche_domain::Verb;
use uuid::Uuid;

use super::objects::get;
use super::one_namespace;
use super::summary::{self, Summary};
use crate::cli::{ApproveArgs, Global, Name, SteerArgs};
use crate::{connect, output};

/// Approves the step, gate and revision that status shows, so that it cannot pass a later one.
pub async fn approve(global: &Global, ApproveArgs { steer, step }: ApproveArgs) -> Result<()> {
    order(global, CommandVerb::Approve, steer, step).await
}

pub async fn steer(global: &Global, verb: CommandVerb, steer: SteerArgs) -> Result<()> {
    order(global, verb, steer, None).await
}

async fn order(
    global: &Global,
    verb: CommandVerb,
    steer: SteerArgs,
    step: Option<u16>,
) -> Result<()> {
    one_namespace(global)?;
    let client = connect::client(global).await?;
    let (kind, rollout) = get(&client, &steer.name).await?;
    let shown = Summary::of(kind, &rollout);
    let step = step.or(shown.step.and_then(|step| u16::try_from(step).ok()));
    // These pass gates, so they must not reach a revision that their sender has not seen.
    let is_pinned = matches!(verb, CommandVerb::Approve | CommandVerb::Promote);
    let spec = ReleaseCommandSpec {
        target: target(kind, rollout.name(), rollout.uid()),
        verb,
        revision: steer.revision.or(shown.revision.filter(|_| is_pinned)),
        step: step.filter(|_| matches!(verb, CommandVerb::Approve)),
        gate: gate_in_status(kind, &rollout).filter(|_| matches!(verb, CommandVerb::Approve)),
        reason: steer.reason,
        user: None,
    };
    let command = send(global, &client, spec, steer.timeout).await?;
    let done = format!("{}: {}", steer.name.of(kind), effect(&command.spec));
    match global.output {
        Some(format) => output::data(format, &command),
        None => output::line(&output::printable(&done)),
    }
}

fn gate_in_status(kind: Kind, rollout: &Object) -> Option<String> {
    let state = summary::state_in_status(kind, rollout);
    Some(state.gate()?.name.clone())
}

pub fn target(kind: Kind, name: &str, uid: &str) -> Target {
    Target {
        kind: match kind {
            Kind::Canary => TargetKind::Canary,
            _ => TargetKind::Rollout,
        },
        name: name.to_owned(),
        uid: Some(uid.to_owned()),
    }
}

/// What an accepted command does.
pub fn effect(spec: &ReleaseCommandSpec) -> String {
    let revision = spec.revision.as_deref().unwrap_or_default();
    let step = spec.step.unwrap_or_default();
    match (spec.verb, spec.target.kind) {
        (CommandVerb::Approve, TargetKind::Canary) => {
            format!("the gate of revision {revision} approved")
        }
        (CommandVerb::Approve, _) => format!("step {step} of revision {revision} approved"),
        (CommandVerb::Abort, _) => "aborted; traffic is returning to the stable version".into(),
        (CommandVerb::Retry, _) => "starting again from the first step".into(),
        (CommandVerb::Promote, _) => "promoting, once the present batch is ready".into(),
        (CommandVerb::Pause, _) => "paused".into(),
        (CommandVerb::Resume, _) => "resumed".into(),
        (CommandVerb::Undo, _) => "putting the stable template back".into(),
    }
}

/// Returns it once it is accepted.
pub async fn send(
    global: &Global,
    client: &Client,
    spec: ReleaseCommandSpec,
    patience: Duration,
) -> Result<ReleaseCommand> {
    let verb = Verb::from(spec.verb);
    let target = Name {
        kind: Some(spec.target.kind.into()),
        name: spec.target.name.clone(),
    };
    let name = format!("{verb}-{}", Uuid::now_v7().simple());
    let api = Api::<ReleaseCommand>::default_namespaced(client.clone());
    let flags = global.flags(client.default_namespace());
    let way_out = match verb {
        Verb::Abort => {
            format!(" (`tranche abort {target} --direct {flags}` needs nothing of Tranche to run)")
        }
        _ => String::new(),
    };
    let command = ReleaseCommand::new(&name, spec);
    if let Err(error) = api.create(&PostParams::default(), &command).await {
        // That is how the API server says that it cannot call a webhook.
        let is_down = matches!(&error, kube::Error::Api(status) if status.code >= 500);
        let way_out = if is_down { way_out.as_str() } else { "" };
        return Err(error).context(format!("cannot {verb} {target}{way_out}"));
    }

    let settled = |command: Option<&ReleaseCommand>| command.is_none_or(|c| c.status.is_some());
    let waited = tokio::time::timeout(patience, await_condition(api.clone(), &name, settled));
    let Ok(answered) = waited.await else {
        let withdrawn = api.delete(&name, &DeleteParams::default()).await.is_ok();
        // A daemon may have read it, and be waiting for its log.
        let fate = if withdrawn {
            "was withdrawn, but acts if a daemon was recording it already"
        } else {
            "may still act"
        };
        bail!(
            "nothing acknowledged ReleaseCommand {name} in time, and it {fate}; check `tranche history {target} {flags}`{way_out}"
        );
    };
    let answered = answered
        .with_context(|| format!("sent ReleaseCommand {name}, but cannot read the answer"))?;
    let Some((answer, command)) = answered.and_then(|c| Some((c.status.clone()?, c))) else {
        bail!("ReleaseCommand {name} was deleted before it was answered");
    };
    if answer.result == CommandResult::Refused {
        bail!(
            "cannot {verb} {target}: {}",
            answer.message.unwrap_or_default()
        );
    }
    Ok(command)
}
