//! The primary: how it is made from the target and a snapshot.

use serde_json::{Value, json};
use tranche_cluster::flagger::{self, Pair, primary_of};
use tranche_cluster::role::{Reaction, Unfinished, not_yet};
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Kind, Write, json, names, pod};
use tranche_domain::{Promotion, Release, Revision};

use super::snapshot::{self, Snapshot};
use super::{await_ready, configs, metadata, size, target};
use crate::claim;

const REVISION: [&str; 3] = ["metadata", "annotations", names::PRIMARY_REVISION];
const SETTINGS: [&str; 5] = [
    "strategy",
    "updateStrategy",
    "minReadySeconds",
    "revisionHistoryLimit",
    "progressDeadlineSeconds",
];

pub(super) fn get<'a>(pair: &'a Pair) -> Reaction<&'a Subject<'a>> {
    pair.primary
        .as_ref()
        .map_or_else(|| not_yet("the primary does not exist"), Ok)
}

pub(super) fn revision(pair: &Pair) -> Option<Revision> {
    let text = json::at(&pair.primary.as_ref()?.object, &REVISION).as_str()?;
    Some(Revision(text.to_owned()))
}

/// If the stable revision's record was deleted. Where the target has moved on, the primary's own
/// template must do, and that goes on naming the copies of its configs.
pub(super) fn recover_record(pair: &Pair) -> Reaction<()> {
    let Some(revision) = revision(pair).filter(|_| snapshot::stable(pair).is_none()) else {
        return Ok(());
    };
    let is_unfinished =
        |release: &Release| release.promotion == Promotion::Started && release.revision == revision;
    if pair.scene.release.is_some_and(is_unfinished) {
        return Ok(());
    }
    let record = match Snapshot::of_target(pair, target::get(pair)?) {
        None => return not_yet("the target's configs are being listed"),
        Some(Ok(live)) if live.revision == revision => live,
        Some(_) => {
            let label = pair.label().map_err(Unfinished::NotYet)?;
            let mut template = get(pair)?.object["spec"]["template"].clone();
            relabel_for_the_target(&mut template, &label);
            json::remove(&mut template, &["metadata", "annotations", "flagger-id"]);
            Snapshot {
                revision,
                template,
                configs: Default::default(),
            }
        }
    };
    record.keep(pair)?;
    record.make_stable(pair)
}

/// Gives a primary's template the target's label back, in its rules of spreading too.
pub(super) fn relabel_for_the_target(template: &mut Value, (key, value): &(String, String)) {
    json::set(template, &["metadata", "labels", key], value.as_str());
    respread(template, key, [&primary_of(value), value]);
}

pub(super) fn serves(primary: &Subject) -> bool {
    primary.shape.counts(&primary.object)[2] > 0
}

/// Makes the first primary, and waits for it. Until it has a pod or a Service it follows the target, so that a
/// first revision that never starts can be replaced.
pub(super) fn found(pair: &Pair) -> Reaction<()> {
    let is_taken_over = flagger::target::is_taken_over(&target::get(pair)?.object);
    let has_started = pair.primary.as_ref().is_some_and(runs_its_template);
    let is_settled = is_taken_over || has_started || has_a_service(pair);
    let first = match snapshot::stable(pair).filter(|_| is_settled) {
        Some(stable) => stable,
        None => target::live(pair)?,
    };
    first.keep(pair)?;
    first.make_stable(pair)?;
    install(pair, &first)?;
    size::match_the_target(pair)?;
    await_ready(pair, get(pair)?, "primaryReadyThreshold").map(drop)
}

fn runs_its_template(primary: &Subject) -> bool {
    pod::count_ready(&primary.updated_pods()) > 0
}

/// It gets a Service of its own once it has been ready, and before it gets the user's.
fn has_a_service(pair: &Pair) -> bool {
    let own = (pair.scene).get(Kind::Service, &primary_of(pair.canary.apex()));
    let apex = pair.scene.get(Kind::Service, pair.canary.apex());
    let has_ready_pods = (pair.primary.iter()).any(|found| pod::count_ready(&found.pods()) > 0);
    own.is_some_and(|own| has_ready_pods && pair.scene.owner.created(&own))
        || (apex.zip(pair.label().ok()))
            .is_some_and(|(apex, (key, value))| apex["spec"]["selector"][key] == primary_of(&value))
}

