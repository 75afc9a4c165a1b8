use serde_json::{Value, json};

use super::script::{Script, US, user};
use crate::history::Kind;
use crate::invariants::Invariant::{S1, S2, S3, S4, S5, S6};
use crate::invariants::footprint::{hold, write};
use crate::kruise::SPECIFIED_DELETE;

impl Script {
    fn partitioned_in_step_1(kind: Kind) -> Self {
        let mut script = Self::own_pods(kind, "canary");
        script
            .held_at("v2")
            .claim("v2")
            .raise_to(1)
            .route(US, Some(20));
        script
    }

    fn partitioned_in_step_2(kind: Kind) -> Self {
        let mut script = Self::partitioned_in_step_1(kind);
        script
            .approve("v2", 1)
            .raise_to(2)
            .raise_to(3)
            .route(US, Some(50));
        script
    }

    /// One more pod of v2 takes the place of one of v1.
    fn raise_to(&mut self, new: u64) -> &mut Self {
        match self.kind {
            Kind::Deployment => self.scale_set("v2", new).scale_set("v1", 5 - new),
            Kind::DaemonSet => self.delete(US, Kind::Pod, &format!("web-v1-{}", 5 - new)),
            _ => self.partition(5 - new),
        };
        self.pods("v1", 5 - new)
            .pods("v2", new)
            .endpoints("web-canary", true)
            .wait(2)
    }

    fn partition(&mut self, old: u64) -> &mut Self {
        let path = hold(self.kind);
        self.edit_workload(US, |web| write(web, path, old.into()))
    }

    fn remove_new_pod(&mut self, index: u64) -> &mut Self {
        let name = format!("web-v2-{index}");
        match self.kind {
            Kind::Deployment => self.scale_set("v2", index),
            Kind::CloneSet => self.edit(US, Kind::Pod, &name, |pod| {
                pod["metadata"]["labels"][SPECIFIED_DELETE] = "true".into();
            }),
            _ => self.delete(US, Kind::Pod, &name),
        }
    }

    /// From step 2: the old pods come back, and the weight follows them.
    fn go_back(&mut self) -> &mut Self {
        if self.kind == Kind::Deployment {
            self.scale_set("v1", 5);
        } else {
            self.remove_new_pod(2)
                .pods("v2", 2)
                .pods("v1", 3)
                .route(US, Some(40));
            self.remove_new_pod(1).pods("v2", 1).pods("v1", 4);
        }
        self.route(US, None)
            .wait(3)
            .remove_new_pod(0)
            .pods("v2", 0)
            .pods("v1", 5);
        self.pin(None).delete(US, Kind::Service, "web-canary")
    }

    fn finish(&mut self) -> &mut Self {
        self.pin(None)
            .let_go()
            .pods("v2", 5)
            .pods("v1", 0)
            .close_canary()
    }

    fn edit_plan(&mut self, edit: impl FnOnce(&mut Value)) -> &mut Self {
        self.edit(user(), Kind::Rollout, "web", |rollout| {
            edit(&mut rollout["spec"]["strategy"]["canary"])
        })
    }

    fn begin_to_delete_rollout(&mut self) -> &mut Self {
        self.edit(user(), Kind::Rollout, "web", |r| {
            r["metadata"]["deletionTimestamp"] = "now".into()
        })
    }
}

#[test]
fn every_kind_is_promoted() {
    for kind in Kind::WORKLOADS {
        Script::partitioned_in_step_2(kind)
            .wait(10)
            .finish()
            .phase("Healthy")
            .is_clean();
    }
}

#[test]
fn every_kind_is_rolled_back() {
    for kind in Kind::WORKLOADS {
        Script::partitioned_in_step_2(kind)
            .held_at("v1")
            .go_back()
            .let_go()
            .phase("Healthy")
            .is_clean();
    }
}

#[test]
fn every_kind_is_aborted_and_stays_held() {
    for kind in Kind::WORKLOADS {
        let mut script = Script::partitioned_in_step_2(kind);
        if kind.is_daemon_set() {
            script.abort().close_canary().pin(None);
        } else {
            script.abort().go_back();
        }
        script.report_aborted().is_clean();
    }
}

#[test]
fn a_batch_of_every_pod_is_no_promotion() {
    let mut script = Script::partitioned_in_step_1(Kind::StatefulSet);
    script.edit_plan(|plan| plan["steps"][1] = json!({"replicas": 5}));
    script.approve("v2", 1).pin(None).raise_to(5).is_clean();
    script.let_go().breaks(S4, "after 1 of 2 steps");
}

