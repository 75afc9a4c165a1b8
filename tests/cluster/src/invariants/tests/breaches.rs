use serde_json::json;

use super::script::{COPY, Script, US, user};
use crate::history::Kind;
use crate::invariants::Invariant::{S1, S2, S3, S4, S5, S6};

#[test]
fn s1_weight_before_endpoints() {
    let mut script = Script::at_rest();
    script
        .set_image("v2")
        .begin("v2")
        .scale(US, COPY, 1)
        .run_pods(COPY, "v2", 1);
    script
        .route(US, Some(20))
        .breaks(S1, "web-canary was given weight");
}

#[test]
fn s1_weight_for_pods_that_crashed_long_ago() {
    let mut script = Script::at_rest();
    script
        .set_image("v2")
        .begin("v2")
        .batch("v2", 1)
        .run_pods(COPY, "v2", 0)
        .wait(5);
    script
        .route(US, Some(20))
        .breaks(S1, "web-canary was given weight");
}

#[test]
fn s1_a_pin_that_selects_nothing() {
    Script::at_rest()
        .pin(Some("v0"))
        .breaks(S1, "from Service web,");
}

#[test]
fn s1_emptying_a_backend_that_has_weight() {
    let reason = "from Service web-canary";
    Script::in_step_1().scale(US, COPY, 0).breaks(S1, reason);
    Script::in_step_1()
        .delete(US, Kind::Deployment, COPY)
        .breaks(S1, reason);
    Script::in_step_1()
        .delete(US, Kind::Service, "web-canary")
        .breaks(S1, reason);
}

#[test]
fn s1_promoting_while_pinned_to_the_old_pods() {
    Script::in_step_2()
        .wait(10)
        .unpause()
        .breaks(S1, "from Service web,");
}

#[test]
fn s2_weight_before_the_whole_batch_is_ready() {
    let mut script = Script::in_step_1();
    script
        .approve("v2", 1)
        .scale(US, COPY, 3)
        .run_pods(COPY, "v2", 2);
    script.route(US, Some(50)).breaks(S2, "2 of the 3");
}

#[test]
fn s2_a_weight_that_is_not_in_the_plan() {
    Script::in_step_1()
        .route(US, Some(30))
        .breaks(S2, "which no step has");
}

#[test]
fn s3_removal_while_a_route_names_the_service_without_weight() {
    let mut script = Script::in_step_1();
    script
        .route(US, Some(0))
        .wait(9)
        .delete(US, Kind::Service, "web-canary");
    script.breaks(S3, "while the route web named");
}

#[test]
fn s3_a_drain_cut_short() {
    Script::in_step_1()
        .route(US, None)
        .wait(2)
        .scale(US, COPY, 0)
        .breaks(S3, "last pods went at most 2s");
    Script::in_step_1()
        .route(US, None)
        .wait(2)
        .remove_canary("v2")
        .breaks(S3, "Service went at most 2s");
}

#[test]
fn s4_promotion_before_the_last_pause_is_over() {
    Script::in_step_2()
        .wait(9)
        .promote("v2")
        .breaks(S4, "after 1 of 2 steps");
}

#[test]
fn s4_promotion_without_the_last_steps_traffic() {
    let mut script = Script::in_step_1();
    script
        .approve("v2", 1)
        .batch("v2", 3)
        .wait(60)
        .promote("v2")
        .breaks(S4, "after 1 of 2 steps");
}

#[test]
fn s4_promotion_of_a_template_that_slipped_in() {
    Script::in_step_2()
        .wait(10)
        .set_image("v3")
        .promote("v3")
        .breaks(S4, "the copy did not run");
}

#[test]
fn s4_letting_go_of_an_aborted_revision() {
    Script::in_step_2()
        .wait(10)
        .retreat("v2")
        .unpause()
        .breaks(S4, "the copy did not run");
}

#[test]
fn s5_the_next_batch_without_its_own_approval() {
    let reason = "3 pods in step 1, which allows 1";
    Script::in_step_1()
        .wait(600)
        .batch("v2", 3)
        .breaks(S5, reason);
    Script::in_step_1()
        .approve("v9", 1)
        .batch("v2", 3)
        .breaks(S5, reason);
    Script::in_step_1()
        .approve("v2", 2)
        .batch("v2", 3)
        .breaks(S5, reason);
}

