//! What measurements and deadlines do to a release.

use tranche_domain::Verdict::{Fail, NoData, Pass, ProviderDown};
use tranche_domain::{
    Analysis, Check, CheckRole, Checkpoint, Ending, Input, Mark, OnDoubt, OnFailure, Outcome,
    Pause, Plan, Policy, Verb,
};

use crate::plans::{self, check};
use crate::spec::Spec;

fn canary() -> Plan {
    let mut plan = plans::canary();
    let retreat = plan.endings[&Ending::Aborted].clone();
    plan.endings.insert(Ending::Failed, retreat);
    plan
}

pub fn gated(role: CheckRole) -> Plan {
    with(|analysis| {
        analysis.checks.push(Check {
            role,
            ..check("gate")
        })
    })
}

pub fn with(edit: impl FnOnce(&mut Analysis)) -> Plan {
    let mut analysis = Analysis {
        checks: vec![check("errors")],
        ..Analysis::default()
    };
    edit(&mut analysis);
    let mut plan = canary();
    plan.policy.analysis = Some(analysis);
    plan
}

pub fn checking(plan: Plan) -> Spec {
    let mut spec = Spec::at_rest(plan).when_template("v2");
    while spec.wanted().checks.is_none() {
        spec = spec.when_done();
    }
    spec
}

const PASSED: [&str; 3] = ["ChecksMeasured", "ChecksPassed", "PauseStarted"];
const FAILED: [&str; 3] = ["ChecksMeasured", "ReleaseFailed", "RestoreRoutes"];

#[test]
fn failures_add_up_over_a_release_and_count_while_it_awaits_approval() {
    checking(with(|analysis| analysis.failures = 2))
        .when_measured(Fail)
        .then(&["ChecksMeasured"])
        .when_measured(Pass)
        .then(&PASSED)
        .when_measured(Pass)
        .then(&[])
        .replayed()
        .when_measured(Fail)
        .then(&FAILED);
}

#[test]
fn samples_from_before_a_step_do_not_pass_it() {
    let second_step = checking(with(|analysis| analysis.settle_seconds = 30))
        .when_seconds_pass(30)
        .when_measured(Pass)
        .then(&PASSED)
        .when_told(Verb::Approve)
        .when_done()
        .when_done();
    second_step
        .when_seconds_pass(29)
        .when_measured(Pass)
        .then(&["ChecksMeasured"])
        .when_seconds_pass(1)
        .when_measured(Pass)
        .then(&PASSED);
}

#[test]
fn each_doubt_has_its_own_deadline_and_is_recorded_once() {
    let plan = with(|analysis| {
        analysis.on_no_data = OnDoubt::Wait(10);
        analysis.on_provider_down = OnDoubt::Wait(120);
    });
    for (verdict, seconds) in [(NoData, 10), (ProviderDown, 120)] {
        checking(plan.clone())
            .when_measured(verdict)
            .then(&["ChecksMeasured"])
            .when_seconds_pass(seconds - 1)
            .when_measured(verdict)
            .then(&[])
            .replayed()
            .when_seconds_pass(1)
            .when_measured(verdict)
            .then(&FAILED);
    }
}

#[test]
fn only_measured_time_passes_a_pause() {
    let mut plan = with(|_| {});
    plan.steps[0].pause = Pause::Seconds(60);
    let paused = checking(plan).when_measured(Pass).then(&PASSED);
    let mut restarted = paused.when_seconds_pass(600).then(&[]).replayed();
    restarted.awake_since = restarted.now;
    let spec = restarted
        .when_measured(Pass)
        .then(&[])
        .when_measured(NoData)
        .when_seconds_pass(100)
        .when_measured(Pass)
        .when_seconds_pass(59)
        .when_measured(Pass)
        .then(&["ChecksMeasured"])
        .when_seconds_pass(1)
        .when_measured(Pass);
    spec.then(&[
        "ChecksMeasured",
        "PauseElapsed",
        "StepStarted",
        "BatchStarted",
    ]);
}

#[test]
fn a_batch_that_has_lost_a_pod_does_not_pass() {
    let spec = checking(with(|_| {}));
    let (round, pods_are_ready) = (spec.round(Pass), false);
    spec.when(Input::Measured {
        round,
        pods_are_ready,
    })
    .then(&["ChecksMeasured"])
    .when_measured(Pass)
    .then(&PASSED);
}

