//! A Canary's metrics, hooks and alerts, joined with its policy's and the daemon's.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::canary::{Canary, Provider, Strategy, whole};
use crate::checks::api::{
    AlertSpec, AnalysisSpec, DoubtAction, DoubtSpec, HookSpec, HookType, MetricSpec, Reference,
    Series,
};
use crate::json::{self, entries, items, text};
use crate::{Kind, Owner, Settings};

/// No user's hook keeps this name.
const EVENT_HOOK: &str = "the event webhook";

/// Whether one of its [definitions](checks::definitions) is the hook that `--event-webhook` adds.
pub fn is_daemons_hook(owner: &Owner, hook: &HookSpec) -> bool {
    owner.kind == Kind::Canary && hook.name == EVENT_HOOK
}

pub(crate) fn analysis(
    canary: &Canary,
    mut policy: AnalysisSpec,
    settings: &Settings,
) -> Result<AnalysisSpec, String> {
    let own = canary.analysis();
    // As under Flagger, what cannot be measured is a failed check.
    let fail = DoubtSpec {
        action: Some(DoubtAction::Fail),
        deadline_seconds: None,
    };
    let mut metrics = list::<MetricSpec>(own, "metrics")?;
    for metric in &mut metrics {
        let is_unbounded = metric.threshold_range.is_none();
        metric.threshold = metric.threshold.or(is_unbounded.then_some(0.0));
    }
    metrics.retain(|metric| policy.metrics.iter().all(|its| its.name != metric.name));
    let mut webhooks = list::<HookSpec>(own, "webhooks")?;
    let of_users = webhooks.iter_mut().chain(&mut policy.webhooks);
    for namesake in of_users.filter(|hook| hook.name == EVENT_HOOK) {
        namesake.name += " (2)";
    }
    if webhooks
        .iter()
        .all(|hook| hook.r#type != Some(HookType::Event))
    {
        webhooks.extend(settings.event_webhook.as_deref().map(event_hook));
    }
    let mut alerts = list::<AlertSpec>(own, "alerts")?;
    if alerts.is_empty() && settings.notifier.is_some() {
        alerts.push(daemons_alert());
    }
    let mut spec = AnalysisSpec {
        interval: Some(format!("{}s", canary.interval_seconds())),
        iterations: None,
        threshold: whole(&own["threshold"]),
        provider: policy
            .provider
            .or(canary.provider(settings).ok().map(series)),
        metrics_server: (text(&canary.spec()["metricsServer"]).map(str::to_owned))
            .or(policy.metrics_server),
        fresh_samples: policy.fresh_samples.or(Some(false)),
        on_no_data: policy.on_no_data.or(Some(fail.clone())),
        on_provider_down: policy.on_provider_down.or(Some(fail)),
        metrics: [metrics, policy.metrics].concat(),
        webhooks: [webhooks, policy.webhooks].concat(),
        alerts: [alerts, policy.alerts].concat(),
    };
    if canary.strategy(settings) != Strategy::Weighted {
        spec.webhooks
            .retain(|hook| hook.r#type != Some(HookType::ConfirmTrafficIncrease));
    }
    number_repeats(
        spec.metrics
            .iter_mut()
            .filter(|one| !is_built_in(one))
            .map(|one| &mut one.name),
    );
    number_repeats(spec.webhooks.iter_mut().map(|one| &mut one.name));
    number_repeats(spec.alerts.iter_mut().map(|one| &mut one.name));
    Ok(spec)
}

fn is_built_in(metric: &MetricSpec) -> bool {
    metric.query.is_none() && metric.template_ref.is_none() && metric.web.is_none()
}

/// An empty text stands for the default.
fn list<T: DeserializeOwned>(analysis: &Value, field: &str) -> Result<Vec<T>, String> {
    let read = |(index, entry): (usize, &Value)| {
        let set = entries(entry).filter(|(_, value)| *value != "");
        let mut entry: Value = set
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        if let Some(retries) = whole(&entry["retries"]) {
            json::set(&mut entry, &["retries"], retries);
        }
        T::deserialize(entry).map_err(|error| format!("{field}[{index}]: {error}"))
    };
    items(&analysis[field])
        .iter()
        .enumerate()
        .map(read)
        .collect()
}

fn series(provider: Provider) -> Series {
    match provider {
        Provider::Kubernetes | Provider::GatewayApi => Series::Kubernetes,
        Provider::Nginx => Series::Nginx,
        Provider::Istio => Series::Istio,
        Provider::Traefik => Series::Traefik,
    }
}

fn event_hook(url: &str) -> HookSpec {
    HookSpec {
        name: EVENT_HOOK.into(),
        r#type: Some(HookType::Event),
        url: url.to_owned(),
        timeout: None,
        retries: None,
        metadata: None,
        mute_alert: None,
        disable_tls: None,
    }
}

/// No AlertProvider has an empty name.
fn daemons_alert() -> AlertSpec {
    AlertSpec {
        name: "the daemon's notifier".into(),
        severity: None,
        provider_ref: Reference {
            name: String::new(),
            namespace: None,
        },
    }
}

/// Flagger lets a name repeat, and the log goes by names.
fn number_repeats<'a>(names: impl Iterator<Item = &'a mut String>) {
    let mut taken = BTreeSet::new();
    for name in names {
        let written = name.clone();
        for number in 2.. {
            if taken.insert(name.clone()) {
                break;
            }
            *name = format!("{written} ({number})");
        }
    }
}
