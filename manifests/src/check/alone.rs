//! Puts one object to its kind's own rules, in an empty cluster.

use tranche_admission::{Refusal, Request, validate_rollout};
use tranche_cluster::flagger::{self, Canary};
use tranche_cluster::kruise::shared;
use tranche_cluster::{Cache, Kind, Object, View, policy};

use super::faults::{Faults, within};
use super::metrics;
use crate::{Options, Severity};

pub(super) fn check(
    kind: Kind,
    version: &str,
    object: &Object,
    options: &Options,
    faults: &mut Faults,
) {
    let mut reader = Cache::with(options.settings.clone()).reader();
    let view = reader.view();
    let (errors, warnings) = match kind {
        Kind::Rollout => rollout(version, object, &view, options),
        Kind::Canary => {
            let canary = Canary(object.clone());
            let plan = flagger::plan(&canary, &view, flagger::default_policy());
            (
                Vec::from_iter(plan.err()),
                flagger::warnings(&canary, view.settings()),
            )
        }
        Kind::TrafficRouting => (Vec::from_iter(shared::request(object).err()), Vec::new()),
        Kind::ReleasePolicy => {
            let mut errors = [policy::faults(object), metrics::of_policy(object)].concat();
            // Both find a query that is too long.
            errors.sort();
            errors.dedup();
            (errors, Vec::new())
        }
        Kind::MetricTemplate => (metrics::of_template(object), Vec::new()),
        _ => return,
    };
    for error in errors {
        faults.complain(Severity::Error, &error, "spec");
    }
    for warning in warnings {
        match warning.split_once(": ") {
            Some((key, why)) if object.annotation(key).is_some() => {
                faults.warn(&within("metadata.annotations", key), why);
            }
            _ => faults.complain(Severity::Warning, &warning, "spec"),
        }
    }
}

fn rollout(
    version: &str,
    object: &Object,
    view: &View,
    options: &Options,
) -> (Vec<String>, Vec<String>) {
    let request = Request {
        namespace: object.namespace().to_owned(),
        version: version.to_owned(),
        new: object.clone(),
        old: None,
        user: Default::default(),
        field_manager: None,
        dry_run: true,
    };
    match validate_rollout(&request, view, options.partition_limit, false) {
        Ok(admitted) => (Vec::new(), admitted.warnings),
        Err(Refusal::Invalid(why) | Refusal::Forbidden(why) | Refusal::Unavailable(why)) => {
            (vec![why], Vec::new())
        }
    }
}
