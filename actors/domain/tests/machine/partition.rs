//! Releases whose new pods replace old ones.

use tranche_domain::{Amount, Plan, Pods, Reach, Verb};

use crate::plans::{partition, weight};
use crate::spec::Spec;

fn unrouted(rolls_back_in_batches: bool) -> Plan {
    Plan {
        routing: None,
        rolls_back_in_batches,
        ..partition()
    }
}

#[test]
fn an_abort_asks_for_old_pods_and_less_traffic_at_once() {
    let aborted = Spec::releasing(partition())
        .when_told(Verb::Abort)
        .then(&["ReleaseAborted", "ReturnTraffic"]);
    assert!(aborted.wanted().routes.unwrap().value.receding);
    let restoring = aborted.when_done().then(&["RestoreRoutes"]).wanted();
    assert!(!restoring.routes.unwrap().value.receding);
    assert_eq!(restoring.pods.unwrap().value, Pods::Reinforced);
}

#[test]
fn without_traffic_there_is_none_to_return() {
    Spec::releasing(unrouted(false))
        .when_told(Verb::Abort)
        .then(&["ReleaseAborted", "Retreat"]);
}

#[test]
fn the_old_template_rescues_an_abort_that_cannot_finish() {
    Spec::releasing(unrouted(false))
        .when_told(Verb::Abort)
        .when_template("v1")
        .then(&["RollbackStarted", "Retreat"]);
}

#[test]
fn going_back_a_step_keeps_the_largest_batch() {
    let back = Spec::releasing(partition())
        .when_told(Verb::Approve)
        .when_all_done()
        .when_told(Verb::Jump(1));
    assert_eq!(back.replayed().state.running().unwrap().reach.of(10), 5);
}

#[test]
fn whether_a_count_or_a_share_reaches_further_depends_on_the_size() {
    let mut reach = Reach::default();
    reach.extend(Amount::Count(3));
    reach.extend(Amount::Percent(weight(20)));
    assert_eq!([2, 10, 100].map(|total| reach.of(total)), [2, 3, 20]);
}

#[test]
fn a_revert_by_batches_is_a_release_and_the_way_forward_is_gated_again() {
    let reverting = Spec::releasing(unrouted(true))
        .when_seen(|seen| seen.workload.as_mut().unwrap().stable_pods = 8)
        .when_template("v1")
        .when_all_done();
    let release = reverting.state.running().unwrap();
    assert_eq!(
        (release.number, release.step, release.kept),
        (2, 1, Some(8))
    );

    let forward = reverting.when_template("v2").when_all_done();
    let release = forward.state.running().unwrap();
    assert_eq!((release.number, release.step, release.kept), (3, 1, None));
}

#[test]
fn an_undo_never_goes_by_batches() {
    Spec::releasing(unrouted(true))
        .when_told(Verb::Undo)
        .when_done()
        .when_template("v1")
        .when_all_done()
        .then(&["Finalize", "ReleaseEnded(RolledBack)"]);
}

#[test]
fn the_stable_template_is_released_only_to_label_its_pods() {
    let named = |spec: Spec| {
        spec.when_seen(|seen| seen.workload.as_mut().unwrap().rollout_id = Some("7".into()))
    };
    let step = |spec: Spec| spec.when_template("v1").state.running().unwrap().ending;
    assert_eq!(step(named(Spec::at_rest(unrouted(false)))), None);
    assert!(step(Spec::at_rest(unrouted(false))).is_some());
    assert!(step(named(Spec::at_rest(partition()))).is_some());
}

#[test]
fn a_held_template_is_not_let_go_while_the_watch_of_pods_has_yet_to_show_what_serves() {
    let at_rest = Spec::at_rest(partition());
    let stable = at_rest.seen.workload.clone().unwrap().stable;
    let lagging = at_rest.when_seen(|seen| {
        let workload = seen.workload.as_mut().unwrap();
        (workload.stable, workload.stable_is_unseen) = (None, true);
    });
    let caught_up = lagging.when_template("v2").then(&[]).when_seen(|seen| {
        let workload = seen.workload.as_mut().unwrap();
        (workload.stable, workload.stable_is_unseen) = (stable, false);
    });
    caught_up.then(&["ReleaseStarted", "Prepare"]);
}
