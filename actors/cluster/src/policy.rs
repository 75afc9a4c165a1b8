//! `ReleasePolicy`: the choices that a Rollout has no field for, kept apart so that it stays portable.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use kube::core::{Selector, SelectorExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tranche_domain::{Policy, Problem, ProblemKind};

use crate::checks::api::AnalysisSpec;
use crate::{Kind, Object, View, apis, checks};

#[derive(Clone, Debug, CustomResource, JsonSchema, Serialize, Deserialize)]
#[kube(
    group = "tranche.dev",
    version = "v1alpha1",
    kind = "ReleasePolicy",
    namespaced,
    status = "ReleasePolicyStatus",
    doc = "Gives the rollouts that it selects checks, deadlines and alerts, and chooses what they do on a failure, an abort or deletion.",
    printcolumn = r#"{"name":"MESSAGE","type":"string","jsonPath":".status.message"}"#,
    printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ReleasePolicySpec {
    /// The Rollouts and Canaries in this namespace that it applies to, by label. An empty one selects them all.
    pub selector: LabelSelector,
    /// What becomes of a held revision when its rollout is deleted. Default: HandBack.
    pub on_deletion: Option<OnDeletion>,
    /// What becomes of a template that arrives while a Deployment has no pods. Default: Skip.
    pub at_zero_replicas: Option<AtZero>,
    /// How old pods come back on an abort, a rollback or a newer revision.
    pub on_abort: Option<OnAbort>,
    /// Whether the canary Service selects by every label of patchPodTemplateMetadata.
    pub append_pod_selector: Option<bool>,
    /// How long a Gateway has to accept an edited route. Then a step fails, and an ending goes on
    /// without that. Default: 600.
    #[schemars(range(min = 1, max = 86400))]
    pub route_deadline_seconds: Option<u32>,
    /// How long a batch may go without one more of its pods getting ready. Default: for ever.
    #[schemars(range(min = 1))]
    pub progress_deadline_seconds: Option<u32>,
    /// How long a step or a gate may wait for approval. Then the release is rolled back.
    #[schemars(range(min = 1))]
    pub approval_deadline_seconds: Option<u32>,
    pub analysis: Option<AnalysisSpec>,
    /// What follows when checks fail, or a batch misses its deadline. Default: RollBack.
    pub on_failure: Option<OnFailure>,
    /// Going back to one of so many earlier stable revisions skips pauses and checks. Default: 0.
    #[schemars(range(max = Policy::LARGEST_ROLLBACK_WINDOW))]
    pub rollback_window: Option<u16>,
}

#[derive(Clone, Copy, Debug, JsonSchema, Serialize, Deserialize)]
pub enum OnFailure {
    RollBack,
    Hold,
    Report,
}

#[derive(Clone, Copy, Debug, JsonSchema, Serialize, Deserialize)]
pub enum OnDeletion {
    HandBack,
    Hold,
    RollBack,
}

#[derive(Clone, Copy, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
pub enum AtZero {
    Skip,
    Gate,
}

#[derive(Clone, Debug, Default, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OnAbort {
    /// When traffic returns to a stable side that has shrunk. Default: AsPodsReturn.
    pub traffic: Option<TrafficReturn>,
    /// Whether the old template may be written where nothing else restores the pods. Default: false.
    pub revert_template: Option<bool>,
    /// Whether a pod that must be deleted is deleted, or only named in status. Default: Report
    /// after you have put the old template back yourself, else Replace.
    pub pods: Option<PodReturn>,
}

#[derive(Clone, Copy, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
pub enum TrafficReturn {
    AsPodsReturn,
    Immediate,
}

#[derive(Clone, Copy, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
pub enum PodReturn {
    Replace,
    Report,
}

#[derive(Clone, Debug, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleasePolicyStatus {
    pub observed_generation: Option<i64>,
    /// How many rollouts it selects.
    pub selected: Option<usize>,
    pub message: Option<String>,
}

/// The policy for a rollout: its `ReleasePolicy`, with the daemon's defaults where that is silent.
pub fn resolve(view: &View, rollout: &Object, defaults: &Policy) -> Result<Policy, Problem> {
    let policies = view.in_namespace(Kind::ReleasePolicy, rollout.namespace());
    let mut selecting = policies.iter().filter_map(|policy| {
        selects(&selector(policy).ok()?, rollout).then_some((policy.name(), policy))
    });
    match (selecting.next(), selecting.next()) {
        (None, _) => Ok(defaults.clone()),
        (Some((name, policy)), None) => read(policy, defaults).map_err(|why| {
            ProblemKind::InvalidPolicy.because(format!("ReleasePolicy {name}: {why}"))
        }),
        (Some((one, _)), Some((other, _))) => Err(ProblemKind::PolicyConflict.because(format!(
            "the ReleasePolicies {one} and {other} both select this rollout; only one may"
        ))),
    }
}

