//! `status.tranche`, which a Rollout and a Canary have alike.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use tranche_domain::{Ending, Fate, Standing};

use crate::direct_abort::DirectAbortStatus;
use crate::kruise::api::is_default;

/// What Tranche adds to the status.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TrancheStatus {
    /// The number of the running or last release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<u32>,
    /// The revision of that release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The ending that it takes, or took.
    #[serde(
        default,
        deserialize_with = "if_known",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(with = "Option<String>")]
    pub outcome: Option<Ending>,
    /// Failed, Blocked, AwaitingApproval, Doubtful, Paused, Progressing, Released or Idle.
    #[serde(
        default,
        deserialize_with = "if_known",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(with = "Option<String>")]
    pub standing: Option<Standing>,
    /// The workload that this status describes. Compare it with the live one before trusting it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<WorkloadStatus>,
    /// The old version's pods, during a release's steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable_pods: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_stable_pods: Option<u32>,
    /// The new version's share of requests, in percent.
    #[serde(default)]
    pub weight: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_until: Option<Time>,
    /// The rounds of checks that have failed in that release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_checks: u32,
    /// The ReleasePolicy in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// The daemon that drives it and has its history, unless that is `tranche`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub daemon: Option<String>,
    /// Lets a daemon that has lost its log go on from the same place. Opaque.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoint: String,
    #[serde(
        default,
        deserialize_with = "if_known",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(with = "Option<DirectAbortStatus>")]
    pub direct_abort: Option<DirectAbortStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadStatus {
    pub uid: String,
    pub generation: i64,
    /// The revision of its template.
    pub revision: String,
    /// The revision that serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable_revision: Option<String>,
    /// What has become of its template: Pending, Releasing, Released, Rejected, Reverted or Unmanaged.
    #[serde(
        default,
        deserialize_with = "if_known",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(with = "Option<String>")]
    pub fate: Option<Fate>,
}

/// A newer daemon's word must not make the rest of its status unreadable.
fn if_known<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(Value::deserialize(from)?).ok())
}
