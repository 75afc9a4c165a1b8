//! Blue-green is the same machine with another plan.

use tranche_domain::{Verb, Weight};

use crate::plans::blue_green;
use crate::spec::Spec;

#[test]
fn all_traffic_moves_and_drains_before_the_old_pods_go() {
    let preview = Spec::releasing(blue_green());
    assert_eq!(preview.state.progress.weight, Weight::NONE);
    let cut_over = preview.when_told(Verb::Approve).when_all_done().then(&[
        "BatchReady",
        "RoutesEnsured",
        "PromotionStarted",
        "ShiftTraffic(100)",
        "Drain",
    ]);
    assert_eq!(cut_over.state.progress.weight, Weight::ALL);
    cut_over
        .when_seconds_pass(3)
        .then(&["UnpinStableService"])
        .when_all_done()
        .then(&["Promote", "RestoreRoutes", "Drain"])
        .when_seconds_pass(3)
        .when_all_done()
        .then(&["Finalize", "ReleaseEnded(Promoted)"]);
}

#[test]
fn a_hotfix_replaces_the_preview() {
    let cleared = Spec::releasing(blue_green())
        .when_template("v3")
        .when_all_done();
    let preview = cleared.when_seconds_pass(3).when_all_done().state.progress;
    assert_eq!(preview.release.unwrap().revision.0, "v3");
    assert_eq!(preview.weight, Weight::NONE);
}