/// While it is not clear which policy applies, nothing ships by default.
pub fn in_doubt() -> Policy {
    Policy {
        on_deletion: tranche_domain::OnDeletion::Hold,
        gates_at_zero: true,
        ..Policy::default()
    }
}

pub fn status(view: &View, policy: &Object) -> ReleasePolicyStatus {
    let selected = selector(policy).map(|selector| {
        let rollouts = apis::KINDS.map(|kind| view.in_namespace(kind, policy.namespace()));
        let selected = rollouts
            .iter()
            .flatten()
            .filter(|found| selects(&selector, found));
        selected.count()
    });
    let fault = read(policy, &Policy::default()).err();
    ReleasePolicyStatus {
        observed_generation: Some(policy.generation()),
        selected: Some(*selected.as_ref().unwrap_or(&0)),
        message: Some(match selected {
            _ if let Some(fault) = fault => fault,
            Ok(0) => "selects no rollout".to_owned(),
            Ok(1) => "selects 1 rollout".to_owned(),
            Ok(many) => format!("selects {many} rollouts"),
            Err(why) => format!("selects no rollout: {why}"),
        }),
    }
}

/// What is wrong with a policy, whatever it selects. Each starts with its field.
pub fn faults(policy: &Object) -> Vec<String> {
    let faults = [
        selector(policy).err(),
        read(policy, &Policy::default()).err(),
    ];
    faults.into_iter().flatten().collect()
}

fn read(policy: &Object, defaults: &Policy) -> Result<Policy, String> {
    let spec = ReleasePolicySpec::deserialize(&policy["spec"]);
    let spec = spec.map_err(|error| format!("spec: {error}"))?;
    translate(policy.name(), spec, defaults)
}

/// Read alone, so that a mistake elsewhere in a policy does not free its rollouts of it.
fn selector(policy: &Object) -> Result<Selector, String> {
    let faulty = |error: &dyn std::fmt::Display| format!("spec.selector: {error}");
    let written = LabelSelector::deserialize(&policy["spec"]["selector"]);
    Selector::try_from(written.map_err(|error| faulty(&error))?).map_err(|error| faulty(&error))
}

fn selects(selector: &Selector, rollout: &Object) -> bool {
    let labels = Deserialize::deserialize(&rollout["metadata"]["labels"]);
    selector.matches(&labels.unwrap_or_default())
}

fn translate(name: &str, spec: ReleasePolicySpec, defaults: &Policy) -> Result<Policy, String> {
    let written = checks::translate(&spec.analysis.unwrap_or_default());
    let (analysis, listeners) = written.map_err(|why| format!("spec.analysis.{why}"))?;
    let on_abort = spec.on_abort.unwrap_or_default();
    Ok(Policy {
        name: Some(name.to_owned()),
        on_deletion: match spec.on_deletion {
            None => defaults.on_deletion,
            Some(OnDeletion::HandBack) => tranche_domain::OnDeletion::HandBack,
            Some(OnDeletion::Hold) => tranche_domain::OnDeletion::Hold,
            Some(OnDeletion::RollBack) => tranche_domain::OnDeletion::RollBack,
        },
        gates_at_zero: spec.at_zero_replicas == Some(AtZero::Gate),
        cuts_back_at_once: on_abort.traffic == Some(TrafficReturn::Immediate),
        may_revert: on_abort.revert_template == Some(true),
        replaces_pods: on_abort.pods.map(|pods| pods == PodReturn::Replace),
        appends_pod_selector: (spec.append_pod_selector).unwrap_or(defaults.appends_pod_selector),
        route_deadline_seconds: spec.route_deadline_seconds,
        progress_deadline_seconds: spec.progress_deadline_seconds,
        approval_deadline_seconds: spec.approval_deadline_seconds,
        on_failure: match spec.on_failure {
            None | Some(OnFailure::RollBack) => tranche_domain::OnFailure::RollBack,
            Some(OnFailure::Hold) => tranche_domain::OnFailure::Hold,
            Some(OnFailure::Report) => tranche_domain::OnFailure::Report,
        },
        rollback_window: spec.rollback_window.unwrap_or(0).into(),
        analysis,
        listeners,
    })
}
