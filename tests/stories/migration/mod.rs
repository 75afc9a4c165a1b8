//! Moving in from Kruise and Flagger, and out again. Their objects are set up by hand, while a label
//! keeps the daemon off.

mod fleet;
mod from_flagger;
mod from_kruise;
mod handover;
mod peers;
mod preflight;
mod uninstall;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tranche_test_cluster::invariants::Invariant;
use tranche_test_cluster::json::{is_being_deleted, text};
use tranche_test_cluster::{ApiClient, ObjectRef, Story, Traffic, story};
use tranche_test_support::{App, Output, World};

const KEPT_OFF: &str = "tranche.dev/uninstalled";

pub fn stories() -> Vec<Story<World>> {
    use crate::migration;

    vec![
        story!(migration::from_kruise::a_paused_canary_goes_on_with_its_pods_and_its_approval),
        story!(migration::from_kruise::an_abort_removes_the_rule_that_kruise_added),
        story!(migration::from_kruise::the_stable_revision_of_a_partition_may_have_fewer_pods),
        story!(migration::from_kruise::a_promotion_whose_hold_has_lapsed_is_finished),
        story!(migration::from_kruise::a_template_that_came_meanwhile_begins_at_the_first_step)
            .ignored(),
        story!(migration::from_kruise::a_virtual_service_gets_back_what_kruise_saved).ignored(),
        story!(migration::from_flagger::a_run_goes_on_from_its_weight_and_keeps_the_primary),
        story!(migration::from_flagger::a_failed_revision_stays_back_there_and_back_again),
        story!(migration::from_flagger::a_suspended_run_is_guarded_and_its_primary_left_alone),
        story!(
            migration::from_flagger::a_template_that_came_after_a_failure_is_released_by_a_retry
        ),
        story!(migration::from_flagger::a_failed_promotion_is_left_by_way_of_the_primary),
        story!(migration::from_flagger::flaggers_share_does_not_return_to_a_primary_without_pods),
        story!(migration::from_flagger::a_size_that_came_with_the_release_reaches_the_primary),
        story!(migration::from_flagger::a_fix_is_released_though_the_primary_has_no_pod),
        story!(migration::from_flagger::a_refused_canary_keeps_flaggers_status),
        story!(migration::fleet::fifty_settled_workloads_start_no_release_and_restart_no_pod)
            .exclusive(),
        story!(migration::peers::nothing_is_taken_over_while_a_peer_runs).exclusive(),
        story!(migration::peers::a_frozen_target_takes_no_template_until_it_is_taken_over)
            .exclusive()
            .ignored(),
        story!(migration::preflight::each_rollout_is_classed_with_its_reasons),
        story!(migration::preflight::the_peers_own_manifests_are_classed),
        story!(migration::uninstall::an_unreleased_revision_is_refused_and_can_be_undone),
        story!(migration::uninstall::a_canary_leaves_its_address_with_nothing_running).exclusive(),
        story!(migration::uninstall::a_canary_is_handed_back_by_the_flags_that_shaped_it)
            .exclusive()
            .ignored(),
        story!(migration::uninstall::an_abort_that_no_daemon_has_recorded_counts).exclusive(),
        story!(migration::uninstall::none_is_taken_from_the_daemon_unless_all_can_be),
        story!(migration::handover::a_release_is_left_as_kruise_resumes_it),
        story!(migration::handover::the_checks_that_a_release_began_with_are_not_left_out),
        story!(migration::handover::the_primary_keeps_the_configs_that_it_reads),
        story!(migration::uninstall::shared_routes_are_restored_with_their_last_rollout).ignored(),
    ]
}

/// Admission lets the daemon's user do all that a peer does.
async fn as_a_peer(app: &App) -> Result<ApiClient> {
    ApiClient::connect(app.world.daemon.kubeconfig()).await
}

async fn let_the_daemon_in(app: &App, rollout: &ObjectRef) -> Result<()> {
    let unlabelled = json!({"metadata": {"labels": {KEPT_OFF: null}}});
    app.api().patch(rollout, &unlabelled).await.map(drop)
}

fn controller(owner: &Value) -> Value {
    let (api_version, kind, metadata) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]);
    json!({"apiVersion": api_version, "kind": kind, "name": metadata["name"], "uid": metadata["uid"], "controller": true})
}

/// The UIDs of those that are not going.
async fn pods(app: &App) -> Result<BTreeSet<String>> {
    let all = app.api().list("v1", "Pod", &app.namespace).await?;
    let live = all.iter().filter(|pod| !is_being_deleted(pod));
    Ok(live
        .map(|pod| text(&pod["metadata"]["uid"]).to_owned())
        .collect())
}

async fn in_namespace(app: &App, words: &str) -> Result<Output> {
    let arguments = Vec::from_iter(words.split(' ').chain(["-n", &app.namespace]));
    app.world.cli.run(&arguments).await
}

/// The other invariants go by how a release began, which was not our doing here.
async fn ensure_unharmed(app: &App, traffic: &Traffic) -> Result<()> {
    traffic.ensure_no_failures()?;
    let errors = app.world.daemon.errors()?;
    ensure!(errors.is_empty(), "the daemon logged {errors:#?}");
    let mut violations = app.world.cluster.check_invariants(&app.namespace).await?;
    violations.retain(|found| found.invariant == Invariant::S1);
    ensure!(violations.is_empty(), "{violations:#?}");
    Ok(())
}
