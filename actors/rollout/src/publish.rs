//! What the rollout actor itself writes: the finalizer, status, the `BatchRelease`, and the answers
//! to commands.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tranche_cluster::command::ReleaseCommandStatus;
use tranche_cluster::kruise::batch_release;
use tranche_cluster::status::Facts;
use tranche_cluster::{Kind, Object, Owner, Write, apis, departure, json, kruise, names, peers};
use tranche_domain::State;

use crate::look::Look;

/// How long a command stays after it was sent, for its sender to read the answer.
const COMMAND_LIFETIME: SignedDuration = SignedDuration::from_mins(5);

/// The writes that are due, in order: whoever sees an ending in status finds nothing of the release
/// left, and whoever sees an answer finds the status that follows it.
pub(crate) fn due(owner: &Owner, look: &Look, state: &State, facts: &Facts) -> Vec<Write> {
    let shown = look.batch_release.as_ref();
    let existence =
        batch_release::existence(owner, shown, state).filter(|_| owner.kind == Kind::Rollout);
    let Some(rollout) = &look.rollout else {
        return existence.into_iter().collect();
    };
    let status = apis::status(owner.kind, rollout, state, facts);
    let answers = look.unanswered().filter_map(|command| {
        let answer = ReleaseCommandStatus::from(state.answer_to(command.uid())?);
        Write::status(Kind::ReleaseCommand, command, &json!(answer))
    });
    let expired = (look.commands.iter())
        .filter(|command| expiry(command).is_some_and(|expiry| expiry <= facts.now))
        .map(|command| Write::delete(Kind::ReleaseCommand, command));
    let may_go = departure::is_going(rollout) && state.has_let_go() && existence.is_none();
    let let_go =
        may_go.then(|| Write::drop_finalizer(owner.kind, rollout, apis::finalizer(owner.kind)));
    let mut foremost = [existence, Write::status(owner.kind, rollout, &status)];
    // No pod moves without the `BatchRelease`, and so none before a checkpoint knows its release.
    let shown_release = &rollout["status"]["tranche"]["release"];
    if (state.running()).is_some_and(|release| *shown_release != release.number) {
        foremost.reverse();
    }
    (mark(owner.kind, rollout).into_iter())
        .chain(foremost.into_iter().flatten())
        .chain(answers)
        .chain(shown.and_then(|found| batch_release::update(found, state, facts)))
        .chain(expired)
        .chain(let_go.flatten())
        .collect()
}

/// It leaves the peer's status, which is all that tells where a release stands.
pub(crate) fn refusal(owner: &Owner, rollout: &Object, why: &str) -> Option<Write> {
    let peer = peers::of_kind(owner.kind);
    let message = format!("Tranche has not taken it over from {peer}: {why}");
    let status = apis::failure_status(owner.kind, rollout, &message);
    Write::status(owner.kind, rollout, &status)
}

/// When an answered command is to be deleted.
pub(crate) fn expiry(command: &Object) -> Option<Timestamp> {
    let answered = !command["status"].is_null() && !command.is_deleting();
    let sent: Timestamp = command.created().parse().ok().filter(|_| answered)?;
    sent.checked_add(COMMAND_LIFETIME).ok()
}

fn mark(kind: Kind, rollout: &Object) -> Option<Write> {
    let hash = kruise::plan_hash(rollout);
    let is_marked = rollout.has_finalizer(apis::finalizer(kind))
        && (hash.is_none() || hash.as_deref() == rollout.annotation(names::PLAN_HASH));
    if departure::is_going(rollout) || is_marked {
        return None;
    }
    Write::edit(kind, rollout, "mark", |edited| {
        let finalizers = rollout.finalizers_with(apis::finalizer(kind), true);
        json::set(edited, &["metadata", "finalizers"], finalizers);
        if let Some(hash) = hash {
            json::set(edited, &["metadata", "annotations", names::PLAN_HASH], hash);
        }
    })
}
