//! What a policy changes, and what is recorded without one.

use tranche_domain::{Mode, OnDeletion, Outcome, Plan, Verb};

use crate::plans::canary;
use crate::spec::{Spec, revision};

fn on_deletion(choice: OnDeletion) -> Plan {
    let mut plan = canary();
    plan.routing = None;
    plan.policy.on_deletion = choice;
    plan
}

fn deleted(spec: Spec) -> Spec {
    spec.when_seen(|seen| seen.mode = Mode::Deleted)
}

#[test]
fn a_policy_is_fixed_once_the_steps_have_begun() {
    let spec = Spec::releasing(on_deletion(OnDeletion::RollBack))
        .when_plan(|plan| plan.policy = Default::default())
        .then(&[]);
    deleted(spec).then(&["RolloutDeleted", "RollbackOrdered", "Revert"]);
}

#[test]
fn a_rollback_that_finds_no_template_leaves_the_workload_paused() {
    let failed = deleted(Spec::releasing(on_deletion(OnDeletion::RollBack)))
        .when_answered(Outcome::Failed("no template".into()));
    let abandoned = failed.state.progress.release.unwrap().ending.unwrap();
    assert_eq!(abandoned.to_string(), "left paused");
}

#[test]
fn an_aborted_revision_does_not_ship_with_a_deletion_that_holds() {
    let aborted = Spec::releasing(on_deletion(OnDeletion::Hold))
        .when_told(Verb::Abort)
        .when_all_done();
    let news = deleted(aborted).news();
    assert!(
        news[1]
            .to_string()
            .starts_with("Leaving the workload paused")
    );
}

#[test]
fn disabling_hands_back_whatever_the_policy() {
    Spec::releasing(on_deletion(OnDeletion::Hold))
        .when_seen(|seen| seen.mode = Mode::Disabled)
        .then(&["RolloutDisabled", "HandBackStarted", "Finalize"]);
}

#[test]
fn a_template_that_was_not_held_is_recorded_once() {
    Spec::at_rest(canary())
        .when_seen(|seen| seen.workload.as_mut().unwrap().revision = revision("v2"))
        .then(&["ReleaseSkipped"])
        .replayed()
        .when_seen(|_| {})
        .then(&[]);
}

#[test]
fn the_template_of_a_rollback_is_no_skip() {
    Spec::releasing(on_deletion(OnDeletion::HandBack))
        .when_template("v1")
        .when_all_done()
        .then(&["Finalize", "ReleaseEnded(RolledBack)"]);
}

#[test]
fn a_deletion_puts_the_template_back_although_no_pod_is_available() {
    let down = Spec::releasing(on_deletion(OnDeletion::RollBack))
        .when_seen(|seen| seen.workload.as_mut().unwrap().available = false);
    deleted(down).then(&["RolloutDeleted", "RollbackOrdered", "Revert"]);
}

#[test]
fn a_change_of_policy_is_not_put_down_to_the_rollouts_last_editor() {
    let editor = |edit: fn(&mut Plan)| {
        let edited = Spec::at_rest(canary()).when_seen(|seen| {
            seen.edited_by = Some("editor".into());
            edit(seen.plan.as_mut().unwrap());
        });
        edited.news()[0].user().map(str::to_owned)
    };
    assert_eq!(editor(|plan| plan.policy.rollback_window = 1), None);
    assert_eq!(editor(|plan| drop(plan.steps.pop())).unwrap(), "editor");
}
