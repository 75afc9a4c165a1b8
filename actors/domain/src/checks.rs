//! Metrics and hooks that judge a release. Their definitions can hold secrets, so the log has only
//! their names, digests and bounds.

use serde::{Deserialize, Serialize};

use crate::{Pause, Plan, Step, Task, Traffic, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub digest: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: CheckRole,
    #[serde(flatten)]
    pub bounds: Bounds,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckRole {
    #[default]
    Metric,
    /// A hook that must succeed in every round.
    Rollout,
    /// A hook that ends the release by succeeding.
    Rollback,
    /// A gate whose refusals count as failures. It passes once in a release.
    PreRollout,
    ConfirmRollout,
    ConfirmTrafficIncrease,
    ConfirmPromotion,
}

/// Both are inclusive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<Number>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<Number>,
}

impl Bounds {
    /// How far inside them a value is. Outside, that is negative.
    pub fn margin(self, value: Number) -> f64 {
        let above_min = self.min.map_or(f64::INFINITY, |min| value.0 - min.0);
        above_min.min(self.max.map_or(f64::INFINITY, |max| max.0 - value.0))
    }
}

/// A finite one, which JSON can hold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Number(f64);

impl Eq for Number {}

impl Number {
    pub fn new(value: f64) -> Option<Number> {
        value.is_finite().then_some(Number(value))
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

/// How a policy's checks are run and counted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Analysis {
    pub checks: Vec<Check>,
    pub interval_seconds: u32,
    /// Until so long after a step began, a query's window holds samples from before it.
    pub settle_seconds: u32,
    /// The passing rounds that each step needs.
    pub passes: u32,
    /// The failed rounds that fail a release.
    pub failures: u32,
    pub on_no_data: OnDoubt,
    pub on_provider_down: OnDoubt,
}

impl Default for Analysis {
    fn default() -> Analysis {
        Analysis {
            checks: Vec::new(),
            interval_seconds: 60,
            settle_seconds: 0,
            passes: 1,
            failures: 1,
            on_no_data: OnDoubt::default(),
            on_provider_down: OnDoubt::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnDoubt {
    /// The release fails if that goes on for so many seconds.
    Wait(u32),
    Fail,
    Pass,
}

impl OnDoubt {
    pub const DEADLINE_SECONDS: u32 = 600;
}

impl Default for OnDoubt {
    fn default() -> OnDoubt {
        OnDoubt::Wait(OnDoubt::DEADLINE_SECONDS)
    }
}

/// One check, once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measurement {
    /// With the digest of the definition that was used, which an edit may have changed.
    pub check: Check,
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Number>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// Its definition was edited after the plan was fixed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub redefined: bool,
}

impl Measurement {
    pub fn plain(check: &Check, verdict: Verdict) -> Measurement {
        Measurement {
            check: check.clone(),
            verdict,
            query: None,
            value: None,
            detail: None,
            redefined: false,
        }
    }

    pub fn of(check: &Check, verdict: Verdict, detail: impl ToString) -> Measurement {
        Measurement {
            detail: Some(detail.to_string()),
            ..Measurement::plain(check, verdict)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Pass,
    Fail,
    NoData,
    ProviderDown,
}

/// What a round of measurements counts as, under the policy. The worst is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Finding {
    Passed,
    Inconclusive,
    Failed,
}

impl Plan {
    /// How long a step's checks and its timed pause take, if every round passes.
    pub fn least_seconds(&self, step: &Step) -> u32 {
        let analysis = (self.policy.analysis.as_ref()).filter(|_| !step.checks.is_empty());
        let checking = analysis.map_or(0, |analysis| {
            let has_metrics = (step.checks.iter()).any(|check| check.role == CheckRole::Metric);
            let settling = if has_metrics {
                analysis.settle_seconds
            } else {
                0
            };
            let more_rounds = analysis.passes.saturating_sub(1);
            settling.saturating_add(more_rounds.saturating_mul(analysis.interval_seconds))
        });
        match step.pause {
            Pause::Seconds(seconds) => checking.saturating_add(seconds),
            Pause::None | Pause::UntilApproved => checking,
        }
    }

    /// The plan of an API, with its policy's checks and gates in their places.
    pub fn with_checks(mut self) -> Plan {
        let Some(analysis) = self.policy.analysis.clone() else {
            return self;
        };
        let all = |roles: &[CheckRole]| -> Vec<Check> {
            let of = |role| {
                analysis
                    .checks
                    .iter()
                    .filter(move |check| check.role == role)
            };
            roles.iter().copied().flat_map(of).cloned().collect()
        };
        let gates = |role| all(&[role]).into_iter().map(Task::Gate);
        self.opening.extend(gates(CheckRole::ConfirmRollout));
        if self.skips_analysis {
            return self;
        }
        self.before_promotion
            .extend(gates(CheckRole::ConfirmPromotion));
        let shares = (1..=self.steps.len()).map(|n| self.traffic_at(n).map(Traffic::is_none));
        let previews: Vec<_> = shares.collect();
        let only_previews = previews.iter().all(|found| *found == Some(true));
        for (step, is_preview) in self.steps.iter_mut().zip(previews) {
            // Its requests come with its pods.
            if is_preview.is_none() {
                step.before
                    .splice(..0, gates(CheckRole::ConfirmTrafficIncrease));
            }
            // In every step, because a jump can pass over the first.
            step.before_traffic.extend(gates(CheckRole::PreRollout));
            if step
                .traffic
                .as_ref()
                .is_some_and(|traffic| !traffic.is_none())
            {
                step.before_traffic
                    .extend(gates(CheckRole::ConfirmTrafficIncrease));
            }
            step.checks = all(&[CheckRole::Rollback, CheckRole::Rollout]);
            // Pods that get no requests have nothing to measure, but no release goes unmeasured.
            if is_preview != Some(true) || only_previews {
                step.checks.extend(all(&[CheckRole::Metric]));
            }
        }
        self
    }
}
