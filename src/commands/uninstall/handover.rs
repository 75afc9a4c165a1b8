//! The writes that leave a rollout as a peer expects it. None of them changes a pod or a weight.
//!
//! Both peers know a template by a hash of their own Go types, which only they can work out. So
//! their status is first left in a form that needs none, and completed once they have run.

use jiff::Timestamp;
use serde_json::{Value, json};
use tranche_cluster::flagger::target;
use tranche_cluster::json::{self, items};
use tranche_cluster::kruise::{batch_release, shared};
use tranche_cluster::role::{Reaction, ensure};
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Kind, Owner, View, Write, apis, departure, names, peers};
use tranche_domain::Revision;
use tranche_rollout::Survey;
use tranche_routing::Site;

use super::judge::Course;

const UNRELEASED: [&str; 3] = ["metadata", "annotations", names::UNRELEASED];

/// Its status comes last, since that has the checkpoint that the rest goes by.
pub(super) fn begin(view: &View, owner: &Owner, now: Timestamp) -> Reaction<()> {
    if owner.kind == Kind::TrafficRouting {
        return of_shared_routes(view, owner);
    }
    let survey = Survey::of(view, owner, now);
    let Some(survey) = survey.filter(|it| !it.object["status"]["tranche"].is_null()) else {
        return Ok(());
    };
    let (object, scene) = (&survey.object, survey.scene(view));
    if let Some(scene) = &scene {
        tranche_workload::hand_over(scene)?;
        tranche_routing::hand_over(scene)?;
    }
    let workload = scene.as_ref().and_then(Subject::find);
    let (status, unreleased) = match survey.is_a_canary() {
        true => for_flagger(&survey, workload.as_ref(), now),
        false => for_kruise(&survey, workload.as_ref()),
    };
    // Kruise's finalizer has the name of ours, and so has Flagger's where a Canary asks for one.
    let keeps_finalizer = !survey.is_a_canary() || object["spec"]["revertOnDeletion"] == true;
    ensure(Write::edit(
        owner.kind,
        object,
        departure::UNMARK,
        |edited| {
            departure::unmark(edited);
            json::set(edited, &UNRELEASED, json!(unreleased));
            if !keeps_finalizer {
                let finalizers = object.finalizers_with(apis::finalizer(owner.kind), false);
                json::set(edited, &["metadata", "finalizers"], finalizers);
            }
        },
    ))?;
    ensure(Write::status(owner.kind, object, &status))
}

fn of_shared_routes(view: &View, owner: &Owner) -> Reaction<()> {
    let Some(found) = view.get(owner.kind, &owner.namespace, &owner.name) else {
        return Ok(());
    };
    if let Some(routes) = shared::in_force(&found) {
        Site::shared(owner, view, &routes.routing).hand_over()?;
    }
    let mut status = found["status"].clone();
    json::remove(&mut status, &["tranche"]);
    ensure(Write::status(owner.kind, &found, &status))
}

/// With the revision whose name Kruise has yet to work out.
fn for_kruise<'a>(survey: &'a Survey, workload: Option<&Subject>) -> (Value, Option<&'a Revision>) {
    let mut status = survey.object["status"].clone();
    json::remove(&mut status, &["tranche"]);
    let mut conditions = items(&status["conditions"]).to_vec();
    conditions.retain(|it| it["type"] == "Progressing" || it["type"] == "Succeeded");
    json::set(&mut status, &["conditions"], conditions);
    let Some(release) = survey.state.running() else {
        // Without one, Kruise makes up its own.
        for block in ["canaryStatus", "blueGreenStatus"] {
            json::remove(&mut status, &[block]);
        }
        if status["phase"] != "Initial" && survey.object["spec"]["disabled"] != true {
            json::set(&mut status, &["phase"], "Healthy");
        }
        json::set(&mut status, &["message"], "handed over by Tranche");
        return (status, None);
    };
    // It takes another name than its own for a newer template, and none for no news.
    let has_our_name =
        workload.is_some_and(|it| it.kind() == Kind::Deployment && it.revision == release.revision);
    if has_our_name {
        let place = revision_in(&status);
        json::set(&mut status, &place, "");
    }
    (status, has_our_name.then_some(&release.revision))
}

fn revision_in(status: &Value) -> [&'static str; 2] {
    match status["blueGreenStatus"] {
        Value::Null => ["canaryStatus", "canaryRevision"],
        _ => ["blueGreenStatus", "updatedRevision"],
    }
}

