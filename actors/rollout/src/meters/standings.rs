//! Where rollouts stand, by their statuses. Only one that is not at rest has series of its own.

use jiff::Timestamp;
use prometheus::{Registry, Result};
use serde::Deserialize;
use serde_json::Value;
use tranche_cluster::{Kind, Object, status};
use tranche_domain::{Release, Standing};

const STANDINGS: [Standing; 8] = {
    use Standing::*;
    [
        Failed,
        Blocked,
        AwaitingApproval,
        Doubtful,
        Paused,
        Progressing,
        Released,
        Idle,
    ]
};
const ROLLOUT: [&str; 3] = ["kind", "namespace", "name"];

pub(super) fn measure(
    fleet: [(Kind, impl Iterator<Item = Object>); 2],
    scrape: &Registry,
) -> Result<()> {
    let add = |name, help, labels: &[&str]| super::gauges(scrape, name, help, labels);
    let counts = add(
        "tranche_rollouts",
        "Rollouts and Canaries",
        &["kind", "standing"],
    )?;
    let standings = add(
        "tranche_rollout_standing",
        "1 for where a rollout stands, unless it is at rest",
        &["kind", "namespace", "name", "standing"],
    )?;
    let steps = add("tranche_rollout_step", "The step reached", &ROLLOUT)?;
    let weights = add(
        "tranche_rollout_weight",
        "The new version's percentage of traffic",
        &ROLLOUT,
    )?;
    let moves = add(
        "tranche_rollout_moved_timestamp_seconds",
        "When it last moved",
        &ROLLOUT,
    )?;
    let pauses = add(
        "tranche_rollout_pause_end_timestamp_seconds",
        "When its timed pause ends",
        &ROLLOUT,
    )?;
    for (kind, rollouts) in fleet {
        let kind = kind.to_string();
        let count = |standing| counts.with_label_values(&[&kind, &format!("{standing:?}")]);
        let counts = STANDINGS.map(|standing| (standing, count(standing)));
        for rollout in rollouts {
            let ours = &rollout["status"]["tranche"];
            let standing = Standing::deserialize(&ours["standing"]).unwrap_or_default();
            (counts.iter().filter(|(of, _)| *of == standing)).for_each(|(_, count)| count.inc());
            if matches!(standing, Standing::Idle | Standing::Released) {
                continue;
            }
            let labels = [
                &kind,
                rollout.namespace(),
                rollout.name(),
                &format!("{standing:?}"),
            ];
            standings.with_label_values(&labels).set(1);
            let release = release(&rollout, standing);
            let values = [
                (
                    &steps,
                    release.as_ref().and_then(|it| it.step.try_into().ok()),
                ),
                (&weights, ours["weight"].as_i64().or(Some(0))),
                (&moves, moved(&rollout, release.as_ref())),
                (&pauses, seconds(&ours["pausedUntil"])),
            ];
            for (gauges, value) in values {
                value.inspect(|value| gauges.with_label_values(&labels[..3]).set(*value));
            }
        }
    }
    Ok(())
}

/// The one that its standing is about.
fn release(rollout: &Object, standing: Standing) -> Option<Release> {
    let release = status::checkpoint(rollout).ok()??.progress.release;
    release.filter(|release| release.ended_at.is_none() || standing == Standing::Failed)
}

/// Being blocked counts as a move.
fn moved(rollout: &Object, release: Option<&Release>) -> Option<i64> {
    let conditions = rollout["status"]["conditions"].as_array();
    let blocked = (conditions.into_iter().flatten()).find(|it| it["type"] == "Blocked");
    let of_release =
        release.and_then(|it| it.ended_at.or(it.progressed_at.max(Some(it.changed_at))));
    let of_block = blocked.and_then(|it| seconds(&it["lastTransitionTime"]));
    of_release.map(Timestamp::as_second).max(of_block)
}

fn seconds(time: &Value) -> Option<i64> {
    Timestamp::deserialize(time).ok().map(Timestamp::as_second)
}
