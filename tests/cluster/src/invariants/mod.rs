//! The safety invariants S1-S6, judged over a [`History`] alone.
//!
//! This is an oracle: it shares no code with the controller, and believes the objects rather than
//! a Rollout's status, which may lag. It binds only Tranche's own writes. Where the history leaves
//! doubt about what Tranche had seen, the doubt goes in Tranche's favour.
//!
//! S1 holds for any object. S2-S6 know every style and kind of a Rollout, with HTTPRoutes,
//! Ingresses, VirtualServices or no traffic, and S2-S4 a Canary too. `docs/testing.md` names what they do not check.

mod carried_along;
mod footprint;
mod gates;
mod hold;
mod ingress;
mod network_leftovers;
mod plan;
mod primary;
mod release;
mod removal;
mod replay;
mod route;
mod routing;
mod s1_no_traffic_without_endpoints;
mod s2_pods_before_share;
mod s3_drain_before_removal;
mod s4_only_gated_revisions;
mod s5_within_the_batch;
mod s6_nothing_left_behind;
#[cfg(test)]
mod tests;
mod users_intent;
mod world;

use std::fmt;

use jiff::SignedDuration;

use crate::history::{Change, History};
use release::{Judge, judge_our_writes};
use replay::Replay;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invariant {
    S1,
    S2,
    S3,
    S4,
    S5,
    S6,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    pub invariant: Invariant,
    /// The kind and name of the object whose change broke it.
    pub object: String,
    pub resource_version: u64,
    pub reason: String,
}

impl Invariant {
    fn broken_by(self, change: &Change, reason: String) -> Violation {
        Violation {
            invariant: self,
            object: format!("{} {}", change.kind.name(), change.name()),
            resource_version: change.resource_version,
            reason,
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            invariant,
            object,
            resource_version,
            reason,
        } = self;
        write!(
            f,
            "{invariant:?} broken at {object}, resourceVersion {resource_version}: {reason}"
        )
    }
}

/// Every violation, the earliest first.
pub fn check(history: &History) -> Vec<Violation> {
    judge(&Replay::of(history))
}

/// The same, where each of Tranche's watches lags by itself, and by this much at most.
pub fn check_with_lag(history: &History, lag: SignedDuration) -> Vec<Violation> {
    let mut replay = Replay::of(history);
    replay.lag = Some(lag);
    judge(&replay)
}

fn judge(replay: &Replay) -> Vec<Violation> {
    let checks = [
        s1_no_traffic_without_endpoints::check,
        check_releases,
        s6_nothing_left_behind::check,
        primary::check,
    ];
    let mut violations: Vec<_> = checks.iter().flat_map(|check| check(replay)).collect();
    violations.sort_by_key(|violation| violation.resource_version);
    violations
}

fn check_releases(replay: &Replay) -> Vec<Violation> {
    let droppings = s3_drain_before_removal::droppings(replay);
    let s3: Judge = &|moment, release| s3_drain_before_removal::judge(moment, release, &droppings);
    let judges: [(Invariant, Judge); 4] = [
        (Invariant::S2, &s2_pods_before_share::judge),
        (Invariant::S3, s3),
        (Invariant::S4, &s4_only_gated_revisions::judge),
        (Invariant::S5, &s5_within_the_batch::judge),
    ];
    judge_our_writes(replay, &judges)
}
