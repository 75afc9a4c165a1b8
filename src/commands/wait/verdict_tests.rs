use serde_json::{Value, json};
use tranche_cluster::workloads;

use super::*;

/// A workload of this generation and image, and a status that last saw `seen`.
fn sight(generation: i64, image: &str, seen: (i64, &str, &str), last: (&str, Value)) -> Sight {
    let workload = json!({
        "metadata": {"uid": "w", "generation": generation},
        "spec": {"replicas": 1, "template": {"spec": {"containers": [{"image": image}]}}},
        "status": {"observedGeneration": generation, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1},
    });
    let described = json!({
        "uid": "w", "generation": seen.0, "revision": seen.1, "stableRevision": "v1", "fate": seen.2,
    });
    let rollout = json!({
        "metadata": {"generation": 1},
        "status": {"observedGeneration": 1, "message": "so", "tranche": {
            "release": 7, "workload": described, "revision": last.0, "outcome": last.1,
        }},
    });
    Sight {
        kind: Kind::Rollout,
        rollout: rollout.into(),
        shape: workloads::shape("apps/v1", "Deployment").unwrap(),
        workload: Some(workload.into()),
        has_newer_configs: false,
    }
}

fn at_rest(generation: i64, image: &str) -> Sight {
    sight(
        generation,
        image,
        (1, "v1", "Released"),
        ("v1", json!("Promoted")),
    )
}

fn releasing() -> Sight {
    sight(2, "v2", (2, "v2", "Releasing"), ("v2", Value::Null))
}

/// What the last look comes to. None of the others may be the end.
#[track_caller]
fn outcome(images: &[&str], sights: &[Sight]) -> Option<Outcome> {
    let mut judge = Judge::of(Awaited {
        images: images.iter().map(ToString::to_string).collect(),
        annotations: Vec::new(),
    });
    let mut verdicts = Vec::from_iter(sights.iter().map(|sight| match judge.judge(sight) {
        Verdict::NotYet(_) => None,
        Verdict::Over(outcome, _) => Some(outcome),
    }));
    let last = verdicts.pop().unwrap();
    assert_eq!(verdicts, vec![None; verdicts.len()]);
    last
}

#[test]
fn a_status_that_has_not_seen_the_template_decides_nothing() {
    assert_eq!(outcome(&[], &[at_rest(1, "v1")]), Some(Outcome::Released));
    assert_eq!(outcome(&[], &[at_rest(2, "v2")]), None);
    let earlier_failure = sight(3, "v3", (2, "v2", "Rejected"), ("v2", json!("Failed")));
    assert_eq!(outcome(&[], &[earlier_failure]), None);

    let mut new_config = at_rest(1, "v1");
    new_config.has_newer_configs = true;
    let mut recreated = at_rest(1, "v2");
    let mut workload = Value::clone(recreated.workload.as_ref().unwrap());
    workload["metadata"]["uid"] = json!("another");
    recreated.workload = Some(workload.into());
    let mut edited = at_rest(1, "v1");
    let mut rollout = Value::clone(&edited.rollout);
    rollout["metadata"]["generation"] = json!(2);
    edited.rollout = rollout.into();
    for stale in [new_config, recreated, edited] {
        assert_eq!(outcome(&[], &[stale]), None);
    }
}

#[test]
fn an_image_is_awaited_before_its_release() {
    let done = sight(
        3,
        "v2@sha256:1",
        (3, "v2", "Released"),
        ("v2", json!("Promoted")),
    );
    assert_eq!(
        outcome(&["v2"], &[at_rest(1, "v1"), at_rest(1, "v21"), done]),
        Some(Outcome::Released)
    );
}

#[test]
fn each_ending_has_its_outcome_even_if_the_template_has_moved_on() {
    for (seen, last, expected) in [
        ((3, "v2", "Releasing"), ("v2", json!("Promoted")), None),
        (
            (3, "v2", "Rejected"),
            ("v2", json!("Aborted")),
            Some(Outcome::Failed),
        ),
        (
            (3, "v2", "Unmanaged"),
            ("v2", json!("HandedBack")),
            Some(Outcome::Failed),
        ),
        (
            (3, "v1", "Released"),
            ("v2", json!("RolledBack")),
            Some(Outcome::Failed),
        ),
        (
            (3, "v3", "Releasing"),
            ("v2", json!("Superseded")),
            Some(Outcome::Superseded),
        ),
        (
            (3, "v3", "Releasing"),
            ("v3", Value::Null),
            Some(Outcome::Superseded),
        ),
        ((3, "v3", "Releasing"), ("v2", json!("Promoted")), None),
    ] {
        let sights = [releasing(), sight(3, seen.1, seen, last)];
        assert_eq!(outcome(&[], &sights), expected, "{seen:?}");
    }
    let unseen = [at_rest(2, "v2"), at_rest(3, "v3")];
    assert_eq!(outcome(&[], &unseen), Some(Outcome::Superseded));
}

#[test]
fn a_template_that_was_put_back_counts_only_if_it_was_seen_to_arrive() {
    let undone = || {
        [sight(
            3,
            "v1",
            (3, "v1", "Reverted"),
            ("v2", json!("RolledBack")),
        )]
    };
    assert_eq!(outcome(&[], &undone()), Some(Outcome::Failed));
    assert_eq!(outcome(&["v1"], &undone()), Some(Outcome::Failed));
    let [put_back] = undone();
    assert_eq!(
        outcome(&["v1"], &[releasing(), put_back]),
        Some(Outcome::Released)
    );
}

#[test]
fn a_template_that_needed_no_release_must_have_its_pods() {
    let mut first = sight(1, "v1", (1, "v1", "Released"), ("", Value::Null));
    let mut workload = Value::clone(first.workload.as_ref().unwrap());
    workload["status"]["availableReplicas"] = json!(0);
    first.workload = Some(workload.into());
    assert_eq!(outcome(&[], &[first]), None);
}

#[test]
fn a_workload_that_is_deleted_or_made_again_has_not_been_released() {
    let mut deleted = releasing();
    deleted.workload = None;
    assert_eq!(outcome(&[], &[releasing(), deleted]), Some(Outcome::Failed));

    let mut made_again = at_rest(1, "v1");
    let mut workload = Value::clone(made_again.workload.as_ref().unwrap());
    workload["status"]["availableReplicas"] = json!(0);
    made_again.workload = Some(workload.into());
    assert_eq!(outcome(&[], &[made_again]), None);
}