#[test]
fn pods_that_flap_do_not_put_off_the_progress_deadline() {
    let mut plan = canary();
    plan.policy.progress_deadline_seconds = Some(60);
    let mut spec = Spec::at_rest(plan).when_template("v2");
    while spec.state.progress_deadline().is_none() {
        spec = spec.when_done();
    }
    let crashing = || Outcome::NotYet("CrashLoopBackOff".into());
    spec.when_seconds_pass(30)
        .when_seen(|seen| seen.ready_new_pods = 1)
        .then(&["BatchProgressed"])
        .when_seen(|seen| seen.ready_new_pods = 0)
        .when_seconds_pass(59)
        .when_seen(|seen| seen.ready_new_pods = 1)
        .when_answered(crashing())
        .then(&[])
        .when_seconds_pass(1)
        .when_answered(crashing())
        .then(&["ReleaseFailed", "RestoreRoutes"]);
}

#[test]
fn an_adopted_release_keeps_the_checks_of_a_policy_that_is_gone() {
    let lost = checking(with(|_| {}));
    let checkpoint = Checkpoint {
        mark: Mark {
            log: "lost".into(),
            seq: lost.state.seq,
        },
        progress: lost.state.progress.clone(),
        policy: lost.state.fixed_policy().cloned(),
    };
    let mut spec = Spec::given(canary());
    spec.seen.workload = lost.seen.workload;
    spec.when_seen(|seen| seen.checkpoint = Some(checkpoint))
        .then(&["Adopted"])
        .when_measured(Fail)
        .then(&FAILED);
}

#[test]
fn deleting_the_policy_opens_no_gate() {
    Spec::at_rest(gated(CheckRole::ConfirmRollout))
        .when_template("v2")
        .when_done()
        .then(&["Gate(gate)"])
        .when_plan(|plan| plan.policy = Policy::default())
        .then(&[]);
}

#[test]
fn neither_an_approval_nor_a_gate_passes_a_step_that_is_in_doubt() {
    let mut plan = gated(CheckRole::ConfirmPromotion);
    plan.steps.truncate(1);
    let at_the_gate = checking(plan)
        .when_measured(Pass)
        .when_measured(NoData)
        .when_told(Verb::Approve)
        .then(&["StepApproved"])
        .when_measured(Pass)
        .then(&["ChecksMeasured", "StepsPassed", "Gate(gate)"]);
    let (round, pods_are_ready) = (at_the_gate.round(Pass), false);
    at_the_gate
        .when(Input::Measured {
            round,
            pods_are_ready,
        })
        .when_measured(Pass)
        .then(&[])
        .when_measured(Pass)
        .then(&["ChecksMeasured", "PromotionStarted", "UnpinStableService"]);
}

#[test]
fn resuming_starts_the_deadlines_anew() {
    let mut plan = with(|analysis| analysis.on_provider_down = OnDoubt::Wait(10));
    plan.policy.on_failure = OnFailure::Hold;
    plan.policy.approval_deadline_seconds = Some(60);
    let until_held = |spec: Spec| {
        spec.when_measured(ProviderDown)
            .when_seconds_pass(10)
            .when_measured(ProviderDown)
            .then(&["ChecksMeasured", "ReleaseHeld"])
    };
    let resumed = until_held(checking(plan).when_measured(Pass))
        .when_seconds_pass(3600)
        .when_told(Verb::Resume)
        .then(&["ReleaseResumed"]);
    until_held(resumed);
}

#[test]
fn a_pause_forgives_no_failure() {
    let mut plan = with(|analysis| analysis.failures = 2);
    plan.policy.on_failure = OnFailure::Hold;
    checking(plan)
        .when_measured(Fail)
        .when_told(Verb::Pause)
        .when_told(Verb::Resume)
        .when_measured(Fail)
        .then(&["ChecksMeasured", "ReleaseHeld"]);
}

#[test]
fn no_shape_of_steps_leaves_a_check_out() {
    let mut unrouted = gated(CheckRole::ConfirmTrafficIncrease);
    unrouted.routing = None;
    for step in &mut unrouted.steps {
        (step.traffic, step.before) = (None, Vec::new());
    }
    Spec::at_rest(unrouted)
        .when_template("v2")
        .when_done()
        .then(&["StepStarted", "Gate(gate)"]);

    let mut preview = with(|_| {});
    preview.steps = vec![plans::blue_green().steps.remove(0)];
    checking(preview).when_measured(Fail).then(&FAILED);
}