/// With the revision that has failed. On initialising, Flagger takes the target's template for the
/// promoted one, whatever the primary runs, and so starts nothing.
fn for_flagger<'a>(
    survey: &'a Survey,
    target: Option<&Subject>,
    now: Timestamp,
) -> (Value, Option<&'a Revision>) {
    let (state, seen) = (
        &survey.state,
        survey.sighting.as_ref().map(|it| &it.workload),
    );
    // The primary has lost its marks by now, so status says better what is stable.
    let stable = &survey.object["status"]["lastPromotedSpec"];
    let is_held =
        state.progress.set_up && seen.is_some_and(|it| it.held && *stable != it.revision.0);
    let ended = state
        .progress
        .release
        .as_ref()
        .filter(|_| state.running().is_none());
    let rejected = ended.filter(|it| state.has_claim() && !it.requests.retry);
    let rejected = rejected.map(|it| &it.revision);
    let rejected = rejected.filter(|failed| seen.is_some_and(|it| it.revision == **failed));
    let has_pods = target.is_some_and(|it| !target::wants_no_pod(it.shape, &it.object));
    let phase = match () {
        () if state.running().is_some() && has_pods => "Progressing",
        () if is_held && rejected.is_none() => "Waiting",
        // It would take whatever the target has become by the time that it is resumed.
        () if state.progress.set_up && state.is_suspended() && !is_held => "Initialized",
        () => "Initializing",
    };
    let mut status = survey.object["status"].clone();
    json::remove(&mut status, &["tranche"]);
    set_phase(&mut status, phase, now);
    (status, rejected)
}

fn set_phase(status: &mut Value, phase: &str, now: Timestamp) {
    let (now, promoted) = (
        format!("{now:.0}"),
        match phase {
            "Initialized" => "True",
            "Failed" => "False",
            _ => "Unknown",
        },
    );
    let condition = json!({
        "type": "Promoted",
        "status": promoted,
        "reason": phase,
        "message": "Handed over by Tranche.",
        "lastUpdateTime": now,
        "lastTransitionTime": now,
    });
    json::set(status, &["phase"], phase);
    json::set(status, &["conditions"], vec![condition]);
    json::set(status, &["lastTransitionTime"], now);
}

/// For one that was handed over before.
pub(super) fn completion(view: &View, survey: &Survey, is_installed: bool) -> Course {
    let peer = peers::of_kind(survey.owner.kind);
    let what = match completed_status(view, survey, Timestamp::now()) {
        Err(()) => {
            let why = format!("{peer} has yet to look at it; run this again once it has");
            return Course::Stay { why };
        }
        Ok(Some(_)) if survey.is_a_canary() => "its status says Failed again",
        Ok(Some(_)) => "its status gets Kruise's name for the revision",
        Ok(None) if !is_installed || survey.object.annotation(names::UNRELEASED).is_some() => {
            "it loses our last marks"
        }
        Ok(None) => {
            let why = format!("it was handed to {peer}");
            return Course::Stay { why };
        }
    };
    Course::Complete { what: what.into() }
}

/// Our label stays for as long as there is a daemon to keep off.
pub(super) fn complete(
    view: &View,
    owner: &Owner,
    now: Timestamp,
    is_installed: bool,
) -> Reaction<()> {
    let Some(object) = view.get(owner.kind, &owner.namespace, &owner.name) else {
        return Ok(());
    };
    let survey = (owner.kind != Kind::TrafficRouting).then(|| Survey::of(view, owner, now));
    if let Some(Ok(Some(status))) = survey.flatten().map(|it| completed_status(view, &it, now)) {
        ensure(Write::status(owner.kind, &object, &status))?;
    }
    ensure(Write::edit(
        owner.kind,
        &object,
        departure::UNMARK,
        |edited| {
            departure::unmark(edited);
            if !is_installed {
                json::remove(edited, &["metadata", "labels", names::UNINSTALLED_LABEL]);
            }
        },
    ))
}

/// None if it lacks nothing, and an error while the peer has not got to it.
fn completed_status(view: &View, survey: &Survey, now: Timestamp) -> Result<Option<Value>, ()> {
    let Some(ours) = survey.object.annotation(names::UNRELEASED) else {
        return Ok(None);
    };
    let mut status = survey.object["status"].clone();
    let is_unchanged = (survey.sighting.iter()).any(|it| it.workload.revision.0 == ours);
    if survey.is_a_canary() {
        match status["phase"].as_str() {
            Some("Initializing") => return Err(()),
            Some("Initialized") if is_unchanged => set_phase(&mut status, "Failed", now),
            _ => return Ok(None),
        }
        json::remove(&mut status, &["lastPromotedSpec"]);
        return Ok(Some(status));
    }
    let place = revision_in(&status);
    if status["phase"] != "Progressing" || json::at(&status, &place) != "" {
        return Ok(None);
    }
    let shown = batch_release::find(view, &survey.owner);
    let theirs = shown
        .as_ref()
        .and_then(|it| it["status"]["updateRevision"].as_str());
    let theirs = theirs
        .filter(|name| !name.is_empty() && *name != ours)
        .ok_or(())?;
    // A template that came meanwhile must begin at the first step.
    json::set(
        &mut status,
        &place,
        if is_unchanged { theirs } else { ours },
    );
    Ok(Some(status))
}
