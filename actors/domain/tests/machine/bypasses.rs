//! Which events override a gate.

use tranche_domain::{
    Amount, CheckRole, Event, Mode, OnDeletion, OnFailure, Pause, Plan, Verb, Verdict,
};

use crate::checks::{checking, gated, with};
use crate::plans::{canary, flagger, step};
use crate::spec::Spec;

fn bypasses(spec: &Spec) -> Vec<&'static str> {
    spec.news().iter().filter_map(Event::bypass).collect()
}

fn in_the_timed_pause() -> Spec {
    let approved = Spec::releasing(canary()).when_told(Verb::Approve);
    assert_eq!(bypasses(&approved), [""; 0]);
    approved.when_all_done()
}

#[test]
fn a_command_is_one_only_if_it_takes_a_release_past_something() {
    for (verb, expected) in [
        (Verb::Approve, &["a timed pause was cut short"][..]),
        (Verb::Promote, &["the remaining steps were skipped"]),
        (Verb::Jump(1), &[]),
        (Verb::Abort, &[]),
    ] {
        assert_eq!(bypasses(&in_the_timed_pause().when_told(verb)), expected);
    }
    let jumped = Spec::releasing(canary()).when_told(Verb::Jump(2));
    assert_eq!(bypasses(&jumped), ["a step was jumped over"]);
    let paused = in_the_timed_pause().when_told(Verb::Pause);
    assert_eq!(bypasses(&paused.when_told(Verb::Resume)), [""; 0]);
}

#[test]
fn a_failure_that_a_release_outlives_is_one() {
    let failed = |on_failure| {
        let mut plan = with(|_| {});
        plan.policy.on_failure = on_failure;
        checking(plan).when_measured(Verdict::Fail)
    };
    let resumed = failed(OnFailure::Hold).when_told(Verb::Resume);
    assert_eq!(bypasses(&resumed), ["a failure was pardoned"]);
    assert_eq!(
        bypasses(&failed(OnFailure::Report)),
        ["a failure was only reported"]
    );
    assert_eq!(bypasses(&failed(OnFailure::RollBack)), [""; 0]);
}

#[test]
fn an_edit_is_one_if_it_asks_less_of_what_is_still_to_come() {
    let edits: [(fn(&mut Plan), _); 5] = [
        (|plan| plan.steps[1].pause = Pause::Seconds(1), true),
        (|plan| drop(plan.steps.pop()), true),
        (|plan| plan.steps[1].pause = Pause::UntilApproved, false),
        (|plan| plan.steps.push(step(80, None, Pause::None)), false),
        (|plan| plan.steps[0].pause = Pause::None, false),
    ];
    for (index, (edit, eases)) in edits.into_iter().enumerate() {
        let edited = in_the_timed_pause().when_plan(edit);
        assert_eq!(bypasses(&edited).len(), usize::from(eases), "edit {index}");
        assert_eq!(bypasses(&Spec::at_rest(canary()).when_plan(edit)), [""; 0]);
    }
    let unchecked =
        checking(gated(CheckRole::ConfirmPromotion)).when_plan(|plan| plan.skips_analysis = true);
    assert_eq!(bypasses(&unchecked), ["the plan was eased mid-release"]);
}

#[test]
fn disabling_a_rollout_is_its_editors_bypass_unless_the_stable_revision_stays() {
    let disabled = Spec::releasing(canary()).when_seen(|seen| {
        (seen.mode, seen.edited_by) = (Mode::Disabled, Some("operator".into()));
    });
    let found = disabled.news().into_iter().find(|e| e.bypass().is_some());
    assert_eq!(found.unwrap().user(), Some("operator"));
    for (on_deletion, count) in [(OnDeletion::RollBack, 0), (OnDeletion::HandBack, 1)] {
        let mut plan = flagger();
        plan.policy.on_deletion = on_deletion;
        let set_up = Spec::at_rest(plan).when_seconds_pass(3).when_all_done();
        let deleted = (set_up.when_template("v2")).when_seen(|seen| seen.mode = Mode::Deleted);
        assert!(deleted.state.progress.release.is_some());
        assert_eq!(bypasses(&deleted).len(), count);
    }
    let promoting = in_the_timed_pause().when_seconds_pass(60);
    let disabled = promoting.when_seen(|seen| seen.mode = Mode::Disabled);
    assert_eq!(bypasses(&disabled), [""; 0]);
}

#[test]
fn shrinking_a_step_so_that_it_is_passed_over_is_one() {
    let shrunk =
        Spec::releasing(canary()).when_plan(|plan| plan.steps[0].replicas = Amount::Count(1));
    assert_eq!(shrunk.state.running().unwrap().step, 2);
    assert_eq!(bypasses(&shrunk), ["the plan was eased mid-release"]);
}
