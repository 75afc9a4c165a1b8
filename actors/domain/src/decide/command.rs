//! Steering by a user. Every command is recorded once, accepted or refused.

use crate::{Command, Ending, Event, Promotion, Release, Stage, State, Verb};

pub(super) fn judge(state: &State, command: &Command) -> Option<Event> {
    if state.answer_to(&command.id).is_some() {
        return None;
    }
    let verdict = target(state, command).and_then(|release| match command.verb {
        Verb::Approve => approve(state, release, command),
        Verb::Abort => abort(release, command),
    });
    Some(verdict.unwrap_or_else(|why| Event::CommandRefused {
        command: command.id.clone(),
        verb: command.verb,
        why,
        by: command.by.clone(),
    }))
}

/// The running release, if it is the one that the sender had in mind.
fn target<'a>(state: &'a State, command: &Command) -> Result<&'a Release, String> {
    if let Some(objection) = &command.objection {
        return Err(objection.clone());
    }
    let release = state.running().ok_or("no release is running")?;
    match (&command.revision, command.step) {
        (Some(revision), _) if *revision != release.revision => Err(format!(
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

fn approve(state: &State, release: &Release, command: &Command) -> Result<Event, String> {
    if command.revision.is_none() || command.step.is_none() {
        return Err("an approval must name a revision and a step".into());
    }
    if !matches!(state.progress.stage, Stage::Paused { .. }) {
        return Err(format!("step {} is not paused", release.step));
    }
    Ok(Event::StepApproved {
        step: release.step,
        revision: release.revision.clone(),
        command: command.id.clone(),
        via: command.via,
        reason: command.reason.clone(),
        by: command.by.clone(),
    })
}

fn abort(release: &Release, command: &Command) -> Result<Event, String> {
    match (release.ending, release.promotion) {
        (None | Some(Ending::Promoted), Promotion::NotStarted) => Ok(Event::ReleaseAborted {
            command: command.id.clone(),
            reason: command.reason.clone(),
            by: command.by.clone(),
        }),
        (Some(Ending::Promoted), _) => {
            Err("the workload is being promoted; put its old template back instead".into())
        }
        _ => Err("the release is already ending".into()),
    }
}
