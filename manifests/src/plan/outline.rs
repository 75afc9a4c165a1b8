//! A plan, as it is shown. These types are the output for programs: add to them, never change them.
//!
//! Checks appear by name and bounds, and matches without their values, so it holds no secret.

use serde::Serialize;

use crate::ObjectName;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    #[serde(flatten)]
    pub(super) name: ObjectName,
    pub(super) file: String,
    pub(super) line: usize,
    pub(super) mode: tranche_domain::Mode,
    pub(super) style: tranche_domain::Style,
    /// `Kind/name`.
    pub(super) workload: String,
    pub(super) replicas: Option<u32>,
    pub(super) autoscaled: bool,
    /// Its weights split only the requests that match.
    pub(super) narrowed: bool,
    pub(super) routing: Option<Routing>,
    pub(super) shared_routing: Option<SharedRouting>,
    pub(super) policy: Policy,
    pub(super) setup: Vec<Task>,
    pub(super) opening: Vec<Task>,
    pub(super) steps: Vec<Step>,
    pub(super) promotion: Vec<Task>,
    pub(super) abort: Vec<Task>,
    pub(super) abort_step: usize,
    pub(super) least_seconds: u64,
    pub(super) approvals: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct Routing {
    pub(super) service: String,
    /// `Kind/name` of each.
    pub(super) routes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct SharedRouting {
    pub(super) name: String,
    /// Unless the `TrafficRouting` is not in the files.
    pub(super) traffic: Option<Traffic>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Policy {
    pub(super) name: Option<String>,
    pub(super) on_failure: tranche_domain::OnFailure,
    pub(super) progress_deadline_seconds: Option<u32>,
    pub(super) approval_deadline_seconds: Option<u32>,
    pub(super) rounds: Option<Rounds>,
    pub(super) notifies: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rounds {
    pub(super) interval_seconds: u32,
    pub(super) passes: u32,
    pub(super) failures: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Step {
    pub(super) step: usize,
    pub(super) before: Vec<Task>,
    /// As it is written.
    pub(super) replicas: String,
    pub(super) new_pods: Option<u32>,
    pub(super) old_pods: Option<u32>,
    pub(super) before_traffic: Vec<Task>,
    /// None if no route of its own steers requests.
    pub(super) traffic: Option<Traffic>,
    pub(super) checks: Vec<Check>,
    /// None if it waits for approval.
    pub(super) pause_seconds: Option<u32>,
    pub(super) least_seconds: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Traffic {
    pub(super) weight: u32,
    pub(super) mirror: u32,
    /// In words.
    pub(super) matches: Vec<String>,
    pub(super) changes_headers: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct Check {
    pub(super) name: String,
    pub(super) role: tranche_domain::CheckRole,
    pub(super) min: Option<tranche_domain::Number>,
    pub(super) max: Option<tranche_domain::Number>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct Task {
    /// As the log names it.
    pub(super) task: String,
    pub(super) gate: Option<String>,
    pub(super) weight: Option<u32>,
    pub(super) seconds: Option<u32>,
    pub(super) text: String,
}
