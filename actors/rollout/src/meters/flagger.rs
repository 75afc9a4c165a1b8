//! The metrics that Flagger exports, under its names. They tell of Canaries alone.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use prometheus::{GaugeVec, Histogram, HistogramOpts, IntCounterVec, Opts, Registry, Result};
use tranche_cluster::flagger::{Canary, primary_of};
use tranche_cluster::{Kind, Object, Owner, Settings, checks};
use tranche_domain::{Ending, Plan, Round, State, Weight};

use super::{added, gauges};

const RUN: [&str; 4] = [
    "name",
    "namespace",
    "deployment_strategy",
    "analysis_status",
];

/// By UID, so that all of a Canary's series go with it, whatever its spec has said meanwhile.
#[derive(Default)]
pub(super) struct Canaries(Mutex<HashMap<String, Record>>);

#[derive(Default)]
struct Record {
    target: String,
    rounds: Option<Histogram>,
    values: BTreeMap<String, f64>,
    /// By whether they succeeded, their strategy and their analysis.
    releases: BTreeMap<(bool, &'static str, &'static str), u64>,
}

impl Canaries {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Record>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, owner: &Owner, state: &State, change: impl FnOnce(&mut Record, &Plan)) {
        let Some(plan) = state.plan.as_deref().filter(|_| owner.kind == Kind::Canary) else {
            return;
        };
        let mut all = self.lock();
        let record = all.entry(owner.uid.clone()).or_default();
        if record.target != plan.workload.name {
            *record = Record::default();
            record.target.clone_from(&plan.workload.name);
        }
        change(record, plan);
    }

    pub(super) fn count_round(&self, owner: &Owner, state: &State, round: &Round) {
        self.update(owner, state, |record, plan| {
            let rounds = record.rounds.take().or_else(|| {
                let help = "How long a round of checks took";
                let options = HistogramOpts::new("flagger_canary_duration_seconds", help)
                    .const_label("name", &record.target)
                    .const_label("namespace", &owner.namespace);
                Histogram::with_opts(options).ok()
            });
            let took = Timestamp::now().duration_since(round.began).as_secs_f64();
            record.rounds = rounds.inspect(|rounds| rounds.observe(took));
            for one in &round.measurements {
                let name = &one.check.name;
                let unit = if name == checks::DURATION {
                    1000.0
                } else {
                    1.0
                };
                (record.values).extend(one.value.map(|value| (name.clone(), value.get() / unit)));
            }
            let checks = plan.policy.analysis.iter().flat_map(|it| &it.checks);
            (record.values).retain(|name, _| checks.clone().any(|check| check.name == *name));
        });
    }

    pub(super) fn count_release(&self, owner: &Owner, state: &State, outcome: Ending) {
        let succeeded = outcome == Ending::Promoted;
        if !succeeded && !outcome.rejects_revision() {
            return;
        }
        self.update(owner, state, |record, plan| {
            let strategy = match plan.traffic_at(plan.steps.len()) {
                Some(last) if !last.matches.is_empty() => "ab-testing",
                Some(last) if last.weight == Weight::NONE && !plan.skips_analysis => "blue-green",
                _ => "canary",
            };
            let analysis = if plan.skips_analysis {
                "skipped"
            } else {
                "completed"
            };
            *(record.releases.entry((succeeded, strategy, analysis))).or_default() += 1;
        });
    }

    pub(super) fn forget(&self, owner: &Owner) {
        self.lock().remove(&owner.uid);
    }

    pub(super) fn measure(
        &self,
        canaries: impl Iterator<Item = Object>,
        scrape: &Registry,
    ) -> Result<()> {
        let measure_status = meter_of_statuses(scrape)?;
        let values = Opts::new(
            "flagger_canary_metric_analysis",
            "The last value of a metric",
        );
        let values = added(
            scrape,
            GaugeVec::new(values, &["name", "namespace", "metric"]),
        )?;
        let counters = |name, help| added(scrape, IntCounterVec::new(Opts::new(name, help), &RUN));
        let successes = counters("flagger_canary_successes_total", "Promoted releases")?;
        let failures = counters(
            "flagger_canary_failures_total",
            "Failed and aborted releases",
        )?;
        for canary in canaries {
            measure_status(Canary(canary.clone()));
            // One at a time, so that the actors never wait for a whole scrape.
            let all = self.lock();
            let Some(record) = all.get(canary.uid()) else {
                continue;
            };
            let (name, namespace) = (record.target.as_str(), canary.namespace());
            if let Some(rounds) = &record.rounds {
                // It is refused if another Canary has the same target.
                scrape.register(Box::new(rounds.clone())).ok();
            }
            for (metric, value) in &record.values {
                values
                    .with_label_values(&[name, namespace, metric])
                    .set(*value);
            }
            for (&(succeeded, strategy, analysis), count) in &record.releases {
                let counters = if succeeded { &successes } else { &failures };
                (counters.with_label_values(&[name, namespace, strategy, analysis])).inc_by(*count);
            }
        }
        Ok(())
    }
}

pub(super) fn introduce(settings: &Settings, scrape: &Registry) -> Result<()> {
    let help = "The daemon's version and default router";
    let info = gauges(scrape, "flagger_info", help, &["version", "mesh_provider"])?;
    (info.with_label_values(&[env!("CARGO_PKG_VERSION"), &settings.router])).set(1);
    Ok(())
}

fn meter_of_statuses(scrape: &Registry) -> Result<impl Fn(Canary)> {
    let total = gauges(scrape, "flagger_canary_total", "Canaries", &["namespace"])?;
    let help = "0 while progressing, 2 after a failure, else 1";
    let status = gauges(
        scrape,
        "flagger_canary_status",
        help,
        &["name", "namespace"],
    )?;
    let help = "A workload's percentage of traffic";
    let weight = gauges(
        scrape,
        "flagger_canary_weight",
        help,
        &["workload", "namespace"],
    )?;
    Ok(move |canary: Canary| {
        let (name, namespace) = (canary.target_name(), canary.0.namespace());
        let shown = &canary.0["status"];
        total.with_label_values(&[namespace]).inc();
        let phase = match shown["phase"].as_str() {
            Some("Progressing") => 0,
            Some("Failed") => 2,
            _ => 1,
        };
        status.with_label_values(&[name, namespace]).set(phase);
        let percent = shown["canaryWeight"].as_i64().unwrap_or(0).clamp(0, 100);
        weight.with_label_values(&[name, namespace]).set(percent);
        (weight.with_label_values(&[&primary_of(name), namespace])).set(100 - percent);
    })
}