/// Gives it this revision, and with that the pods for all the traffic.
pub(super) fn install(pair: &Pair, snapshot: &Snapshot) -> Reaction<()> {
    if revision(pair).as_ref() == Some(&snapshot.revision) {
        return Ok(());
    }
    let target = target::get(pair)?;
    let (key, value) = pair.label().map_err(Unfinished::NotYet)?;
    let mut own = Value::clone(&target.object);
    flagger::target::lift_hold(target.shape, &mut own);
    let fill = |primary: &mut Value| {
        for field in SETTINGS {
            json::copy(&own, primary, &["spec", field]);
        }
        for field in ["labels", "annotations"] {
            metadata::copy_prefixed(pair, &own, primary, field);
        }
        json::set(primary, &["metadata", "labels", &key], primary_of(&value));
        json::set(primary, &REVISION, snapshot.revision.0.as_str());
        json::set(
            primary,
            &["spec", "template"],
            template(pair, snapshot, &key, &value),
        );
    };
    if let Some(primary) = &pair.primary {
        let floor = size::for_all_traffic(pair, primary)?;
        return claim::edit(primary, "update", |edited| {
            fill(edited);
            size::set_floor(primary, floor, edited);
        });
    }
    let mut primary = pair.new_object(
        target.kind(),
        &primary_of(target.object.name()),
        Some(target),
    );
    metadata::copy(&own, &mut primary, "annotations", |_| true);
    fill(&mut primary);
    json::set(
        &mut primary,
        &["spec", "selector", "matchLabels", &key],
        primary_of(&value),
    );
    if target.kind() == Kind::Deployment {
        let asked = flagger::target::number(&own, &flagger::target::REPLICAS).unwrap_or(1);
        json::set(
            &mut primary,
            &["spec", "replicas"],
            target.replicas().max(asked),
        );
    }
    Err(Write::create(target.kind(), primary).into())
}

fn template(pair: &Pair, snapshot: &Snapshot, key: &str, value: &str) -> Value {
    let mut template = snapshot.template.clone();
    json::set(
        &mut template,
        &["metadata", "labels", key],
        primary_of(value),
    );
    json::set(
        &mut template,
        &["metadata", "annotations", "flagger-id"],
        snapshot.revision.0.as_str(),
    );
    configs::redirect(pair, &mut template, &snapshot.configs);
    // What spreads the target's pods must spread the primary's.
    respread(&mut template, key, [value, &primary_of(value)]);
    template
}

/// Makes the rules that spread a template's pods select another value of a label.
pub(super) fn respread(template: &mut Value, key: &str, [from, to]: [&str; 2]) {
    let apart = |list| ["spec", "affinity", "podAntiAffinity", list];
    for (terms, selector) in [
        (&["spec", "topologySpreadConstraints"][..], "/labelSelector"),
        (
            &apart("requiredDuringSchedulingIgnoredDuringExecution"),
            "/labelSelector",
        ),
        (
            &apart("preferredDuringSchedulingIgnoredDuringExecution"),
            "/podAffinityTerm/labelSelector",
        ),
    ] {
        let terms = json::items_at(template, terms);
        for selector in terms.filter_map(|term| term.pointer_mut(selector)) {
            reselect(selector, key, [from, to]);
        }
    }
}

fn reselect(selector: &mut Value, key: &str, [from, to]: [&str; 2]) {
    if selector["matchLabels"][key] == from {
        selector["matchLabels"][key] = json!(to);
    }
    let expressions = json::items_at(selector, &["matchExpressions"]);
    for expression in expressions.filter(|expression| expression["key"] == key) {
        for listed in json::items_at(expression, &["values"]).filter(|listed| **listed == from) {
            *listed = json!(to);
        }
    }
}
