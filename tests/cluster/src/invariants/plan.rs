//! What a Rollout asks for.

use jiff::SignedDuration;
use serde_json::Value;

use super::world::World;
use super::{ingress, route};
use crate::history::Kind;
use crate::json::{self, items, text};

const DEFAULT_GRACE_SECONDS: i64 = 3;

#[derive(Clone, PartialEq)]
pub(super) struct Plan<'h> {
    pub rollout: &'h str,
    pub workload: &'h str,
    pub steps: Vec<Step<'h>>,
    pub routing: Option<Routing<'h>>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Step<'h> {
    replicas: &'h Value,
    failure_threshold: &'h Value,
    /// In percent.
    pub weight: Option<u64>,
    /// Absent if only an approval ends it.
    pub pause: Option<SignedDuration>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Routing<'h> {
    pub stable_service: &'h str,
    pub canary_service: String,
    pub route: Option<&'h str>,
    pub ingress: Option<&'h str>,
    pub drain: SignedDuration,
}

impl<'h> Plan<'h> {
    /// `None` for a style that the checks do not know.
    pub(super) fn of(rollout: &'h Value) -> Option<Self> {
        let (workload, canary) = (
            &rollout["spec"]["workloadRef"],
            &rollout["spec"]["strategy"]["canary"],
        );
        if workload["kind"] != "Deployment" || canary["enableExtraWorkloadForCanary"] != true {
            return None;
        }
        let routing = Routing::of(&canary["trafficRoutings"][0]);
        let steps = items(&canary["steps"]);
        let step = |(index, step): (usize, &'h Value)| {
            let never_pauses = index + 1 == steps.len() && step["replicas"] == "100%";
            let pause = if never_pauses {
                Some(0)
            } else {
                step["pause"]["duration"].as_i64()
            };
            Step {
                replicas: &step["replicas"],
                failure_threshold: &canary["failureThreshold"],
                weight: percentage(&step["traffic"]).filter(|_| routing.is_some()),
                pause: pause.map(SignedDuration::from_secs),
            }
        };
        Some(Self {
            rollout: json::name(rollout),
            workload: text(&workload["name"]),
            steps: steps.iter().enumerate().map(step).collect(),
            routing,
        })
    }
}

impl Step<'_> {
    /// The new pods that it asks for, in a workload of that size.
    pub(super) fn batch(&self, workload_size: u64) -> u64 {
        scaled(self.replicas, workload_size).min(workload_size)
    }

    pub(super) fn ready_pods_needed(&self, workload_size: u64, copy_size: u64) -> u64 {
        let batch = self.batch(workload_size);
        let tolerated = scaled(self.failure_threshold, batch.max(copy_size));
        batch.saturating_sub(tolerated).max(batch.min(1))
    }
}

impl<'h> Routing<'h> {
    fn of(routing: &'h Value) -> Option<Self> {
        let stable_service = routing["service"].as_str()?;
        let grace = routing["gracePeriodSeconds"].as_i64();
        Some(Self {
            stable_service,
            canary_service: format!("{stable_service}-canary"),
            route: routing["gateway"]["httpRouteName"].as_str(),
            ingress: routing["ingress"]["name"].as_str(),
            drain: SignedDuration::from_secs(grace.unwrap_or(DEFAULT_GRACE_SECONDS)),
        })
    }

    pub(super) fn canary_percent(&self, world: &World) -> u64 {
        let by_route = self.route.map(|name| {
            let route = world.get(Kind::HttpRoute, name);
            route::canary_percent(route, self.stable_service, &self.canary_service)
        });
        let by_ingress =
            (self.canary_ingress()).map(|name| ingress::weight(world.get(Kind::Ingress, &name)));
        by_route.max(by_ingress).unwrap_or(0)
    }

    pub(super) fn canary_ingress(&self) -> Option<String> {
        self.ingress.map(|name| format!("{name}-canary"))
    }
}

/// A count, or a percentage of `total` rounded up.
fn scaled(amount: &Value, total: u64) -> u64 {
    let share = percentage(amount).map(|percent| (percent * total).div_ceil(100));
    amount.as_u64().or(share).unwrap_or(0)
}

fn percentage(value: &Value) -> Option<u64> {
    value.as_str()?.strip_suffix('%')?.parse().ok()
}
