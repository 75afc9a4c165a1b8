//! Steering.

use tranche_domain::{Command, Event, Input, Mode, Outcome, Verb};

use crate::plans::canary;
use crate::spec::{Spec, command};

#[track_caller]
fn refusal(spec: Spec, command: Command) -> String {
    match &spec.when(Input::Commanded(command)).news()[..] {
        [Event::CommandRefused { why, .. }] => why.clone(),
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn an_approval_covers_one_paused_step_of_one_revision() {
    let paused = Spec::releasing(canary());
    let approve = |revision, step| command("c", Verb::Approve, revision, step);
    let vague = Command {
        step: None,
        ..approve("v2", 1)
    };
    for (spec, command, why) in [
        (
            Spec::at_rest(canary()),
            approve("v1", 1),
            "no release is running",
        ),
        (
            paused.clone(),
            approve("v3", 1),
            "it is for revision v3, but v2 is being released",
        ),
        (
            paused.clone(),
            approve("v2", 2),
            "it is for step 2, but the release is at step 1",
        ),
        (
            paused.clone(),
            vague,
            "an approval must name a revision and a step",
        ),
        (
            paused.when_told(Verb::Approve),
            approve("v2", 2),
            "step 2 is not paused",
        ),
    ] {
        assert_eq!(refusal(spec, command), why);
    }
}

#[test]
fn a_command_is_recorded_once_even_across_a_restart() {
    let early = || Input::Commanded(command("early", Verb::Approve, "v2", 2));
    Spec::releasing(canary())
        .when(early())
        .then(&["CommandRefused"])
        .when_told(Verb::Approve)
        .when_all_done()
        .replayed()
        .when(early())
        .then(&[]);
}

#[test]
fn a_timed_pause_can_be_approved_sooner() {
    let timed = Spec::releasing(canary())
        .when_told(Verb::Approve)
        .when_all_done();
    (timed.when_told(Verb::Approve)).then(&[
        "StepApproved",
        "PromotionStarted",
        "UnpinStableService",
    ]);
}

#[test]
fn an_abort_wins_until_the_workload_is_resumed() {
    let timed = Spec::releasing(canary())
        .when_told(Verb::Approve)
        .when_all_done();
    let unpinning = timed.when_seconds_pass(60);
    (unpinning.clone().when_told(Verb::Abort)).then(&["ReleaseAborted", "RestoreRoutes"]);
    assert_eq!(
        refusal(unpinning.when_done(), command("c", Verb::Abort, "v2", 2)),
        "the workload is being promoted; undo it instead"
    );
}

fn aborted() -> Spec {
    let draining = Spec::releasing(canary())
        .when_told(Verb::Abort)
        .when_all_done();
    draining.when_seconds_pass(3).when_all_done()
}

#[test]
fn a_promotion_waits_for_the_batch_and_an_abort_beats_it() {
    let unready = Spec::releasing(canary()).when_told(Verb::Approve);
    let hurried = unready
        .when_told(Verb::Promote)
        .then(&["PromotionRequested"]);
    (hurried.clone().when_told(Verb::Abort)).then(&["ReleaseAborted", "RestoreRoutes"]);
    (hurried.when_done().when_done()).then(&[
        "RoutesEnsured",
        "PromotionStarted",
        "UnpinStableService",
    ]);
}

#[test]
fn one_promotion_finishes_a_release_however_it_was_paused() {
    let by_command = Spec::releasing(canary()).when_told(Verb::Pause);
    let by_spec = Spec::releasing(canary()).when_seen(|seen| seen.mode = Mode::Paused);
    for paused in [by_command, by_spec] {
        (paused.when_told(Verb::Promote)).then(&[
            "PromotionRequested",
            "PromotionStarted",
            "UnpinStableService",
        ]);
    }
}

#[test]
fn a_paused_release_keeps_an_approval_until_it_is_resumed() {
    Spec::releasing(canary())
        .when_told(Verb::Pause)
        .when_told(Verb::Approve)
        .then(&["StepApproved"])
        .replayed()
        .when_told(Verb::Resume)
        .then(&["ReleaseResumed", "StepStarted", "BatchStarted"]);
}

#[test]
fn a_retry_is_a_new_release_that_owes_every_approval_again() {
    let again =
        aborted()
            .when_told(Verb::Retry)
            .then(&["RetryRequested", "ReleaseStarted", "Prepare"]);
    let release = again.when_all_done().state.progress.release.unwrap();
    assert_eq!(
        (release.number, release.step, release.requests),
        (2, 1, Default::default())
    );
}

#[test]
fn an_undo_returns_traffic_and_then_the_template() {
    (Spec::releasing(canary()).when_told(Verb::Undo))
        .then(&["UndoStarted", "RestoreRoutes"])
        .when_all_done()
        .then(&["Revert", "Drain"]);
    aborted()
        .when_told(Verb::Undo)
        .then(&["UndoStarted", "Revert"]);
}

#[test]
fn a_jump_enters_its_step_from_the_beginning() {
    Spec::releasing(canary())
        .when_told(Verb::Jump(2))
        .then(&["StepJumped", "BatchStarted"])
        .when_all_done()
        .when_told(Verb::Jump(1))
        .when_all_done()
        .then(&["BatchReady", "RoutesEnsured", "PauseStarted"]);
}

#[test]
fn a_command_that_does_not_apply_says_why() {
    let running = Spec::releasing(canary());
    let by_spec = running.clone().when_seen(|seen| seen.mode = Mode::Paused);
    for (spec, verb, why) in [
        (
            running.clone(),
            Verb::Retry,
            "the release has not been aborted",
        ),
        (running.clone(), Verb::Resume, "the release is not paused"),
        (running.clone(), Verb::Jump(3), "the plan has no step 3"),
        (by_spec, Verb::Resume, "its spec pauses it; change the spec"),
        (
            running.when_told(Verb::Abort),
            Verb::Promote,
            "the release is already ending",
        ),
        (aborted(), Verb::Promote, "no release is running"),
        (Spec::at_rest(canary()), Verb::Undo, "no release is running"),
    ] {
        assert_eq!(refusal(spec, command("c", verb, "v2", 1)), why);
    }
}

#[test]
fn an_undo_reverts_once_and_is_not_overtaken_by_a_deletion() {
    let reverted = Spec::releasing(canary())
        .when_told(Verb::Undo)
        .when_seen(|seen| seen.mode = Mode::Deleted)
        .then(&["RolloutDeleted"])
        .when_all_done()
        .then(&["Revert", "Drain"]);
    assert_eq!(reverted.wanted().pods, None);
}

#[test]
fn an_undo_without_a_stable_template_leaves_the_workload_held() {
    let failed = (aborted().when_told(Verb::Undo))
        .when_answered(Outcome::Failed("no template".into()))
        .then(&["ReleaseFailed", "ReleaseEnded(Failed)"]);
    assert!(failed.state.has_claim());
}

#[test]
fn a_pause_in_the_spec_beats_an_earlier_promotion() {
    let hurried = Spec::releasing(canary())
        .when_told(Verb::Approve)
        .when_told(Verb::Promote);
    assert!(
        hurried
            .when_seen(|seen| seen.mode = Mode::Paused)
            .state
            .is_halted()
    );
}
