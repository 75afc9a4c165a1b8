//! A checkpoint can be behind what was done.

use tranche_domain::{Amount, Checkpoint, Mark, Mode, Part, Plan, Verb};

use crate::plans::{canary, flagger, weight};
use crate::spec::Spec;

fn adopting(lost: &Spec, plan: Plan) -> Spec {
    let checkpoint = Checkpoint {
        mark: Mark {
            log: "lost".into(),
            seq: lost.state.seq,
        },
        progress: lost.state.progress.clone(),
        policy: None,
    };
    Spec::given(plan).when_seen(|seen| {
        (seen.workload, seen.checkpoint) = (lost.seen.workload.clone(), Some(checkpoint));
    })
}

fn before_any_route() -> Spec {
    adopting(&Spec::at_rest(canary()).when_template("v2"), canary())
}

#[test]
fn an_ending_undoes_routes_that_the_checkpoint_does_not_show() {
    before_any_route()
        .when_told(Verb::Abort)
        .when_all_done()
        .then(&["Drain"])
        .when_seconds_pass(3)
        .when_all_done()
        .then(&[
            "UnpinStableService",
            "RemoveCanaryService",
            "CleanUp",
            "ReleaseEnded(Aborted)",
        ]);
}

#[test]
fn so_does_the_ending_of_a_release_that_it_does_not_show() {
    adopting(&Spec::at_rest(canary()), canary())
        .when_template("v2")
        .when_seen(|seen| seen.mode = Mode::Disabled)
        .then(&["RolloutDisabled", "HandBackStarted", "UnpinStableService"]);
}

#[test]
fn going_on_removes_nothing_that_may_have_traffic() {
    let pinning = before_any_route()
        .when_done()
        .then(&["StepStarted", "PinStableService"]);
    let routes = pinning.wanted().routes.unwrap().value;
    assert_eq!(
        (routes.canary_service, routes.traffic),
        (Part::AsItIs, Part::AsItIs)
    );
}

#[test]
fn a_later_batch_may_have_taken_every_pod() {
    for (percent, may_have) in [(90, false), (100, true)] {
        let mut plan = canary();
        plan.steps.last_mut().unwrap().replicas = Amount::Percent(weight(percent));
        let adopted = adopting(&Spec::releasing(plan.clone()), plan);
        assert_eq!(adopted.state.running().unwrap().took_all, may_have);
    }
}

#[test]
fn a_step_that_was_edited_meanwhile_starts_again() {
    let mut edited = canary();
    edited.steps[0].replicas = Amount::Percent(weight(30));
    adopting(&Spec::releasing(canary()), edited).then(&["Adopted", "StepStarted"]);
    adopting(&Spec::releasing(canary()), canary()).then(&["Adopted"]);
}

#[test]
fn an_abort_that_had_drained_drains_again_for_the_next_release() {
    let drained = Spec::releasing(canary())
        .when_all_done()
        .when_told(Verb::Abort)
        .when_all_done()
        .when_seconds_pass(3)
        .then(&["Retreat"]);
    adopting(&drained, canary())
        .then(&["Adopted"])
        .when_seconds_pass(0)
        .then(&["RestoreRoutes"])
        .when_all_done()
        .then(&["Drain"]);
}

#[test]
fn a_canarys_opening_drains_the_traffic_that_its_first_step_may_have_got() {
    let at_rest = Spec::at_rest(flagger())
        .when_seconds_pass(3)
        .when_all_done();
    let adopted = adopting(&at_rest.when_template("v2"), flagger());
    assert_eq!(adopted.wanted().routes.unwrap().value.traffic, Part::AsItIs);
    assert!(adopted.state.progress.undrained);
}