#[test]
fn a_deployments_percentage_keeps_one_old_pod() {
    let mut script = Script::partitioned_in_step_1(Kind::Deployment);
    script.edit_plan(|plan| plan["steps"][1]["replicas"] = "90%".into());
    script
        .approve("v2", 1)
        .raise_to(4)
        .route(US, Some(50))
        .wait(10)
        .finish()
        .is_clean();
}

#[test]
fn an_edit_that_shrinks_the_running_step_moves_on() {
    let mut script = Script::partitioned_in_step_1(Kind::CloneSet);
    script.edit_plan(|plan| plan["steps"][0]["replicas"] = 0.into());
    script.raise_to(3).is_clean();
}

#[test]
fn a_jump_back_lowers_the_weight_and_keeps_the_pods() {
    Script::partitioned_in_step_2(Kind::CloneSet)
        .route(US, Some(20))
        .is_clean();
}

#[test]
fn a_rollback_in_batches_needs_no_gate() {
    let mut script = Script::partitioned_in_step_2(Kind::StatefulSet);
    script
        .pin(None)
        .close_canary()
        .held_at("v1")
        .partition(1)
        .let_go()
        .is_clean();
}

#[test]
fn s1_the_last_old_pods_go_while_pinned() {
    for kind in Kind::WORKLOADS {
        Script::partitioned_in_step_2(kind)
            .wait(10)
            .let_go()
            .breaks(S1, "from Service web,");
    }
    Script::partitioned_in_step_2(Kind::Deployment)
        .scale_set("v1", 0)
        .breaks(S1, "from Service web,");
}

#[test]
fn s2_weight_before_the_batch() {
    for kind in Kind::WORKLOADS {
        let mut script = Script::partitioned_in_step_1(kind);
        script
            .approve("v2", 1)
            .raise_to(2)
            .route(US, Some(50))
            .breaks(S2, "2 of the 3");
    }
}

#[test]
fn s2_traffic_returns_before_the_old_pods() {
    for kind in Kind::WORKLOADS {
        for (weight, share) in [
            (None, "100% with 2 of its 5"),
            (Some(20), "80% with 2 of its 5"),
        ] {
            Script::partitioned_in_step_2(kind)
                .held_at("v1")
                .route(US, weight)
                .breaks(S2, share);
        }
    }
    let mut script = Script::partitioned_in_step_2(Kind::Deployment);
    script
        .abort()
        .scale_set("v1", 4)
        .route(US, None)
        .breaks(S2, "4 of its 5");
}

#[test]
fn traffic_returns_early_where_the_user_allows_it() {
    let mut script = Script::partitioned_in_step_2(Kind::CloneSet);
    script
        .policy(json!({"onAbort": {"traffic": "Immediate"}}))
        .abort()
        .route(US, None)
        .is_clean();
    let mut script = Script::partitioned_in_step_2(Kind::Deployment);
    script.edit_plan(|plan| plan["failureThreshold"] = 1.into());
    script.abort().scale_set("v1", 4).route(US, None).is_clean();
}

#[test]
fn traffic_does_not_wait_for_a_sick_pod_older_than_the_release() {
    let mut script = Script::partitioned_in_step_2(Kind::Deployment);
    script.make_unready("web-v1-0").abort().go_back().is_clean();
}

#[test]
fn s3_the_last_new_pod_goes_undrained() {
    for kind in Kind::WORKLOADS {
        let rolling_back = || {
            let mut script = Script::partitioned_in_step_1(kind);
            script.held_at("v1").pods("v1", 5);
            script
        };
        rolling_back()
            .remove_new_pod(0)
            .breaks(S3, "while the route web named");
        rolling_back()
            .route(US, None)
            .wait(1)
            .remove_new_pod(0)
            .breaks(S3, "last new pods went at most 1s");
        rolling_back()
            .route(US, None)
            .let_go()
            .breaks(S3, "last new pods");
    }
}

#[test]
fn s4_the_hold_is_lifted_early() {
    for kind in Kind::WORKLOADS {
        Script::partitioned_in_step_2(kind)
            .finish()
            .breaks(S4, "after 1 of 2 steps");
        Script::partitioned_in_step_2(kind)
            .wait(10)
            .held_at("v3")
            .finish()
            .breaks(S4, "after 0 of 2 steps");
    }
    Script::partitioned_in_step_1(Kind::CloneSet)
        .partition(0)
        .breaks(S4, "after 0 of 2 steps");
}

