//! The commands that `kubectl-kruise` gives by patching a Rollout's status.
//!
//! A patch names no step. The fields around it are still what we published, so they tell which
//! step of which revision its sender saw, and whether that step was paused.

use serde_json::Value;
use tranche_domain::{Command, Revision, Verb, Via};

use super::read::spec;
use super::written::Written;
use crate::json::items;
use crate::status::checkpoint;
use crate::{Kind, Object, names, peers};

pub fn patched_commands(rollout: &Object) -> impl Iterator<Item = Command> + use<> {
    jump(rollout).into_iter().chain(approval(rollout))
}

fn approval(rollout: &Object) -> Option<Command> {
    let status = &rollout["status"];
    // Kruise says so too, once a pause has passed.
    let was_paused = status["currentStepState"] == "StepPaused"
        || (status["currentStepState"] == "StepReady" && !peers::has_our_status(rollout));
    (status[block(rollout)]["currentStepState"] == "StepReady").then(|| Command {
        gate: None,
        objection: (!was_paused)
            .then(|| "the step was not paused when the patch was sent".to_owned()),
        ..command(rollout, Verb::Approve, "currentStepState")
    })
}

/// As under Kruise, an index that is no step, or the next one anyway, asks for nothing.
fn jump(rollout: &Object) -> Option<Command> {
    let canary = &rollout["status"][block(rollout)];
    let (current, next) = (
        number(&canary["currentStepIndex"])?,
        number(&canary["nextStepIndex"])?,
    );
    if next == current.saturating_add(1) {
        return None;
    }
    let steps = Written::of(&spec(rollout).ok()?)?.steps.len();
    let asks = (1..=steps).contains(&next);
    asks.then(|| command(rollout, Verb::Jump(next), "nextStepIndex"))
}

fn command(rollout: &Object, verb: Verb, field: &str) -> Command {
    let canary = &rollout["status"][block(rollout)];
    let published = checkpoint(rollout).ok().flatten().map_or_else(
        || match peers::has_peers_status(Kind::Rollout, rollout) {
            true => peers::status_id(rollout),
            false => rollout.version().to_owned(),
        },
        |at| format!("{}/{}", at.mark.log, at.mark.seq),
    );
    // Kruise's name for a Deployment's revision is not ours, but its pods' label is.
    let revision = match peers::has_peers_status(Kind::Rollout, rollout) {
        true => canary["podTemplateHash"].as_str(),
        false => (canary["canaryRevision"].as_str()).or(canary["updatedRevision"].as_str()),
    };
    Command {
        id: format!("status-patch/{verb:?}/{published}"),
        verb,
        revision: revision.map(|name| Revision(name.into())),
        step: number(&canary["currentStepIndex"]),
        reason: None,
        by: manager_of(rollout, field).unwrap_or("unknown").to_owned(),
        via: Via::StatusPatch,
        gate: None,
        objection: None,
    }
}

fn manager_of<'a>(rollout: &'a Object, field: &str) -> Option<&'a str> {
    let (block, field) = (format!("f:{}", block(rollout)), format!("f:{field}"));
    items(&rollout["metadata"]["managedFields"])
        .iter()
        .filter(|entry| !entry["fieldsV1"]["f:status"][&block][&field].is_null())
        .filter_map(|entry| entry["manager"].as_str())
        .find(|manager| *manager != names::FIELD_MANAGER)
}

fn block(rollout: &Object) -> &'static str {
    match rollout["status"]["blueGreenStatus"] {
        Value::Null => "canaryStatus",
        _ => "blueGreenStatus",
    }
}

fn number(value: &Value) -> Option<usize> {
    usize::try_from(value.as_u64()?).ok()
}
