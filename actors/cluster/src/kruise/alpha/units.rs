//! Everything in which the versions differ. All other fields, and all of status, pass unchanged.

use serde_json::{Value, json};

use super::unit::{Path, Unit, put, take};
use super::{Version, steps};
use crate::{json, names};

/// The annotation that holds the style in v1alpha1.
pub const ROLLING_STYLE: &str = "rollouts.kruise.io/rolling-style";

const STYLE_ANNOTATION: Path = &["metadata", "annotations", ROLLING_STYLE];
const ROUTING_ANNOTATION: Path = &["metadata", "annotations", names::SHARED_ROUTING];
const ID_ANNOTATION: Path = &["metadata", "annotations", "tranche.dev/v1alpha1-rollout-id"];
const WORKLOAD_REF: Path = &["spec", "workloadRef"];
const OBJECT_REF: Path = &["spec", "objectRef"];
const TARGET_REFERENCE: Path = &["spec", "targetReference"];
const ROLLOUT_ID: Path = &["spec", "rolloutID"];
const BLUE_GREEN: Path = &["spec", "strategy", "blueGreen"];
const CANARY: Path = &["spec", "strategy", "canary"];
const EXTRA_WORKLOAD: Path = &["spec", "strategy", "canary", "enableExtraWorkloadForCanary"];
const ROUTING_REF: Path = &["spec", "strategy", "canary", "trafficRoutingRef"];
const PLAN_STYLE: Path = &["spec", "releasePlan", "rollingStyle"];

pub(super) const ROLLOUT: &[Unit] = &[
    unit("workload", &[OBJECT_REF, WORKLOAD_REF], |rollout, to| {
        workload(rollout, OBJECT_REF, to);
    }),
    unit("id", &[ROLLOUT_ID, ID_ANNOTATION], rollout_id),
    unit("style", &[STYLE_ANNOTATION, EXTRA_WORKLOAD], style),
    unit("routing", &[ROUTING_ANNOTATION, ROUTING_REF], routing),
    Unit {
        depends_on: Some(CANARY),
        ..unit("blueGreen", &[BLUE_GREEN], |rollout, _| {
            take(rollout, BLUE_GREEN);
        })
    },
    Unit {
        salvage: Some(steps::salvage),
        ..unit("steps", &[steps::STEPS], steps::translate)
    },
];

pub(super) const BATCH_RELEASE: &[Unit] = &[
    unit(
        "workload",
        &[TARGET_REFERENCE, WORKLOAD_REF],
        |release, to| workload(release, TARGET_REFERENCE, to),
    ),
    unit("style", &[STYLE_ANNOTATION, PLAN_STYLE], plan_style),
];

const fn unit(
    name: &'static str,
    fields: &'static [Path],
    translate: fn(&mut Value, Version),
) -> Unit {
    Unit {
        name,
        fields,
        depends_on: None,
        translate,
        salvage: None,
    }
}

/// Whether a v1alpha1 Rollout asks for the partition style. Anything else means canary.
pub fn is_partition(rollout: &Value) -> bool {
    text(rollout, STYLE_ANNOTATION).eq_ignore_ascii_case("partition")
}

fn workload(object: &mut Value, wrapper: Path, to: Version) {
    let (wrapped, bare) = (take(object, wrapper), take(object, WORKLOAD_REF));
    match to {
        Version::Beta => put(object, WORKLOAD_REF, wrapped["workloadRef"].clone()),
        Version::Alpha if bare.is_null() => put(object, wrapper, json!({})),
        Version::Alpha => put(object, wrapper, json!({ "workloadRef": bare })),
    }
}

/// Not left to the stash: server-side apply removes a field only if something goes with it in
/// every version, and the stash would stay.
fn rollout_id(rollout: &mut Value, to: Version) {
    let (field, annotation) = (take(rollout, ROLLOUT_ID), take(rollout, ID_ANNOTATION));
    match to {
        Version::Alpha => put(rollout, ROLLOUT_ID, annotation),
        Version::Beta => put(rollout, ID_ANNOTATION, field),
    }
}

fn style(rollout: &mut Value, to: Version) {
    let has_extra_workload = take(rollout, EXTRA_WORKLOAD) == true;
    match to {
        Version::Beta if !is_partition(rollout) => put(rollout, EXTRA_WORKLOAD, true.into()),
        Version::Alpha if has_extra_workload => put(rollout, STYLE_ANNOTATION, "canary".into()),
        Version::Alpha if json::at(rollout, CANARY).is_object() => {
            put(rollout, STYLE_ANNOTATION, "partition".into());
        }
        _ => {}
    }
}

fn routing(rollout: &mut Value, to: Version) {
    let (source, target) = match to {
        Version::Beta => (ROUTING_ANNOTATION, ROUTING_REF),
        Version::Alpha => (ROUTING_REF, ROUTING_ANNOTATION),
    };
    let name = text(rollout, source).to_owned();
    take(rollout, ROUTING_REF);
    if !name.is_empty() {
        put(rollout, target, name.into());
    }
}

/// Both versions have the field. In v1alpha1 the annotation repeats it, and overrules it.
fn plan_style(release: &mut Value, to: Version) {
    match to {
        Version::Beta => {
            let annotated = text(release, STYLE_ANNOTATION);
            let mut known = ["Canary", "Partition", "BlueGreen"].into_iter();
            if let Some(style) = known.find(|style| style.eq_ignore_ascii_case(annotated)) {
                put(release, PLAN_STYLE, style.into());
            }
        }
        Version::Alpha => {
            let style = json::at(release, PLAN_STYLE)
                .as_str()
                .map(str::to_lowercase);
            put(release, STYLE_ANNOTATION, style.into());
        }
    }
}

fn text(object: &Value, path: Path) -> &str {
    json::at(object, path).as_str().unwrap_or_default()
}
