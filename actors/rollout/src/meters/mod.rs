//! The metrics of rollouts. What happens is counted as it does; where each stands is read from its
//! status at a scrape, so that a rollout at rest costs nothing.

mod activity;
mod flagger;
mod standings;

use std::sync::Arc;
use std::time::Instant;

use prometheus::core::Collector;
use prometheus::{IntGaugeVec, Opts, Registry, Result, TextEncoder};
use tranche_analysis::Finding;
use tranche_cluster::{Cache, Kind, Owner, apis};
use tranche_domain::{Event, State, Verb};
use tranche_store::Envelope;

use self::activity::Activity;
pub(crate) use self::activity::Delivery;
use self::flagger::Canaries;

/// The default ones are off, and count nothing.
#[derive(Clone, Default)]
pub struct Meters(Option<Arc<On>>);

struct On {
    activity: Activity,
    canaries: Canaries,
}

impl Meters {
    pub fn new() -> Result<Meters> {
        let (activity, canaries) = (Activity::new()?, Canaries::default());
        Ok(Meters(Some(Arc::new(On { activity, canaries }))))
    }

    /// In Prometheus' text format, for a daemon that leads.
    pub fn render(&self, cache: &Cache) -> Result<String> {
        let scrape = Registry::new();
        self.measure(cache, true, &scrape)?;
        TextEncoder::new().encode_to_string(&scrape.gather())
    }

    /// Adds them to a registry that lasts for one scrape. Of all replicas and daemons, only the one
    /// that drives a rollout tells of it.
    pub fn measure(&self, cache: &Cache, leads: bool, scrape: &Registry) -> Result<()> {
        let Some(on) = &self.0 else {
            return Ok(());
        };
        on.activity.register(scrape)?;
        flagger::introduce(cache.settings(), scrape)?;
        if !leads {
            return Ok(());
        }
        let driven = |kind| (cache.each(kind)).filter(|it| cache.settings().fleet.drives(it));
        standings::measure(apis::KINDS.map(|kind| (kind, driven(kind))), scrape)?;
        on.canaries.measure(driven(Kind::Canary), scrape)
    }

    /// With the state that the event is about to change.
    pub(crate) fn count(&self, owner: &Owner, state: &State, event: &Event, envelope: &Envelope) {
        if let (Some(on), Event::ReleaseEnded { outcome }) = (&self.0, event) {
            let took = (state.running()).map(|it| envelope.time.duration_since(it.started_at));
            on.activity.count_release(owner.kind, *outcome, took);
            on.canaries.count_release(owner, state, *outcome);
        }
    }

    /// With the events that answer it.
    pub(crate) fn count_command(&self, verb: Verb, events: &[Event]) {
        if let Some(on) = &self.0 {
            let refuses = |event: &Event| matches!(event, Event::CommandRefused { .. });
            on.activity.count_command(verb, events.iter().any(refuses));
        }
    }

    pub(crate) fn count_finding(&self, owner: &Owner, state: &State, finding: &Finding) {
        let Some(on) = &self.0 else {
            return;
        };
        match finding {
            Finding::Gate(_, measurement) => on.activity.count_check(measurement),
            Finding::Round(round) => {
                (round.measurements.iter()).for_each(|one| on.activity.count_check(one));
                on.canaries.count_round(owner, state, round);
            }
        }
    }

    pub(crate) fn count_delivery(&self, delivery: Delivery) {
        if let Some(on) = &self.0 {
            on.activity.count_delivery(delivery);
        }
    }

    pub(crate) fn count_failure(&self) {
        if let Some(on) = &self.0 {
            on.activity.count_failure();
        }
    }

    pub(crate) async fn time_append(
        &self,
        append: impl Future<Output = std::result::Result<Vec<Envelope>, tranche_store::Error>>,
    ) -> std::result::Result<Vec<Envelope>, tranche_store::Error> {
        let timed = self.0.as_ref().map(|on| (on, Instant::now()));
        let envelopes = append.await?;
        if let Some((on, began)) = timed {
            on.activity.count_append(began.elapsed(), &envelopes);
        }
        Ok(envelopes)
    }

    pub(crate) fn forget(&self, owner: &Owner) {
        if let Some(on) = &self.0 {
            on.canaries.forget(owner);
        }
    }
}

fn gauges(scrape: &Registry, name: &str, help: &str, labels: &[&str]) -> Result<IntGaugeVec> {
    added(scrape, IntGaugeVec::new(Opts::new(name, help), labels))
}

fn added<C: Collector + Clone + 'static>(scrape: &Registry, made: Result<C>) -> Result<C> {
    let collector = made?;
    scrape.register(Box::new(collector.clone()))?;
    Ok(collector)
}
