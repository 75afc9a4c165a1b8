//! Where a rollout stands, as `list`, `status` and the dashboard show it. Programs read this:
//! only add fields.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tranche_cluster::flagger::{self, Canary};
use tranche_cluster::kruise::status_api::{RolloutStatus, TrancheStatus};
use tranche_cluster::{Cache, Kind, Object, Settings, apis, json, kruise, status};
use tranche_domain::{Ending, Pause, Plan, ProblemKind, Standing, State, Step, Weight};

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub workload: String,
    pub phase: String,
    pub message: String,
    pub release: Option<u32>,
    /// Absent while a release runs, and before the first.
    pub succeeded: Option<bool>,
    pub revision: Option<String>,
    pub step: Option<usize>,
    pub step_state: String,
    pub weight: u32,
    pub new_pods: i32,
    pub ready_new_pods: i32,
    pub paused_until: Option<Timestamp>,
    pub steps: Vec<StepSummary>,
    pub standing: Standing,
    pub outcome: Option<Ending>,
    /// Absent but during a release's steps.
    pub stable_pods: Option<u32>,
    pub ready_stable_pods: Option<u32>,
    pub failed_checks: u32,
    pub changed_at: Option<Timestamp>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepSummary {
    pub replicas: String,
    pub weight: Option<u32>,
    /// Absent if the step waits for approval.
    pub pause_seconds: Option<u32>,
    /// It routes matching requests, beside its weight.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub matches: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<Weight>,
    /// The `TrafficRouting` that decides its traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_routing: Option<String>,
    /// Its pause and its checks take so long at least.
    #[serde(skip)]
    pub least_seconds: i64,
}

impl Summary {
    pub fn of(kind: Kind, object: &Object) -> Summary {
        match kind {
            Kind::Canary => Summary::of_canary(&Canary(object.clone())),
            _ => Summary::of_rollout(object),
        }
    }

    fn of_canary(canary: &Canary) -> Summary {
        let (ours, target) = (&canary.0["status"]["tranche"], &canary.spec()["targetRef"]);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let phase = text(&canary.0["status"]["phase"]);
        let shared = TrancheStatus::deserialize(ours).unwrap_or_default();
        let number = |field: &str| i32::deserialize(&ours[field]).unwrap_or(0);
        Summary {
            kind: "Canary",
            namespace: canary.0.namespace().to_owned(),
            name: canary.0.name().to_owned(),
            workload: format!("{}/{}", text(&target["kind"]), text(&target["name"])),
            message: text(&ours["message"]),
            release: Deserialize::deserialize(&ours["release"]).ok(),
            succeeded: match phase.as_str() {
                "Succeeded" => Some(true),
                "Failed" | "Initialized" => ours["release"].as_u64().map(|_| false),
                _ => None,
            },
            revision: ours["revision"].as_str().map(str::to_owned),
            step: Deserialize::deserialize(&ours["step"]).ok(),
            step_state: match phase.as_str() {
                "Promoting" | "Finalising" | "Succeeded" => "Completed".into(),
                other => other.into(),
            },
            weight: json::count(&ours["weight"]),
            new_pods: number("newPods"),
            ready_new_pods: number("readyNewPods"),
            paused_until: Deserialize::deserialize(&ours["pausedUntil"]).ok(),
            steps: plan(Kind::Canary, &canary.0)
                .iter()
                .flat_map(steps)
                .collect(),
            standing: standing(&canary.0, &shared),
            outcome: shared.outcome,
            stable_pods: shared.stable_pods,
            ready_stable_pods: shared.ready_stable_pods,
            failed_checks: shared.failed_checks,
            changed_at: Deserialize::deserialize(&canary.0["status"]["lastTransitionTime"]).ok(),
            phase,
        }
    }

