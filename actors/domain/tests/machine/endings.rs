//! The ways in which a release is cut short.

use tranche_domain::{Event, HandBackCause, Mode, Observation, Outcome, Part, Verb};

use crate::plans::canary;
use crate::spec::Spec;

const AFTER_THE_DRAIN: [&str; 2] = ["UnpinStableService", "RemoveCanaryService"];

/// Lets the ending run out, and returns what happened after the drain.
fn finished(spec: Spec) -> Spec {
    spec.when_all_done().when_seconds_pass(3).when_all_done()
}

fn promoting() -> Spec {
    let last_pause = Spec::releasing(canary())
        .when_told(Verb::Approve)
        .when_all_done();
    last_pause
        .when_seconds_pass(60)
        .when_done()
        .then(&["Promote"])
}

#[test]
fn the_stable_template_returns_traffic_before_it_takes_pods() {
    Spec::releasing(canary())
        .when_template("v1")
        .then(&["RollbackStarted", "RestoreRoutes"])
        .when_done()
        .then(&["Drain"])
        .when_seconds_pass(3)
        .then(&["Retreat"])
        .when_all_done()
        .then(
            &[
                &AFTER_THE_DRAIN[..],
                &["Finalize", "ReleaseEnded(RolledBack)"],
            ]
            .concat(),
        );
}

#[test]
fn nothing_is_drained_or_restored_that_never_had_traffic() {
    Spec::at_rest(canary())
        .when_template("v2")
        .when_template("v1")
        .then(&["RollbackStarted", "Retreat"])
        .when_all_done()
        .then(&["Finalize", "ReleaseEnded(RolledBack)"]);
}

#[test]
fn an_ending_does_not_wait_for_a_weight_that_was_never_reached() {
    let routing = Spec::releasing(canary())
        .when_told(Verb::Approve)
        .when_done();
    let leaving = routing.when_seen(|seen| seen.mode = Mode::Deleted);
    assert_eq!(leaving.wanted().routes.unwrap().value.traffic, Part::AsItIs);
    assert_eq!(leaving.wanted().pods, None);
}

#[test]
fn an_aborted_revision_stays_held_until_the_template_changes() {
    let aborted = finished(Spec::releasing(canary()).when_told(Verb::Abort))
        .then(&[&AFTER_THE_DRAIN[..], &["CleanUp", "ReleaseEnded(Aborted)"]].concat())
        .when_template("v2")
        .then(&[]);
    assert!(aborted.state.has_claim());
    aborted
        .clone()
        .when_template("v3")
        .then(&["ReleaseStarted", "Prepare"]);
    let reverted = aborted
        .when_template("v1")
        .then(&["RollbackStarted", "Retreat"]);
    assert!(!reverted.when_all_done().state.has_claim());
}

#[test]
fn a_newer_revision_starts_from_nothing_once_the_old_one_is_cleared() {
    let superseded = Spec::releasing(canary())
        .when_template("v3")
        .then(&["ReleaseSuperseded", "RestoreRoutes"]);
    let release = finished(superseded).state.progress.release.unwrap();
    assert_eq!(
        (release.number, release.revision.0.as_str(), release.step),
        (2, "v3", 1)
    );
}

#[test]
fn a_template_that_changes_under_the_promotion_is_not_promoted() {
    promoting()
        .when_template("v3")
        .then(&["ReleaseSuperseded", "RestoreRoutes"]);
    promoting()
        .when_template("v1")
        .then(&["RollbackStarted", "RestoreRoutes"]);
}

#[test]
fn once_the_workload_has_rolled_any_change_waits_for_its_own_release() {
    let cleaning_up = promoting().when_done().when_template("v3").then(&[]);
    let release = finished(cleaning_up).state.progress.release.unwrap();
    assert_eq!((release.number, release.revision.0.as_str()), (2, "v3"));
}

