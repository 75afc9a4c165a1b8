//! A release that a peer began goes on from where that stopped.

use jiff::Timestamp;
use tranche_domain::{Ending, Inherited, Legacy, Peer, Plan, Reached, Stable, Task, Verb, Weight};

use crate::plans::{canary, flagger, weight};
use crate::spec::{Spec, revision};

/// With `v2` held, under a log that knows what `earlier` does.
fn taking_over(mut earlier: Spec, reached: Reached, share: u32) -> Spec {
    let (plan, mut workload) = (
        earlier.seen.plan.clone().unwrap(),
        earlier.seen.workload.clone().unwrap(),
    );
    (workload.revision, workload.held) = (revision("v2"), true);
    let release = Inherited {
        revision: revision("v2"),
        stable: workload.stable.clone(),
        pod_hash: Some("new".into()),
        reached,
        weight: weight(share),
        new_pods: share / 10,
        ready_new_pods: share / 10,
        failed_checks: 0,
        kept: None,
        since: Timestamp::UNIX_EPOCH,
    };
    let legacy = Legacy {
        peer: if plan.style == flagger().style {
            Peer::Flagger
        } else {
            Peer::Kruise
        },
        id: "status".into(),
        is_set_up: true,
        release: Some(release),
    };
    let checkpoint = legacy.checkpoint(&plan, &workload, &earlier.state);
    earlier.now = Timestamp::from_second(45).unwrap();
    earlier.when_seen(|seen| (seen.workload, seen.checkpoint) = (Some(workload), Some(checkpoint)))
}

fn from(plan: Plan, reached: Reached, share: u32) -> Spec {
    taking_over(Spec::given(plan), reached, share)
}

#[test]
fn a_pause_goes_on_for_the_time_that_is_left() {
    from(canary(), Reached::Pause(2), 50)
        .then(&["Adopted"])
        .replayed()
        .when_seconds_pass(14)
        .then(&[])
        .when_seconds_pass(1)
        .then(&["PauseElapsed", "PromotionStarted", "UnpinStableService"]);
}

#[test]
fn a_step_that_awaits_approval_keeps_its_weight_and_waits() {
    let waiting = from(canary(), Reached::Pause(1), 20)
        .when_seconds_pass(3_600)
        .then(&[]);
    assert_eq!(waiting.state.progress.weight, weight(20));
    let next = waiting.when_told(Verb::Approve).when_all_done();
    assert_eq!(next.state.progress.weight, weight(50));
}

#[test]
fn a_release_that_was_only_beginning_is_undone_in_full() {
    let ended = from(canary(), Reached::Pods(1), 0)
        .when_told(Verb::Abort)
        .when_all_done();
    ended.when_seconds_pass(3).when_all_done().then(&[
        "UnpinStableService",
        "RemoveCanaryService",
        "CleanUp",
        "ReleaseEnded(Aborted)",
    ]);
}

#[test]
fn a_revision_that_has_failed_is_not_released() {
    let failed = from(flagger(), Reached::Failure, 0).then(&["Adopted"]);
    let failed = failed.when_seconds_pass(3_600).then(&[]);
    let release = failed.state.progress.release.as_ref().unwrap();
    assert_eq!(
        (release.ending, failed.state.progress.weight),
        (Some(Ending::Failed), Weight::NONE)
    );
    failed
        .when_template("v3")
        .then(&["ReleaseStarted", "Gate(confirm-rollout)"]);
}

#[test]
fn releases_are_numbered_on_after_a_time_under_a_peer() {
    let back = taking_over(Spec::releasing(canary()), Reached::Pause(1), 20);
    assert_eq!(back.state.running().unwrap().number, 2);
}

#[test]
fn a_release_at_its_threshold_is_rolled_back_with_a_drain() {
    let ending = from(flagger(), Reached::Failing, 30)
        .when_seconds_pass(0)
        .when_all_done();
    assert_eq!(ending.state.progress.weight, Weight::NONE);
    ending
        .when_seconds_pass(3)
        .when_all_done()
        .then(&["ReleaseEnded(Failed)"]);
}

#[test]
fn a_status_without_its_checkpoint_does_not_bring_an_aborted_revision_back() {
    use Reached::{Pause, Promotion, Replacement, Rollback};
    for reached in [Pause(1), Promotion, Replacement, Rollback] {
        let aborted = Spec::releasing(canary())
            .when_told(Verb::Abort)
            .when_all_done();
        let aborted = aborted.when_seconds_pass(3).when_all_done();
        let again = taking_over(aborted, reached, 20);
        let ending = again.state.running().unwrap().ending;
        assert_eq!(ending, Some(Ending::Aborted), "{reached:?}");
    }
}

#[test]
fn traffic_that_has_begun_to_return_does_not_rise_again() {
    let mut plan = flagger();
    let back = [40, 30, 20, 10].map(|share| Task::ShiftTraffic(weight(share)));
    let tasks = plan.endings.get_mut(&Ending::Promoted).unwrap();
    let after = tasks
        .iter()
        .position(|task| *task == Task::Promote)
        .unwrap()
        + 1;
    tasks.splice(after..after, back);
    from(plan, Reached::Replacement, 20)
        .when_seconds_pass(0)
        .then(&["ShiftTraffic(20)"]);
}

#[test]
fn nothing_goes_back_to_a_template_that_flagger_did_not_keep() {
    for verb in [Verb::Undo, Verb::Retry] {
        let mut earlier = Spec::given(flagger());
        earlier.seen.workload.as_mut().unwrap().stable = Some(Stable::unrecorded("5d8f"));
        let failed = taking_over(earlier, Reached::FailedPromotion, 100);
        failed.when_told(verb).then(&["CommandRefused"]);
    }
}
