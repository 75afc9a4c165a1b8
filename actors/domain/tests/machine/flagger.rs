//! So is Flagger's analysis: a set-up, gates, checks, and endings of its own.

use tranche_domain::{
    Command, Ending, Input, Mode, Outcome, Part, Task, Traffic, Verb, Verdict, Weight,
};

use crate::plans::{check, flagger};
use crate::spec::{Spec, command};

fn initialized() -> Spec {
    Spec::at_rest(flagger())
        .when_seconds_pass(3)
        .when_all_done()
}

fn done(times: usize, spec: Spec) -> Spec {
    (0..times).fold(spec, |spec, _| spec.when_done())
}

fn checking() -> Spec {
    done(6, initialized().when_template("v2")).then(&["RoutesEnsured", "ChecksStarted"])
}

fn promoting() -> Spec {
    done(6, checking()).then(&["Promote"])
}

#[test]
fn the_target_goes_to_zero_only_after_the_primary_has_its_traffic() {
    let spec = Spec::given(flagger())
        .when_seen(|_| {})
        .then(&["PlanAccepted", "SetupStarted", "Establish"])
        .when_all_done()
        .then(&["ShiftTraffic(0)", "Drain"])
        .when_seconds_pass(3)
        .then(&["Retreat"])
        .when_done()
        .then(&["SetupCompleted"]);
    let at_rest = Part::Present(Traffic::from(Weight::NONE));
    assert_eq!(spec.wanted().routes.unwrap().value.traffic, at_rest);
}

#[test]
fn gates_and_checks_lead_to_promotion() {
    let waiting = initialized()
        .when_template("v2")
        .then(&["ReleaseStarted", "Gate(confirm-rollout)"]);
    let gate = waiting.wanted().gate.unwrap().value;
    assert_eq!(gate, check("confirm-rollout"));
    let step = [
        "StepStarted",
        "Gate(confirm-traffic-increase)",
        "BatchStarted",
        "BatchReady",
        "RoutesEnsured",
        "ChecksStarted",
        "ChecksMeasured",
        "ChecksPassed",
    ];
    let promotion = [
        "PromotionStarted",
        "Gate(confirm-promotion)",
        "Promote",
        "ShiftTraffic(0)",
        "Drain",
    ];
    waiting
        .when_measured(Verdict::Fail)
        .then(&["GateRefused"])
        .when_all_done()
        .then(
            &[
                &["Prepare", "Gate(pre-rollout)"][..],
                &step,
                &step,
                &promotion,
            ]
            .concat(),
        )
        .when_seconds_pass(3)
        .when_done()
        .then(&["ReleaseEnded(Promoted)"]);
}

#[test]
fn a_failed_check_rolls_back_and_the_revision_is_not_tried_again() {
    checking()
        .when_measured(Verdict::Fail)
        .then(&["ChecksMeasured", "ReleaseFailed", "ShiftTraffic(0)"])
        .when_done()
        .when_seconds_pass(3)
        .when_done()
        .then(&["ReleaseEnded(Failed)"])
        .when_template("v2")
        .then(&[]);
}

#[test]
fn after_a_failed_promotion_the_canary_serves_until_a_later_revision() {
    let failed = promoting()
        .when_answered(Outcome::Failed("the primary missed its deadline".into()))
        .then(&["PromotionFailed", "ShiftTraffic(100)"])
        .when_done()
        .then(&["ReleaseEnded(PromotionFailed)"])
        .replayed();
    assert_eq!(failed.state.progress.weight, Weight::ALL);
    (failed.when_template("v3")).then(&["ReleaseStarted", "Gate(confirm-rollout)"]);
}

#[test]
fn deletion_undoes_the_set_up() {
    let gone = initialized()
        .when_seen(|seen| seen.mode = Mode::Deleted)
        .then(&["RolloutDeleted", "TeardownStarted", "Finalize"])
        .when_all_done()
        .then(&["RestoreRoutes", "TeardownCompleted"]);
    assert!(gone.state.has_let_go());
}

/// Its primary has missed a deadline of 10 s, and the target is to stand in.
fn standing_in() -> Spec {
    let mut plan = flagger();
    plan.policy.progress_deadline_seconds = Some(10);
    let retreat = vec![Task::Reinforce, Task::ShiftTraffic(Weight::NONE)];
    plan.endings
        .extend([Ending::Failed, Ending::Superseded].map(|ending| (ending, retreat.clone())));
    let at_rest = Spec::at_rest(plan).when_seconds_pass(3).when_all_done();
    let promoting = done(12, at_rest.when_template("v2")).then(&["Promote"]);
    overdue(promoting).then(&["PromotionFailed", "ShiftTraffic(100)"])
}

fn overdue(spec: Spec) -> Spec {
    spec.when_seconds_pass(10)
        .when_answered(Outcome::NotYet("0 of 2 are ready".into()))
}

#[test]
fn no_wait_for_either_side_outlasts_the_deadline() {
    let going_back = overdue(standing_in()).then(&["ReleaseFailed", "Reinforce"]);
    overdue(going_back)
        .then(&["TaskWaived", "ShiftTraffic(0)"])
        .replayed();
}

#[test]
fn a_fix_need_not_wait_for_a_target_that_cannot_stand_in() {
    standing_in()
        .when_template("v3")
        .then(&["ReleaseSuperseded", "Reinforce"]);
}

#[test]
fn an_approval_for_one_gate_opens_no_other() {
    for (meant, is_accepted) in [("confirm-rollout", true), ("confirm-promotion", false)] {
        let approval = Command {
            gate: Some(meant.into()),
            ..command("approval", Verb::Approve, "v2", 0)
        };
        let told = initialized()
            .when_template("v2")
            .when(Input::Commanded(approval));
        let refusal = &told.state.answer_to("approval").unwrap().refusal;
        assert_eq!(refusal.is_none(), is_accepted, "{refusal:?}");
    }
}