#[test]
fn s5_a_batch_before_its_approval() {
    for kind in Kind::WORKLOADS {
        Script::partitioned_in_step_1(kind)
            .raise_to(2)
            .breaks(S5, "2 pods in step 1, which allows 1");
    }
}

#[test]
fn s5_more_ready_pods_go_than_may_be_unavailable() {
    let reason = "leaves 3 ready pods, and maxUnavailable asks for 4";
    Script::partitioned_in_step_1(Kind::Deployment)
        .approve("v2", 1)
        .scale_set("v1", 2)
        .breaks(S5, reason);
    let mut script = Script::partitioned_in_step_1(Kind::DaemonSet);
    script
        .approve("v2", 1)
        .delete(US, Kind::Pod, "web-v1-0")
        .is_clean();
    script.delete(US, Kind::Pod, "web-v1-1").breaks(S5, reason);
    let mut script = Script::partitioned_in_step_2(Kind::StatefulSet);
    script
        .abort()
        .remove_new_pod(2)
        .remove_new_pod(1)
        .breaks(S5, reason);
}

#[test]
fn removing_an_unready_pod_costs_nothing() {
    let mut script = Script::partitioned_in_step_2(Kind::StatefulSet);
    script.make_unready("web-v2-1").make_unready("web-v2-2");
    script
        .abort()
        .remove_new_pod(2)
        .remove_new_pod(1)
        .is_clean();
}

#[test]
fn s6_a_setting_or_an_annotation_is_left() {
    let left: [(Kind, &[&str], Value); 5] = [
        (
            Kind::Deployment,
            &["spec", "strategy", "type"],
            "Recreate".into(),
        ),
        (
            Kind::Deployment,
            &[
                "metadata",
                "annotations",
                "rollouts.kruise.io/deployment-extra-status",
            ],
            "{}".into(),
        ),
        (Kind::CloneSet, hold(Kind::CloneSet), 1.into()),
        (Kind::StatefulSet, hold(Kind::StatefulSet), 1.into()),
        (Kind::DaemonSet, hold(Kind::DaemonSet), "OnDelete".into()),
    ];
    for (kind, path, value) in left {
        let mut script = Script::partitioned_in_step_2(kind);
        script
            .wait(10)
            .finish()
            .edit_workload(US, |web| write(web, path, value));
        script.phase("Healthy").breaks(S6, path[path.len() - 1]);
    }
}

#[test]
fn a_partition_of_zero_may_stay() {
    Script::partitioned_in_step_2(Kind::StatefulSet)
        .wait(10)
        .finish()
        .partition(0)
        .phase("Healthy")
        .is_clean();
}

#[test]
fn only_a_policy_leaves_a_workload_held_after_deletion() {
    let delete = |policy: Value| {
        let mut script = Script::partitioned_in_step_1(Kind::CloneSet);
        script
            .policy(policy)
            .begin_to_delete_rollout()
            .pin(None)
            .close_canary();
        script.edit_workload(US, |web| web["metadata"]["annotations"] = json!({}));
        script.delete(US, Kind::Rollout, "web");
        script
    };
    delete(json!({"onDeletion": "Hold"})).is_clean();
    delete(json!({"onDeletion": "HandBack"})).breaks(S6, "partition");
}

#[test]
fn only_a_policy_lets_us_write_the_old_template() {
    let revert = |policy: Value| {
        let mut script = Script::partitioned_in_step_2(Kind::DaemonSet);
        script.policy(policy).abort().edit_workload(US, |web| {
            web["spec"]["template"]["spec"]["containers"][0]["image"] = "app:v1".into();
        });
        script.go_back().let_go().phase("Healthy");
        script
    };
    revert(json!({"onAbort": {"revertTemplate": true}})).is_clean();
    revert(json!({})).breaks(S6, "containers");
}

#[test]
fn the_last_new_pods_go_undrained_only_if_their_user_wants_no_pod() {
    let unrouted = || {
        let mut script = Script::partitioned_in_step_1(Kind::Deployment);
        script.scale_set("v1", 5).held_at("v1").route(US, None);
        script
    };
    unrouted()
        .scale_set("v2", 0)
        .breaks(S3, "the last new pods");
    unrouted()
        .scale(user(), "web", 0)
        .scale_set("v2", 0)
        .is_clean();
}