#[test]
fn s5_approving_a_step_ourselves() {
    let mut script = Script::in_step_1();
    script.edit(US, Kind::Rollout, "web", |rollout| {
        rollout["status"]["canaryStatus"]["currentStepState"] = "StepReady".into();
    });
    script.batch("v2", 3).breaks(S5, "in step 1");
}

#[test]
fn s5_an_approval_carried_over_to_a_new_revision() {
    let mut script = Script::in_step_2();
    script
        .set_image("v3")
        .retreat("v2")
        .begin("v3")
        .batch("v3", 1)
        .route(US, Some(20));
    script.batch("v3", 3).breaks(S5, "in step 1");
}

#[test]
fn s5_scaling_the_users_deployment() {
    Script::in_step_1()
        .scale(US, "web", 4)
        .breaks(S5, "scaled from 5 to 4");
}

#[test]
fn s6_our_objects_and_edits_left_behind() {
    let mut script = Script::in_step_1();
    script.phase("Healthy");
    for left in [
        "web-copy is left",
        "web-canary is left",
        "selector",
        "rules",
        "paused",
        "in-progressing",
    ] {
        script.breaks(S6, left);
    }
}

#[test]
fn s6_every_kind_of_ending_is_judged() {
    Script::in_step_1()
        .report_aborted()
        .breaks(S6, "web-copy is left");
    Script::in_step_1()
        .retreat("v2")
        .delete(US, Kind::Rollout, "web")
        .breaks(S6, "paused");
}

#[test]
fn s6_a_users_edit_overwritten_by_the_restore() {
    let mut script = Script::in_step_1();
    script.edit(user(), Kind::HttpRoute, "web", |route| {
        route["spec"]["rules"][0]["timeouts"] = json!({"request": "5s"});
    });
    script
        .retreat("v2")
        .edit(US, Kind::HttpRoute, "web", |route| {
            route["spec"]["rules"] = json!([{"backendRefs": [{"name": "web", "weight": 7}]}]);
        });
    script.report_aborted().breaks(S6, "timeouts");
}

#[test]
fn s6_a_late_write_after_the_ending() {
    Script::in_step_2()
        .wait(10)
        .promote("v2")
        .phase("Healthy")
        .pin(Some("v2"))
        .breaks(S6, "selector");
}

#[test]
fn s6_a_deleted_copy_that_our_finalizer_keeps() {
    let mut script = Script::in_step_1();
    script.edit(US, Kind::Deployment, COPY, |copy| {
        copy["metadata"]["deletionTimestamp"] = "now".into();
        copy["metadata"]["finalizers"] = json!(["finalizer.rollouts.kruise.io/batch-release"]);
    });
    script.report_aborted().breaks(S6, "web-copy is left");
}

#[test]
fn s1_returning_traffic_from_a_live_canary_to_a_dead_stable_side() {
    Script::in_step_1()
        .endpoints("web", false)
        .wait(5)
        .route(US, None)
        .breaks(S1, "Service web was given weight");
}

#[test]
fn s6_admissions_note_left_on_the_workload() {
    let note = |web: &mut serde_json::Value| {
        web["metadata"]["annotations"]["tranche.dev/overruled"] = "ann".into();
    };
    let mut script = Script::in_step_2();
    script.edit(user(), Kind::Deployment, "web", note);
    script
        .wait(10)
        .promote("v2")
        .edit(US, Kind::Deployment, "web", note);
    script.phase("Healthy").breaks(S6, "overruled");
}

#[test]
fn a_first_route_names_an_empty_primary_only_while_the_target_is_empty_too() {
    let first_route = |target_serves| {
        let mut script = Script::default();
        script.create(
            user(),
            Kind::Deployment,
            crate::samples::deployment("web", 1),
        );
        script.run_pods("web", "v1", u64::from(target_serves));
        let backends = json!([{"name": "web-primary", "weight": 100}]);
        let route =
            json!({"metadata": {"name": "web"}, "spec": {"rules": [{"backendRefs": backends}]}});
        for (service, app, serves) in [
            ("web-primary", "web-primary", false),
            ("web-canary", "web", target_serves),
        ] {
            let object = json!({"metadata": {"name": service}, "spec": {"selector": {"app": app}}});
            script
                .create(user(), Kind::Service, object)
                .endpoints(service, serves);
        }
        script.wait(10).create(US, Kind::HttpRoute, route);
        script
    };
    first_route(false).is_clean();
    first_route(true).breaks(S1, "web-primary was given weight");
}
