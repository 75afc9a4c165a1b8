//! What a `Rollout` object tells the machine, apart from its plan.

use serde::Deserialize;
use tranche_domain::{Checkpoint, Command, Mode, Revision, Verb, Via};

use super::api::{Pause, RolloutSpec};
use crate::json::{self, items};
use crate::{Object, names};

pub fn spec(rollout: &Object) -> Result<RolloutSpec, String> {
    RolloutSpec::deserialize(&rollout["spec"]).map_err(|error| format!("spec: {error}"))
}

pub fn mode(rollout: &Object) -> Mode {
    if rollout.is_deleting() {
        Mode::Deleted
    } else if rollout["spec"]["disabled"] == true {
        Mode::Disabled
    } else if rollout["spec"]["strategy"]["paused"] == true {
        Mode::Paused
    } else {
        Mode::Active
    }
}

pub fn checkpoint(rollout: &Object) -> serde_json::Result<Option<Checkpoint>> {
    let text = rollout["status"]["tranche"]["checkpoint"].as_str();
    text.map(serde_json::from_str).transpose()
}

/// The approval that `kubectl-kruise` gives by patching the step's state to `StepReady`.
///
/// The patch names no step. The fields around it are still what we published, so they tell which
/// step of which revision its sender saw, and whether that step was paused.
pub fn approval(rollout: &Object) -> Option<Command> {
    let (status, canary) = (&rollout["status"], &rollout["status"]["canaryStatus"]);
    if canary["currentStepState"] != "StepReady" {
        return None;
    }
    let published = checkpoint(rollout)
        .ok()
        .flatten()
        .map(|checkpoint| checkpoint.mark);
    let published = published.map_or_else(
        || rollout.version().to_owned(),
        |mark| format!("{}/{}", mark.log, mark.seq),
    );
    let step = canary["currentStepIndex"].as_u64();
    Some(Command {
        id: format!("status-patch/{published}"),
        verb: Verb::Approve,
        revision: canary["canaryRevision"]
            .as_str()
            .map(|r| Revision(r.into())),
        step: step.and_then(|step| usize::try_from(step).ok()),
        reason: None,
        by: step_state_manager(rollout).unwrap_or("unknown").to_owned(),
        via: Via::StatusPatch,
        objection: (status["currentStepState"] != "StepPaused")
            .then(|| "the step was not paused when the patch was sent".to_owned()),
    })
}

fn step_state_manager(rollout: &Object) -> Option<&str> {
    items(&rollout["metadata"]["managedFields"])
        .iter()
        .filter(|entry| {
            !entry["fieldsV1"]["f:status"]["f:canaryStatus"]["f:currentStepState"].is_null()
        })
        .filter_map(|entry| entry["manager"].as_str())
        .find(|manager| *manager != names::FIELD_MANAGER)
}

/// Kruise's identity of a plan, which leaves out pauses and the failure threshold.
pub fn plan_hash(rollout: &Object) -> Option<String> {
    const ALPHABET: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
    let mut canary = spec(rollout).ok()?.strategy.canary?;
    canary.failure_threshold = None;
    for step in &mut canary.steps {
        step.pause = Some(Pause::default());
    }
    let digest = json::sha256_hex(&serde_json::to_string(&canary).ok()?);
    let letter = |code: u8| char::from(ALPHABET[usize::from(code) % ALPHABET.len()]);
    Some(digest.bytes().map(letter).collect())
}
