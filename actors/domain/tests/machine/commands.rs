//! Steering.

use tranche_domain::{Command, Event, Input, Verb};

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
        "the workload is being promoted; put its old template back instead"
    );
}
