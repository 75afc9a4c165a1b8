//! What a `Rollout` object tells the machine, apart from its plan.

use serde::Deserialize;
use tranche_domain::Mode;

use super::api::{BlueGreen, Canary, Pause, RolloutSpec, Step};
use crate::{Object, departure, json};

pub fn spec(rollout: &Object) -> Result<RolloutSpec, String> {
    RolloutSpec::deserialize(&rollout["spec"]).map_err(|error| format!("spec: {error}"))
}

pub fn mode(rollout: &Object) -> Mode {
    if departure::is_going(rollout) {
        Mode::Deleted
    } else if rollout["spec"]["disabled"] == true {
        Mode::Disabled
    } else if rollout["spec"]["strategy"]["paused"] == true {
        Mode::Paused
    } else {
        Mode::Active
    }
}

/// Kruise's identity of a plan, which leaves out pauses and the failure threshold.
pub fn plan_hash(rollout: &Object) -> Option<String> {
    rollout.once(hash_the_plan)
}

fn hash_the_plan(rollout: &Object) -> Option<String> {
    const ALPHABET: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
    let strategy = spec(rollout).ok()?.strategy;
    let unpaused = |steps: Vec<Step>| {
        let pause = || Some(Pause::default());
        steps
            .into_iter()
            .map(|step| Step {
                pause: pause(),
                ..step
            })
            .collect()
    };
    let text = match (strategy.canary, strategy.blue_green) {
        (_, Some(block)) => serde_json::to_string(&BlueGreen {
            steps: unpaused(block.steps),
            failure_threshold: None,
            ..block
        }),
        (Some(block), None) => serde_json::to_string(&Canary {
            steps: unpaused(block.steps),
            failure_threshold: None,
            ..block
        }),
        (None, None) => return None,
    };
    let digest = json::sha256_hex(&text.ok()?);
    let letter = |code: u8| char::from(ALPHABET[usize::from(code) % ALPHABET.len()]);
    Some(digest.bytes().map(letter).collect())
}