    fn of_rollout(rollout: &Object) -> Summary {
        let status = RolloutStatus::deserialize(&rollout["status"]).unwrap_or_default();
        let succeeded = status.condition("Succeeded").map(|c| c.status == "True");
        let of_style = status.of_style();
        let in_steps = of_style.as_ref();
        let in_steps = in_steps.filter(|canary| canary.steps.finalising_step != "END");
        let target = |field| {
            rollout["spec"]["workloadRef"][field]
                .as_str()
                .unwrap_or_default()
        };
        let ours = status.tranche.clone().unwrap_or_default();
        Summary {
            kind: "Rollout",
            namespace: rollout.namespace().to_owned(),
            name: rollout.name().to_owned(),
            workload: format!("{}/{}", target("kind"), target("name")),
            release: ours.release,
            succeeded,
            revision: of_style.as_ref().map(|c| c.canary_revision.clone()),
            step: (usize::try_from(status.current_step_index).ok())
                .filter(|step| *step > 0 && ours.release.is_some()),
            weight: ours.weight,
            new_pods: in_steps.map_or(0, |canary| canary.canary_replicas),
            ready_new_pods: in_steps.map_or(0, |canary| canary.canary_ready_replicas),
            paused_until: ours.paused_until.as_ref().map(|time| time.0),
            steps: plan(Kind::Rollout, rollout)
                .iter()
                .flat_map(steps)
                .collect(),
            standing: standing(rollout, &ours),
            outcome: ours.outcome,
            stable_pods: ours.stable_pods,
            ready_stable_pods: ours.ready_stable_pods,
            failed_checks: ours.failed_checks,
            changed_at: (of_style.as_ref())
                .and_then(|c| Some(c.steps.last_update_time.as_ref()?.0)),
            phase: status.phase,
            message: status.message,
            step_state: status.current_step_state,
        }
    }

    /// Whether a release is going through its steps.
    pub fn is_stepping(&self) -> bool {
        matches!(
            self.phase.as_str(),
            "Progressing" | "Waiting" | "WaitingPromotion"
        ) && self.succeeded.is_none()
            && self.step_state != "Completed"
    }
}

fn blockage(object: &Object) -> Option<&Value> {
    let mut conditions = json::items(&object["status"]["conditions"]).iter();
    conditions.find(|condition| condition["type"] == "Blocked")
}

/// One that has never had a valid plan has no standing in its status.
fn standing(object: &Object, ours: &TrancheStatus) -> Standing {
    let blocked = blockage(object).map(|_| Standing::Blocked);
    blocked.or(ours.standing).unwrap_or_default()
}

/// What its checkpoint, spec and conditions tell.
pub fn state_in_status(kind: Kind, object: &Object) -> State {
    let checkpoint = status::checkpoint(object).ok().flatten();
    State {
        plan: plan(kind, object).map(Into::into),
        mode: apis::mode(kind, object),
        problem: blockage(object).and_then(|blocked| {
            let reason = ProblemKind::deserialize(&blocked["reason"]).ok()?;
            Some(reason.because(blocked["message"].as_str()?))
        }),
        progress: checkpoint.map(|at| at.progress).unwrap_or_default(),
        ..State::default()
    }
}

/// As far as the object tells: of its policy, status has only a running release's.
fn plan(kind: Kind, object: &Object) -> Option<Plan> {
    let checkpoint = status::checkpoint(object).ok().flatten();
    let mut plan = match kind {
        Kind::Canary => {
            let router = object["status"]["tranche"]["router"].as_str();
            let empty = Cache::with(Settings {
                router: router.unwrap_or(Settings::ROUTER).to_owned(),
                ..Settings::default()
            });
            let (canary, policy) = (Canary(object.clone()), flagger::default_policy());
            flagger::plan(&canary, &empty.reader().view(), policy).ok()?
        }
        _ => kruise::plan(object).ok()?,
    };
    if let Some(policy) = checkpoint.and_then(|at| at.policy) {
        plan.policy = policy;
    }
    Some(plan.with_checks())
}

pub fn steps(plan: &Plan) -> Vec<StepSummary> {
    let summary = |(number, step): (usize, &Step)| StepSummary {
        replicas: step.replicas.to_string(),
        weight: plan
            .traffic_at(number)
            .map(|traffic| traffic.weight.percent()),
        pause_seconds: match step.pause {
            Pause::None => Some(0),
            Pause::Seconds(seconds) => Some(seconds),
            Pause::UntilApproved => None,
        },
        matches: (plan.traffic_at(number)).is_some_and(|traffic| !traffic.matches.is_empty()),
        mirror: (plan.traffic_at(number).map(|traffic| traffic.mirror))
            .filter(|share| *share > Weight::NONE),
        shared_routing: (plan.shared_routes.clone()).filter(|_| plan.traffic_at(number).is_none()),
        least_seconds: plan.least_seconds(step).into(),
    };
    (1..).zip(&plan.steps).map(summary).collect()
}
