//! Takes measurements for one wish.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::timeout;
use tranche_cluster::checks::api::AnalysisSpec;
use tranche_cluster::role::Scene;
use tranche_cluster::{Owner, View, checks, json};
use tranche_domain::{Bounds, Check, CheckRole, Measurement, Number, OnDoubt, Verdict, Wanted};
use tranche_outbound::{Failure, Subject};

use crate::query::Query;
use crate::{Instruments, inputs};

const UNDEFINED: &str = "its policy no longer defines it";
/// Of a query, and of what is wrong with one.
const LONGEST_ON_RECORD: usize = 2000;

pub(crate) struct Bench<'a> {
    pub(crate) owner: &'a Owner,
    pub(crate) instruments: &'a Instruments,
    pub(crate) wanted: Wanted,
    pub(crate) seq: u64,
}

impl Bench<'_> {
    pub(crate) fn interval(&self) -> Duration {
        let analysis = self.wanted.plan.policy.analysis.as_ref();
        Duration::from_secs(analysis.map_or(60, |found| found.interval_seconds).into())
    }

    /// The hooks in their order, since one may start the load, and then the metrics together. While
    /// a hook is slow the metrics go on, and one that fails ends the round without it.
    pub(crate) async fn round(&self, began: Timestamp) -> Vec<Measurement> {
        let Some(wish) = self.wanted.checks.as_ref().map(|wish| &wish.value) else {
            return Vec::new();
        };
        let of = |role| wish.checks.iter().filter(move |check| check.role == role);
        let mut hooks = pin!(async {
            let mut answers = Vec::new();
            for check in of(CheckRole::Rollout) {
                answers.push(self.call(check, Some(began)).await);
                if answers.iter().any(|answer| answer.verdict == Verdict::Fail) {
                    break;
                }
            }
            answers
        });
        loop {
            let answers = timeout(self.interval(), &mut hooks).await.ok();
            let metrics = of(CheckRole::Metric).filter(|_| wish.metrics_from <= Timestamp::now());
            let (rollbacks, metrics) = futures::join!(
                join_all(of(CheckRole::Rollback).map(|check| self.call(check, Some(began)))),
                join_all(metrics.map(|check| self.metric(check))),
            );
            let is_decided = rollbacks.iter().any(|one| one.verdict == Verdict::Pass)
                || metrics.iter().any(|one| one.verdict == Verdict::Fail);
            if answers.is_some() || is_decided {
                return [rollbacks, answers.unwrap_or_default(), metrics].concat();
            }
        }
    }

    pub(crate) async fn hook(&self, check: &Check) -> Measurement {
        self.call(check, None).await
    }

    /// A gate's id is the same each time that it is asked. A round's hooks have one for each round.
    async fn call(&self, check: &Check, round: Option<Timestamp>) -> Measurement {
        let hooks = self
            .look(|_, definitions| definitions.webhooks.clone())
            .await;
        let Some(hook) = hooks.iter().find(|hook| hook.name == check.name) else {
            return Measurement::of(check, Verdict::ProviderDown, UNDEFINED);
        };
        let revision = self
            .wanted
            .release
            .as_ref()
            .map(|release| release.revision.0.as_str());
        let call = json::fingerprint(&serde_json::json!([check.name, round]));
        let subject = Subject {
            owner: self.owner,
            phase: "Progressing",
            revision: revision.unwrap_or_default(),
            id: &format!("{}-{}-{call}", self.owner.uid, self.seq),
            metadata: BTreeMap::new(),
        };
        let mut measurement = match self.instruments.outbound.call(hook, subject).await {
            Ok(()) => Measurement::plain(check, Verdict::Pass),
            Err(refusal @ Failure::Status(_)) => Measurement::of(check, Verdict::Fail, refusal),
            // A rollback hook's failure lets a release go on, so this must count as another's.
            Err(failure @ Failure::Forbidden(_)) if check.role == CheckRole::Rollback => {
                let role = CheckRole::Rollout;
                self.failed(
                    &Check {
                        role,
                        ..check.clone()
                    },
                    failure,
                )
            }
            Err(failure) => self.failed(check, failure),
        };
        measurement.check.digest = checks::digest(hook);
        measurement.redefined = measurement.check.digest != check.digest;
        measurement
    }

    async fn metric(&self, check: &Check) -> Measurement {
        let query = self.look(|scene, definitions| {
            let metric = definitions
                .metrics
                .iter()
                .find(|metric| metric.name == check.name);
            let (server, pods) = (&self.instruments.metrics_server, inputs::new_pods(scene));
            let metric = metric.ok_or(UNDEFINED.to_owned())?;
            let redefined = checks::digest(metric) != check.digest;
            let is_foreign = (metric.template_ref.as_ref())
                .is_some_and(|reference| reference.is_forbidden(scene.view, scene.owner));
            match Query::of(scene, definitions, metric, server, &pods) {
                Ok(query) => Ok((query, redefined)),
                Err(why) if is_foreign => Err(Failure::Denied(why)),
                Err(why) => Err(Failure::Unanswered(why)),
            }
        });
        let (query, redefined) = match query.await {
            Ok(found) => found,
            Err(failure) => return self.failed(check, failure),
        };
        let check = &Check {
            digest: query.digest.clone(),
            ..check.clone()
        };
        let mut measurement = match query.ask(&self.instruments.outbound).await {
            Ok(values) => judged(check, &values),
            Err(failure) => self.failed(check, failure),
        };
        measurement.redefined = redefined;
        measurement.query = Some(shortened(&query.text).to_owned());
        measurement
    }

    fn failed(&self, check: &Check, failure: Failure) -> Measurement {
        let analysis = self.wanted.plan.policy.analysis.as_ref();
        let on_provider_down = analysis.map(|found| found.on_provider_down);
        let verdict = verdict(&failure, on_provider_down.unwrap_or_default());
        Measurement::of(check, verdict, shortened(&failure.to_string()))
    }

    async fn look<T>(&self, read: impl Fn(&Scene, &AnalysisSpec) -> T) -> T {
        let (plan, release) = (&self.wanted.plan, self.wanted.release.as_ref());
        let look = |view: &View| {
            let scene = Scene::new(self.owner, plan, release, view);
            read(&scene, &checks::definitions(view, self.owner, plan))
        };
        self.instruments.cache.look_at_all(look).await
    }
}