#[test]
fn the_workload_is_handed_back_when_it_can_no_longer_be_held() {
    type Change = fn(&mut Observation);
    let changes: [(Change, _); 5] = [
        (
            |seen| seen.workload.as_mut().unwrap().bypassed = true,
            HandBackCause::HoldBypassed,
        ),
        (
            |seen| seen.mode = Mode::Deleted,
            HandBackCause::RolloutDeleted,
        ),
        (
            |seen| seen.mode = Mode::Disabled,
            HandBackCause::RolloutDisabled,
        ),
        (|seen| seen.workload = None, HandBackCause::WorkloadGone),
        (
            |seen| seen.workload.as_mut().unwrap().held = false,
            HandBackCause::HoldRemoved,
        ),
    ];
    for (change, cause) in changes {
        let aborted = finished(Spec::releasing(canary()).when_told(Verb::Abort));
        for held in [Spec::releasing(canary()), aborted] {
            let leaving = held.when_seen(change);
            let revision = leaving.seen.workload.clone().map(|found| found.revision);
            let handed_back = Event::HandBackStarted {
                cause,
                ungated: revision.is_some(),
                revision,
                by: None,
            };
            assert!(leaving.news().contains(&handed_back), "{cause:?}");
            assert!(!leaving.state.has_let_go());
            let left = finished(leaving).replayed().state;
            assert!(!left.has_claim());
            assert_eq!(left.has_let_go(), left.mode.lets_go());
        }
    }
}

#[test]
fn a_hold_with_nothing_to_compare_is_lifted() {
    let nothing_serves =
        Spec::at_rest(canary()).when_seen(|seen| seen.workload.as_mut().unwrap().stable = None);
    for spec in [
        nothing_serves.when_template("v2"),
        Spec::at_rest(canary()).when_template("v1"),
    ] {
        spec.then(&["ReleaseStarted", "HandBackStarted", "Finalize"])
            .when_done()
            .then(&["ReleaseEnded(HandedBack)"]);
    }
}

#[test]
fn leaving_a_stuck_ending_unpins_before_it_restores() {
    for template in ["v1", "v3"] {
        let leaving = Spec::releasing(canary())
            .when_seen(|seen| seen.workload.as_mut().unwrap().available = false)
            .when_template(template)
            .when_seen(|seen| seen.mode = Mode::Disabled)
            .then(&["RolloutDisabled", "HandBackStarted", "UnpinStableService"]);
        assert_eq!(leaving.wanted().routes.unwrap().value.traffic, Part::AsItIs);
    }
}

#[test]
fn a_rollback_that_can_finish_does_so_before_a_deletion() {
    Spec::releasing(canary())
        .when_template("v1")
        .when_seen(|seen| seen.mode = Mode::Deleted)
        .then(&["RolloutDeleted"]);
}

#[test]
fn an_ending_waits_until_the_deadline_for_the_proxies_to_confirm() {
    let aborted = Spec::releasing(canary()).when_told(Verb::Abort);
    // The route could not be restored for an hour, which is no time of the proxies'.
    let late = aborted.when_seconds_pass(3600).then(&[]);
    let written = Some(late.now);
    let unconfirmed = || Outcome::Unconfirmed("stale".into(), written);
    let waiting = (late.when_seconds_pass(599))
        .when_answered(unconfirmed())
        .then(&[]);
    assert!(waiting.wanted().awaits_proxies);
    let waived = (waiting.when_seconds_pass(1))
        .when_answered(unconfirmed())
        .then(&["ConfirmationWaived"]);
    assert!(!waived.wanted().awaits_proxies);
    waived
        .when_seconds_pass(3600)
        .then(&[])
        .when_done()
        .then(&["Drain"]);
}

#[test]
fn a_route_that_is_repaired_during_a_drain_gets_the_whole_drain() {
    let draining = Spec::releasing(canary())
        .when_told(Verb::Abort)
        .when_all_done()
        .when_seconds_pass(2);
    let repair = tranche_domain::Input::Wrote {
        worker: tranche_domain::Worker::Routing,
        seq: draining.state.progress.routes.seq,
        change: "restore HTTPRoute web".into(),
        writer: None,
        again: false,
    };
    draining
        .when(repair)
        .then(&["DriftRepaired", "Drain"])
        .when_seconds_pass(2)
        .then(&[])
        .when_seconds_pass(1)
        .then(&["Retreat"]);
}
