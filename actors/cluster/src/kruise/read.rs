//! What a `Rollout` object tells the machine, apart from its plan.

use serde::Deserialize;
use tranche_domain::{Checkpoint, Mode};

use super::api::{Pause, RolloutSpec};
use crate::{Object, json};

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
