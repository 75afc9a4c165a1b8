//! The cluster's self-test: what stories rely on really works.

mod access;
mod external_pod;
mod local_daemon;
mod node;
mod played_release;
mod recorder;
mod traffic;

use std::process::ExitCode;

use anyhow::Result;
use tranche_test_cluster::json::rolled_out;
use tranche_test_cluster::{Cluster, run_stories, samples, story};

fn main() -> ExitCode {
    let stories = vec![
        story!(traffic::a_rolling_update_under_load_loses_no_request),
        story!(traffic::an_80_20_route_measures_80_20_and_prometheus_sees_it),
        story!(traffic::failed_requests_are_counted),
        story!(external_pod::a_webhook_and_the_service_proxy_reach_a_real_process),
        story!(recorder::a_real_breach_is_caught_and_a_users_is_not),
        story!(recorder::kinds_installed_later_are_recorded).exclusive(),
        story!(played_release::a_correct_release_raises_no_alarm),
        story!(played_release::a_hasty_release_is_caught),
        story!(node::readiness_follows_the_image_and_the_delay),
        story!(node::a_daemon_set_gets_a_pod_on_each_node),
        story!(access::users_have_only_their_rights_and_are_audited),
        story!(access::routes_are_defaulted_and_new_pod_fields_are_kept),
        story!(access::a_wait_that_times_out_shows_the_last_state),
    ];
    run_stories(async |cluster| Ok(cluster), stories)
}

/// A Deployment of `app:<tag>` and its Service, with all pods ready.
async fn deploy(cluster: &Cluster, namespace: &str, name: &str, tag: &str) -> Result<()> {
    let mut deployment = samples::deployment(name, 2);
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = format!("app:{tag}").into();
    let deployment = cluster.api().apply(namespace, &deployment).await?;
    cluster
        .api()
        .apply(namespace, &samples::service(name))
        .await?;
    cluster
        .api()
        .until(&deployment, "rolled out", rolled_out)
        .await?;
    Ok(())
}
