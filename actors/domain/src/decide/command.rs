//! Steering by a user. Every command is recorded once, accepted or refused.

use crate::{
    CheckRole, Command, Ending, Event, Mode, Promotion, Release, Revision, Stage, State, Steered,
    TaskList, Verb,
};

pub(super) fn judge(state: &State, command: &Command) -> Option<Event> {
    if state.answer_to(&command.id).is_some() {
        return None;
    }
    let steered = Steered {
        command: command.id.clone(),
        reason: command.reason.clone(),
        by: command.by.clone(),
        pardons: command.verb == Verb::Resume && state.is_held_for_a_failure(),
        via: None,
        done_at: None,
    };
    let verdict = target(state, command).and_then(|release| match command.verb {
        Verb::Approve => approve(state, release, command, steered),
        Verb::Abort => may_abort(release).map(|()| Event::ReleaseAborted(steered)),
        Verb::Retry => may_retry(release).map(|()| Event::RetryRequested(steered)),
        Verb::Promote => in_its_steps(release).map(|()| Event::PromotionRequested(steered)),
        Verb::Pause => in_its_steps(release).map(|()| Event::ReleasePaused(steered)),
        Verb::Resume => may_resume(state, release).map(|()| Event::ReleaseResumed(steered)),
        Verb::Undo => may_undo(release).map(|()| Event::UndoStarted(steered)),
        Verb::Jump(to) => may_jump(state, release, to).map(|()| Event::StepJumped {
            from: release.step,
            to,
            steered,
        }),
    });
    Some(verdict.unwrap_or_else(|why| Event::CommandRefused {
        command: command.id.clone(),
        verb: command.verb,
        why,
        by: command.by.clone(),
    }))
}

/// The release, if it is the one that the sender had in mind.
fn target<'a>(state: &'a State, command: &Command) -> Result<&'a Release, String> {
    if let Some(objection) = &command.objection {
        return Err(objection.clone());
    }
    let acts_on_a_held_one = matches!(command.verb, Verb::Retry | Verb::Undo) && state.has_claim();
    let held = state
        .progress
        .release
        .as_ref()
        .filter(|_| acts_on_a_held_one);
    let release = state.running().or(held).ok_or("no release is running")?;
    match (&command.revision, command.step) {
        (Some(revision), _) if !is_named(release, revision) => Err(format!(
            "it is for revision {revision}, but {} is being released",
            release.revision
        )),
        (_, Some(step)) if step != release.step => Err(format!(
            "it is for step {step}, but the release is at step {}",
            release.step
        )),
        _ => Ok(release),
    }
}

/// For some kinds of workload, status shows the pods' label in the place of our revision.
fn is_named(release: &Release, name: &Revision) -> bool {
    release.revision == *name || release.pod_hash.as_ref() == Some(&name.0)
}

fn approve(
    state: &State,
    release: &Release,
    command: &Command,
    steered: Steered,
) -> Result<Event, String> {
    if command.revision.is_none() || command.step.is_none() {
        return Err("an approval must name a revision and a step".into());
    }
    // A Canary has no pauses but those of its hooks.
    if state.has_primary() {
        let gate = state
            .gate()
            .filter(|gate| gate.role != CheckRole::PreRollout);
        let gate = &gate
            .ok_or("no hook is being asked for a confirmation")?
            .name;
        if let Some(meant) = command.gate.as_ref().filter(|meant| *meant != gate) {
            return Err(format!(
                "it is for the gate {meant}, but the release waits at {gate}"
            ));
        }
        return Ok(Event::GateApproved {
            gate: gate.clone(),
            revision: release.revision.clone(),
            steered,
        });
    }
    let Stage::Paused { until, .. } = state.progress.stage else {
        return Err(format!("step {} is not paused", release.step));
    };
    Ok(Event::StepApproved {
        step: release.step,
        revision: release.revision.clone(),
        command: command.id.clone(),
        via: command.via,
        cuts_pause_short: until.is_some(),
        reason: command.reason.clone(),
        by: command.by.clone(),
    })
}

fn may_abort(release: &Release) -> Result<(), String> {
    match (release.ending, release.promotion) {
        (None | Some(Ending::Promoted), Promotion::NotStarted) => Ok(()),
        (Some(Ending::Promoted), _) => {
            Err("the workload is being promoted; undo it instead".into())
        }
        _ => in_its_steps(release),
    }
}

fn may_retry(release: &Release) -> Result<(), String> {
    let rejected = release.ending.is_some_and(Ending::rejects_revision);
    unless(!rejected, "the release has not been aborted")?;
    knows_the_way_back(release)
}

fn knows_the_way_back(release: &Release) -> Result<(), String> {
    unless(
        release.has_no_way_back(),
        "Flagger has kept no record of the stable template; apply that template, or a fix",
    )
}

fn may_resume(state: &State, release: &Release) -> Result<(), String> {
    in_its_steps(release)?;
    unless(!state.is_paused(), "the release is not paused")?;
    let by_spec = state.mode == Mode::Paused && !release.requests.promote;
    unless(by_spec, "its spec pauses it; change the spec")
}

fn may_undo(release: &Release) -> Result<(), String> {
    let rolled = release.promotion == Promotion::Done;
    unless(
        rolled,
        "the revision is stable by now; release the old template instead",
    )?;
    knows_the_way_back(release)?;
    match release.ending {
        None | Some(Ending::Promoted) => Ok(()),
        Some(ending) if ending.rejects_revision() => Ok(()),
        Some(_) => in_its_steps(release),
    }
}

fn may_jump(state: &State, release: &Release, to: usize) -> Result<(), String> {
    in_its_steps(release)?;
    let exists = state
        .plan
        .as_ref()
        .is_some_and(|plan| plan.step(to).is_some());
    unless(!exists, &format!("the plan has no step {to}"))?;
    let stage = &state.progress.stage;
    let elsewhere = stage.list() == Some(TaskList::Opening) || stage.is_rerouting();
    unless(elsewhere, "the release is not in a step")
}

fn in_its_steps(release: &Release) -> Result<(), String> {
    unless(release.ending.is_some(), "the release is already ending")
}

fn unless(obstacle: bool, why: &str) -> Result<(), String> {
    if obstacle {
        Err(why.to_owned())
    } else {
        Ok(())
    }
}
