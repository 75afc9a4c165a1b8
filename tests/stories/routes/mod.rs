//! Each kind of route, and what other writers do to them.

mod gateway;
mod ingress;
mod istio;
mod proxies;
mod scripts;
mod shared;
mod writers;

use anyhow::Result;
use http::HeaderMap;
use serde_json::{Value, json};
use tranche_test_cluster::{Story, Traffic, story};
use tranche_test_support::{App, World};

// A story is named after its path as written.
use crate::routes;

pub fn stories() -> Vec<Story<World>> {
    vec![
        story!(routes::gateway::every_request_with_the_header_and_no_other_reaches_the_new_version),
        story!(routes::gateway::cookies_queries_and_paths_select_requests),
        story!(routes::gateway::only_our_backends_change_in_a_route_of_many_rules),
        story!(routes::gateway::headers_change_only_on_the_way_to_the_new_version),
        story!(routes::gateway::a_match_that_fits_no_rule_is_an_error),
        story!(routes::gateway::a_path_of_another_route_to_the_same_host_is_not_taken).ignored(),
        story!(routes::writers::a_route_that_goes_to_another_application_loses_our_canary),
        story!(routes::writers::a_promotion_does_not_wait_for_a_route_that_is_gone).ignored(),
        story!(routes::istio::a_step_that_only_drops_a_condition_is_written).ignored(),
        story!(routes::shared::two_traffic_routings_take_turns_on_one_route).ignored(),
        story!(routes::gateway::other_routes_to_the_service_are_named),
        story!(routes::ingress::weights_move_through_a_canary_ingress),
        story!(routes::ingress::an_ingress_and_a_route_move_together).ignored(),
        story!(routes::ingress::only_matching_requests_reach_the_new_version),
        story!(routes::ingress::the_canary_is_known_early_and_follows_the_original),
        story!(routes::ingress::each_class_gets_its_own_annotations),
        story!(routes::istio::a_virtual_service_is_steered_and_keeps_edits_made_meanwhile),
        story!(routes::istio::a_subset_exists_before_and_after_any_route_to_it),
        story!(routes::istio::two_rollouts_share_a_virtual_service).ignored(),
        story!(routes::proxies::a_gateway_that_is_behind_or_refuses_holds_the_step),
        story!(routes::proxies::a_gateway_that_never_confirms_fails_the_step_and_delays_the_ending).ignored(),
        story!(routes::scripts::a_script_steers_live_traffic),
        story!(routes::scripts::uninstall_has_the_scripts_too).ignored(),
        story!(routes::scripts::a_script_replaces_an_ingress_class).ignored(),
        story!(routes::scripts::a_bad_script_fails_only_its_own_rollout_with_its_line),
        story!(routes::shared::routes_are_in_force_from_the_first_ready_batch_until_the_last_rollout_leaves
        ),
        story!(routes::shared::a_traffic_routing_follows_edits_and_is_undone_before_it_goes),
        story!(routes::writers::an_apply_from_git_is_repaired_and_later_ones_meet_no_conflict),
        story!(routes::writers::an_ending_goes_on_if_our_fields_cannot_be_given_up).ignored(),
        story!(routes::writers::a_reset_strategy_is_overruled_on_record),
        story!(routes::writers::a_fight_is_named_and_never_delays_an_abort),
        story!(routes::scripts::a_kind_that_is_absent_or_forbidden_is_named_until_it_can_be_used)
            .exclusive().ignored(),
        story!(routes::scripts::what_the_api_server_makes_of_a_result_counts).exclusive().ignored(),
        story!(routes::shared::a_restart_without_the_log_leaves_no_route_behind).exclusive(),
    ]
}

fn headers(name: &'static str, value: &str) -> Result<HeaderMap> {
    Ok(HeaderMap::from_iter([(name.parse()?, value.parse()?)]))
}

/// A step's `matches` for the header `x-beta: yes`.
fn by_header() -> Value {
    json!([{"headers": [{"name": "x-beta", "value": "yes"}]}])
}

fn routing(app: &mut App) -> &mut Value {
    &mut app.strategy()["trafficRoutings"][0]
}

/// Puts objects of any kind in the place of the Rollout's HTTPRoute.
fn steer_through(app: &mut App, objects: &[&Value]) {
    let routing = routing(app);
    routing["gateway"] = Value::Null;
    routing["customNetworkRefs"] = objects.iter().map(|object| reference(object)).collect();
}

fn reference(object: &Value) -> Value {
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": object["metadata"]["name"]})
}

async fn ensure_all(traffic: &Traffic, version: &str) -> Result<()> {
    traffic.until_share(version, 100.0, 0.0).await?;
    assert_eq!(traffic.next_split(100).await?.percent(version), 100.0);
    Ok(())
}
