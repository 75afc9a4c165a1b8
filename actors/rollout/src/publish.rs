//! What the rollout actor itself writes: the finalizer, status, and the answers to commands.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tranche_cluster::command::ReleaseCommandStatus;
use tranche_cluster::{Kind, Object, Write, json, kruise, names};
use tranche_domain::State;

use crate::look::Look;

/// How long a command stays after it was sent, for its sender to read the answer.
const COMMAND_LIFETIME: SignedDuration = SignedDuration::from_mins(5);

/// The writes that are due, in order: whoever sees an answer then finds the status that follows it.
pub(crate) fn due(look: &Look, state: &State, facts: &kruise::Facts) -> Vec<Write> {
    let Some(rollout) = &look.rollout else {
        return Vec::new();
    };
    let status = json!(kruise::project(rollout, state, facts));
    let answers = look.unanswered().filter_map(|command| {
        let answer = ReleaseCommandStatus::from(state.answer_to(command.uid())?);
        Write::status(Kind::ReleaseCommand, command, &json!(answer))
    });
    let expired = (look.commands.iter())
        .filter(|command| expiry(command).is_some_and(|expiry| expiry <= facts.now))
        .map(|command| Write::delete(Kind::ReleaseCommand, command));
    let may_go = rollout.is_deleting() && state.has_let_go();
    (mark(rollout).into_iter())
        .chain(Write::status(Kind::Rollout, rollout, &status))
        .chain(answers)
        .chain(expired)
        .chain(may_go.then(|| let_go(rollout)).flatten())
        .collect()
}

/// When an answered command is to be deleted.
pub(crate) fn expiry(command: &Object) -> Option<Timestamp> {
    let answered = !command["status"].is_null() && !command.is_deleting();
    let sent: Timestamp = command.created().parse().ok().filter(|_| answered)?;
    sent.checked_add(COMMAND_LIFETIME).ok()
}

fn mark(rollout: &Object) -> Option<Write> {
    if rollout.is_deleting() {
        return None;
    }
    Write::edit(Kind::Rollout, rollout, "mark", |edited| {
        let finalizers = rollout.finalizers_with(names::ROLLOUT_FINALIZER, true);
        json::set(edited, &["metadata", "finalizers"], finalizers);
        if let Some(hash) = kruise::plan_hash(rollout) {
            json::set(edited, &["metadata", "annotations", names::PLAN_HASH], hash);
        }
    })
}

fn let_go(rollout: &Object) -> Option<Write> {
    Write::edit(Kind::Rollout, rollout, "let go of", |edited| {
        let finalizers = rollout.finalizers_with(names::ROLLOUT_FINALIZER, false);
        json::set(edited, &["metadata", "finalizers"], finalizers);
    })
}
