//! From a [`State`] to the `BatchRelease` that users and their tools expect beside a release.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;
use serde_json::{Value, json};
use tranche_domain::{Amount, Ending, Plan, Problem, ProblemKind, Release, Stage, State, Style};

use super::api::{ObjectRef, PodMetadata};
use super::batch_release_api::{
    Batch, BatchReleaseSpec, BatchReleaseStatus, BatchStatus, ReleasePlan,
};
use super::identity::{rollout_id, shown_revision};
use crate::status::{Facts, number, time};
use crate::{Kind, Object, Owner, View, Write, json, names};

/// The rollout's own `BatchRelease`, which has its name.
pub fn find(view: &View, owner: &Owner) -> Option<Object> {
    owner.find(view, Kind::BatchRelease, &owner.name)
}

/// The canary Deployments that Kruise has made for it.
pub fn inherited_copies(view: &View, owner: &Owner) -> Vec<Object> {
    let of = |found: Object| view.children(Kind::Deployment, found.namespace(), found.uid());
    find(view, owner).map(of).unwrap_or_default()
}

/// Those, and all Deployments of our own making.
pub fn copies(view: &View, owner: &Owner) -> Vec<Object> {
    let mut all = view.children(Kind::Deployment, &owner.namespace, &owner.uid);
    if owner.kind == Kind::Rollout {
        all.extend(inherited_copies(view, owner));
    }
    all
}

/// Whether a release can have a `BatchRelease`.
pub fn verify(view: &View, owner: &Owner) -> Result<(), Problem> {
    if owner.is_taken(view, Kind::BatchRelease, &owner.name) {
        return Err(ProblemKind::NameTaken.because(format!(
            "BatchRelease {} is another rollout's, and a release needs that name",
            owner.name
        )));
    }
    Ok(())
}

/// Creates or removes it. It owns the canary, so it comes before that and goes after it.
pub fn existence(owner: &Owner, found: Option<&Object>, state: &State) -> Option<Write> {
    match (found, state.running()) {
        (None, Some(release)) if release.ending.is_none() && state.problem.is_none() => {
            let mut object = owner.new_object(Kind::BatchRelease, &owner.name);
            let finalizers = json!([names::BATCH_RELEASE_FINALIZER]);
            json::set(&mut object, &["metadata", "finalizers"], finalizers);
            let spec = spec(state.plan.as_deref()?, release);
            json::set(&mut object, &["spec"], json!(spec));
            Some(Write::create(Kind::BatchRelease, object))
        }
        // With no plan, the log may be lost and a release running that we have yet to adopt.
        (Some(found), None) if state.plan.is_some() || state.has_let_go() => {
            Write::remove(Kind::BatchRelease, found, names::BATCH_RELEASE_FINALIZER)
        }
        _ => None,
    }
}

/// Brings its spec up to date, and then its status.
pub fn update(found: &Object, state: &State, facts: &Facts) -> Option<Write> {
    let release = state.running()?;
    let plan = state.plan.as_deref()?;
    let spec = spec(plan, release);
    let edit = |edited: &mut Value| json::set(edited, &["spec"], json!(spec));
    Write::edit(Kind::BatchRelease, found, "update", edit).or_else(|| {
        let mut status = status(
            found,
            &spec.release_plan,
            &state.progress.stage,
            release,
            facts,
        );
        status.update_revision = Some(shown_revision(plan, release));
        Write::status(Kind::BatchRelease, found, &json!(status))
    })
}

fn spec(plan: &Plan, release: &Release) -> BatchReleaseSpec {
    let patch = &plan.pod_metadata;
    let batch = |size| Batch {
        canary_replicas: amount(size),
    };
    BatchReleaseSpec {
        workload_ref: Some(ObjectRef {
            api_version: plan.workload.api_version.clone(),
            kind: plan.workload.kind.clone(),
            name: plan.workload.name.clone(),
        }),
        release_plan: ReleasePlan {
            batches: plan.steps.iter().map(|step| batch(step.replicas)).collect(),
            batch_partition: release.ending.is_none().then(|| current_batch(release)),
            rollout_id: rollout_id(plan, release),
            failure_threshold: (plan.tolerance != Amount::Count(0)).then(|| amount(plan.tolerance)),
            finalizing_policy: match release.ending {
                None => String::new(),
                Some(Ending::Promoted) => "WaitResume".into(),
                Some(_) => "Immediate".into(),
            },
            patch_pod_template_metadata: (!patch.is_empty()).then(|| PodMetadata {
                annotations: patch.annotations.clone(),
                labels: patch.labels.clone(),
            }),
            rolling_style: format!("{:?}", plan.style),
            enable_extra_workload_for_canary: plan.style == Style::Canary,
        },
    }
}

fn status(
    found: &Object,
    plan: &ReleasePlan,
    stage: &Stage,
    release: &Release,
    facts: &Facts,
) -> BatchReleaseStatus {
    let phase = match (release.ending, release.step) {
        (Some(_), _) => "Finalizing",
        (None, 0) => "Preparing",
        (None, _) => "Progressing",
    };
    let old = BatchStatus::deserialize(&found["status"]["canaryStatus"]).ok();
    let batch = match release.ending {
        None => Some(batch_status(stage, release, old, facts)),
        Some(_) => old,
    };
    BatchReleaseStatus {
        phase: Some(phase.into()),
        stable_revision: release.stable.as_ref().map(|s| s.pod_hash.clone()),
        update_revision: None,
        observed_generation: Some(found.generation()),
        observed_rollout_id: Some(plan.rollout_id.clone()),
        observed_workload_replicas: Some(release.replicas.map_or(-1, number)),
        observed_release_plan_hash: serde_json::to_string(plan)
            .ok()
            .map(|text| json::sha256_hex(&text)),
        canary_status: batch,
        ..BatchReleaseStatus::default()
    }
}

fn batch_status(
    stage: &Stage,
    release: &Release,
    old: Option<BatchStatus>,
    facts: &Facts,
) -> BatchStatus {
    let is_ready = stage.list().is_none() && *stage != Stage::Upgrading;
    let same_batch = old.filter(|old| old.current_batch == current_batch(release));
    let since = same_batch.and_then(|old| old.batch_ready_time);
    BatchStatus {
        current_batch: current_batch(release),
        batch_state: Some(if is_ready { "Ready" } else { "Upgrading" }.into()),
        batch_ready_time: is_ready.then(|| since.unwrap_or(time(release.changed_at))),
        updated_replicas: facts.sighting.map(|seen| number(seen.new_pods)),
        updated_ready_replicas: facts.sighting.map(|seen| number(seen.ready_new_pods)),
        no_need_update_replicas: release.kept.map(number),
    }
}

fn current_batch(release: &Release) -> i32 {
    number(release.step.saturating_sub(1))
}

fn amount(amount: Amount) -> IntOrString {
    match amount {
        Amount::Count(count) => IntOrString::Int(number(count)),
        Amount::Percent(share) => IntOrString::String(share.to_string()),
    }
}
