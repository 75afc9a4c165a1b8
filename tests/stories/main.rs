//! Whole-system stories: the real binary, under the role in `deploy/`, on a real control plane.

mod access;
mod api;
mod approval;
mod blue_green;
mod checks;
mod commands;
mod costs;
mod crash;
mod direct;
mod escapes;
mod examples;
mod faults;
mod flagger;
mod helpers;
mod log;
mod lossless;
mod migration;
mod partition;
mod policy;
mod problems;
mod release;
mod routes;
mod stateful;
mod steering;
mod styles;
mod telemetry;
mod trail;
mod turns;

use std::process::ExitCode;

use tranche_test_cluster::{run_stories, story};
use tranche_test_support::World;

use crate::helpers::*;

fn main() -> ExitCode {
    let mut stories = vec![
        story!(release::each_step_gets_its_share_and_no_request_is_lost),
        story!(release::putting_the_old_image_back_rolls_back_without_losing_a_request),
        story!(release::an_aborted_release_stays_held_until_the_template_changes),
        story!(release::status_and_generated_objects_are_those_of_kruise),
        story!(release::a_field_newer_than_our_types_starts_a_release_and_reaches_every_copy),
        story!(release::only_the_canarys_pods_carry_the_patched_metadata),
        story!(release::pods_that_are_not_ready_get_no_traffic),
        story!(release::without_routing_only_pods_move),
        story!(steering::an_abort_beats_a_promotion_of_unready_pods),
        story!(steering::one_command_promotes_a_release_that_was_paused_by_hand).ignored(),
        story!(steering::an_aborted_release_can_be_retried_and_undone),
        story!(steering::after_an_undo_the_same_manifest_is_held_again).ignored(),
        story!(steering::patching_the_next_step_jumps_forwards_and_backwards),
        story!(steering::scaling_never_waits_for_a_release),
        story!(turns::a_new_revision_mid_release_starts_over),
        story!(turns::a_new_revision_during_promotion_gets_its_own_release),
        story!(turns::the_hold_survives_replace_and_resume),
        story!(turns::a_canary_that_somebody_deletes_comes_back).ignored(),
        story!(turns::edits_to_the_plan_are_followed),
        story!(turns::a_paused_rollout_goes_no_further),
        story!(turns::deleting_the_rollout_hands_the_workload_back),
        story!(turns::however_the_rollout_is_deleted_nothing_is_left).ignored(),
        story!(turns::disabling_the_rollout_hands_the_workload_back),
        story!(turns::deleting_the_workload_restores_the_network),
        story!(turns::deleting_the_namespace_mid_release_finishes),
        story!(escapes::with_the_stable_side_down_disabling_ships_the_fix),
        story!(escapes::a_workload_at_zero_rolls_back).ignored(),
        story!(escapes::a_revision_that_arrives_during_a_hand_back_is_gated),
        story!(escapes::a_held_deployment_wakes_from_zero_on_its_stable_revision),
        story!(escapes::an_edited_checkpoint_does_not_overrule_the_log),
        story!(partition::traffic::a_newer_revision_waits_until_the_old_pods_can_take_the_load),
        story!(partition::traffic::an_unready_old_pod_neither_strands_traffic_nor_blocks_a_newer_revision).ignored(),
        story!(partition::traffic::new_pods_that_alone_answer_outlast_an_abort_until_a_fix_replaces_them).ignored(),
        story!(partition::traffic::a_step_without_traffic_lets_requests_follow_the_pods),
        story!(partition::scaling::a_batch_of_every_pod_never_empties_the_stable_service),
        story!(partition::traffic::without_room_to_surge_old_pods_take_the_places_of_new_ones).ignored(),
        story!(partition::scaling::scaling_follows_between_two_releases).ignored(),
        story!(partition::scaling::scaling_follows_while_the_release_is_paused_and_its_route_is_gone).ignored(),
        story!(partition::disturbances::the_users_strategy_returns_in_the_write_that_resumes),
        story!(partition::disturbances::a_tolerance_carries_a_release_past_evictions),
        story!(partition::annotated::an_annotation_alone_drives_a_deployment),
        story!(stateful::a_pod_that_never_gets_ready_is_replaced_and_keeps_its_claim),
        story!(stateful::a_statefulset_that_never_started_is_mended_by_promote).ignored(),
        story!(stateful::a_statefulset_that_wakes_on_the_held_revision_is_reported).ignored(),
        story!(stateful::there_is_no_success_while_the_last_pod_is_unready),
        story!(stateful::with_no_old_pod_left_an_abort_names_undo),
        story!(stateful::a_rejected_revision_is_never_taken_for_the_stable_one),
        story!(stateful::a_rollout_can_be_deleted_while_a_stuck_pod_waits_for_its_user).ignored(),
        story!(stateful::scaling_the_only_new_pod_away_takes_its_share_too),
        story!(stateful::a_revert_can_go_through_the_steps),
        story!(stateful::a_new_rollout_id_relabels_the_pods_and_keeps_the_step).ignored(),
        story!(stateful::applying_git_again_does_not_lift_the_hold),
        story!(stateful::a_daemonset_on_ondelete_is_released_and_stays_so),
        story!(blue_green::a_hotfix_replaces_the_preview_while_the_old_pods_serve),
        story!(blue_green::settings_edited_meanwhile_are_the_ones_restored),
        story!(blue_green::deleting_the_workload_gives_the_autoscaler_and_the_network_back).ignored(),
        story!(blue_green::a_cloneset_that_has_lost_an_old_pod_says_so_and_an_abort_refills_it).ignored(),
        story!(blue_green::both_sides_follow_scaling_even_through_zero),
        story!(problems::a_running_release_keeps_its_style_and_its_step),
        story!(problems::missing_objects_are_named_and_the_release_goes_on_once_they_exist),
        story!(problems::invalid_plans_are_refused_by_field),
        story!(policy::a_policy_says_what_it_selects_and_two_are_an_error),
        story!(policy::deleting_the_rollout_can_roll_back_even_if_the_policy_goes_too),
        story!(policy::deleting_the_rollout_can_leave_the_workload_still).ignored(),
        story!(policy::a_template_that_arrives_at_zero_is_skipped_on_record),
        story!(policy::a_template_that_arrives_at_zero_can_be_gated_on_waking).ignored(),
        story!(policy::an_abort_may_write_the_old_template),
        story!(policy::an_abort_may_leave_pods_to_their_user).ignored(),
        story!(policy::a_revert_may_replace_a_broken_pod).ignored(),
        story!(policy::an_abort_may_cut_traffic_back_at_once),
        story!(policy::the_canary_service_may_select_by_every_patched_label).ignored(),
        story!(approval::a_status_patch_is_never_lost_to_our_own_status_writes),
        story!(approval::an_approval_covers_one_paused_step_of_one_revision),
        story!(access::approving_can_be_granted_alone_and_is_recorded_with_its_user),
        story!(access::history_is_for_those_who_may_get_the_rollout),
        story!(api::manifests_read_back_unchanged_through_either_version),
        story!(api::kruises_own_manifests_read_back_unchanged_through_either_version),
        story!(api::a_release_is_created_approved_and_edited_through_v1alpha1),
        story!(api::edits_through_v1alpha1_keep_what_only_v1beta1_can_say),
        story!(api::v1alpha1_has_rules_of_its_own),
        story!(costs::a_release_takes_few_calls).exclusive_and_early(),
        story!(costs::a_deployment_counts_its_ready_pods_only_in_a_step_that_lasts),
        story!(costs::a_workload_that_ran_long_before_its_rollout_is_released),
        story!(commands::list_and_status_show_where_a_release_stands),
        story!(commands::mistakes_get_a_reason_and_an_exit_code),
        story!(escapes::the_emergency_steps_lose_no_request_and_are_recorded).exclusive(),
        story!(partition::scaling::a_batch_that_took_every_pod_can_be_outgrown_and_undone).exclusive(),
        story!(partition::disturbances::the_emergency_steps_restore_the_strategy_first).exclusive(),
        story!(partition::disturbances::a_release_finishes_through_conflicts_and_a_lagging_watch).exclusive().ignored(),
        story!(problems::odd_objects_stored_while_the_daemon_is_down_affect_no_other).exclusive(),
        story!(problems::a_stored_invalid_plan_affects_only_its_own_rollout).exclusive(),
        story!(api::conversion_works_as_soon_as_admission_is_back).exclusive(),
        story!(crash::a_pause_and_a_drain_keep_their_deadlines).exclusive(),
        story!(crash::while_nothing_runs_nothing_ships_and_the_log_can_be_read).exclusive(),
        story!(crash::without_its_log_the_daemon_goes_on_from_the_checkpoint).exclusive().ignored(),
    ];
    stories.extend(checks::stories());
    stories.extend(flagger::stories());
    stories.extend(log::stories());
    stories.extend(migration::stories());
    stories.extend(routes::stories());
    stories.extend(styles::stories());
    stories.extend(telemetry::stories());
    stories.extend(trail::stories());
    stories.extend(lossless::stories());
    stories.extend(examples::stories());
    stories.extend(direct::stories());
    stories.extend(faults::stories());
    let install = async |cluster| World::install(cluster, env!("CARGO_BIN_EXE_tranche")).await;
    run_stories(install, stories)
}