/// A policy may let an outage pass, but not a call that was not allowed.
fn verdict(failure: &Failure, on_provider_down: OnDoubt) -> Verdict {
    match (failure, on_provider_down) {
        (Failure::Forbidden(_), _) | (Failure::Denied(_), OnDoubt::Pass) => Verdict::Fail,
        _ => Verdict::ProviderDown,
    }
}

pub(crate) fn shortened(text: &str) -> &str {
    let end = text.floor_char_boundary(LONGEST_ON_RECORD);
    text.get(..end).unwrap_or_default()
}

/// Every series must be within bounds, so the worst one counts.
fn judged(check: &Check, values: &[f64]) -> Measurement {
    let margin = |value: &Number| Bounds::margin(check.bounds, *value);
    let finite = values.iter().filter_map(|value| Number::new(*value));
    let worst = finite.min_by(|a, b| margin(a).total_cmp(&margin(b)));
    let with_value = |verdict| Measurement {
        value: worst,
        ..Measurement::plain(check, verdict)
    };
    match (worst, values.iter().find(|value| !value.is_finite())) {
        (Some(worst), _) if margin(&worst) < 0.0 => with_value(Verdict::Fail),
        (_, Some(odd)) => Measurement::of(check, Verdict::NoData, format!("the answer is {odd}")),
        (Some(_), None) => with_value(Verdict::Pass),
        (None, None) => Measurement::of(check, Verdict::NoData, "the answer is empty"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_was_not_allowed_never_passes() {
        use Verdict::{Fail, ProviderDown};
        let forbidden = Failure::Forbidden(tranche_outbound::Refusal::Unlisted);
        for (failure, verdicts) in [
            (forbidden, [Fail, Fail]),
            (Failure::Denied(String::new()), [ProviderDown, Fail]),
            (Failure::Unanswered(String::new()), [ProviderDown; 2]),
        ] {
            let policies = [OnDoubt::default(), OnDoubt::Pass];
            assert_eq!(policies.map(|policy| verdict(&failure, policy)), verdicts);
        }
    }

    #[test]
    fn a_long_text_is_cut_between_characters() {
        assert_eq!(shortened(&"€".repeat(1000)).len(), 1998);
    }

    #[test]
    fn only_finite_values_within_bounds_pass() {
        let bounds = Bounds {
            min: Number::new(1.0),
            max: Number::new(5.0),
        };
        let check = Check {
            name: "m".into(),
            bounds,
            ..Check::default()
        };
        for (values, verdict, told) in [
            (&[1.0][..], Verdict::Pass, "m is 1 (from 1 to 5)"),
            (&[3.0, 5.0], Verdict::Pass, "m is 5 (from 1 to 5)"),
            (
                &[9.123456789, 3.0],
                Verdict::Fail,
                "m is 9.12346 (from 1 to 5)",
            ),
            (&[f64::NAN, 0.0], Verdict::Fail, "m is 0 (from 1 to 5)"),
            (
                &[f64::NAN, 3.0],
                Verdict::NoData,
                "m has no data: the answer is NaN",
            ),
            (
                &[f64::INFINITY],
                Verdict::NoData,
                "m has no data: the answer is inf",
            ),
            (&[], Verdict::NoData, "m has no data: the answer is empty"),
        ] {
            let measurement = judged(&check, values);
            assert_eq!(
                (measurement.verdict, measurement.to_string().as_str()),
                (verdict, told)
            );
        }
    }
}
