//! Reads a `Canary`. Much of it is handed on to routes as it is, so it stays JSON.

use serde_json::Value;
use tranche_domain::{Mode, Weight};

use crate::departure;
use crate::json::{items, text};
use crate::{Object, Owner, Settings, View, checks};

pub struct Canary(pub Object);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    Kubernetes,
    GatewayApi,
    Nginx,
    Istio,
    Traefik,
}

impl Provider {
    pub fn named(name: &str) -> Result<Provider, String> {
        Ok(match name {
            "kubernetes" => Provider::Kubernetes,
            "gatewayapi:v1" | "gatewayapi:v1beta1" => Provider::GatewayApi,
            "nginx" => Provider::Nginx,
            "istio" => Provider::Istio,
            "traefik" => Provider::Traefik,
            _ => {
                return Err(format!(
                    "the router {name} is not supported; use kubernetes, gatewayapi:v1, nginx, istio or traefik"
                ));
            }
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    Weighted,
    AbTesting,
    BlueGreen,
}

impl Canary {
    /// One that is gone has an empty spec, and counts as being deleted.
    pub fn find(view: &View, owner: &Owner) -> Canary {
        Canary(view.find(owner).unwrap_or_else(|| Value::Null.into()))
    }

    pub fn is_going(&self) -> bool {
        self.0.is_null() || departure::is_going(&self.0)
    }

    /// Whether it is going, and its clients are to go on finding the Service and the route it made.
    pub fn leaves_its_address(&self) -> bool {
        departure::is_handed_back(&self.0)
    }

    pub(crate) fn mode(&self) -> Mode {
        match self.spec()["suspend"].as_bool() {
            _ if self.is_going() => Mode::Deleted,
            Some(true) => Mode::Paused,
            _ => Mode::Active,
        }
    }

    pub fn spec(&self) -> &Value {
        &self.0["spec"]
    }

    pub fn service(&self) -> &Value {
        &self.spec()["service"]
    }

    pub fn analysis(&self) -> &Value {
        &self.spec()["analysis"]
    }

    pub fn target_name(&self) -> &str {
        self.spec()["targetRef"]["name"]
            .as_str()
            .unwrap_or_default()
    }

    /// The Service that clients know.
    pub fn apex(&self) -> &str {
        text(&self.service()["name"]).unwrap_or(self.target_name())
    }

    pub fn port(&self) -> u32 {
        whole(&self.service()["port"]).unwrap_or_default()
    }

    pub fn provider_name<'a>(&'a self, settings: &'a Settings) -> &'a str {
        text(&self.spec()["provider"]).unwrap_or(&settings.router)
    }

    pub(super) fn provider(&self, settings: &Settings) -> Result<Provider, String> {
        Provider::named(self.provider_name(settings)).map_err(|why| format!("spec.provider: {why}"))
    }

    pub fn strategy(&self, settings: &Settings) -> Strategy {
        match whole(&self.analysis()["iterations"]) {
            _ if self.provider(settings) == Ok(Provider::Kubernetes) => Strategy::BlueGreen,
            None | Some(0) => Strategy::Weighted,
            Some(_) if self.matches().is_empty() => Strategy::BlueGreen,
            Some(_) => Strategy::AbTesting,
        }
    }

    /// The schema lets texts through that are no duration.
    pub(super) fn interval_seconds(&self) -> u64 {
        let written = text(&self.analysis()["interval"]).map(str::to_owned);
        checks::span(written.as_ref(), 60).map_or(60, |span| span.as_secs().max(1))
    }

    pub fn matches(&self) -> &[Value] {
        items(&self.analysis()["match"])
    }

    /// Whether its weights apply only to the requests that match.
    pub fn splits_matches(&self, settings: &Settings) -> bool {
        self.strategy(settings) == Strategy::Weighted && !self.matches().is_empty()
    }

    pub fn is_autoscaled(&self) -> bool {
        self.spec()["autoscalerRef"].is_object()
    }

    /// How many of so many pods must be ready, by one of the two thresholds. Never none.
    pub fn required(&self, threshold: &str, pods: u32) -> u32 {
        let percent = whole(&self.analysis()[threshold]).unwrap_or(100).min(100);
        let share = u64::from(pods) * u64::from(percent) / 100;
        u32::try_from(share).unwrap_or(pods).max(1)
    }
}

/// Its counts have the schema type `number`. A negative one counts as 0.
pub fn whole(value: &Value) -> Option<u32> {
    let number = value.as_f64().filter(|number| number.fract() == 0.0)?;
    Some(number as u32)
}

pub(super) fn capped(percent: u32) -> Weight {
    percent.try_into().unwrap_or(Weight::ALL)
}

/// A regular expression for exactly this text.
pub fn escaped(text: &str) -> String {
    let escape = |c: char| {
        r"\.+*?()|[]{}^$"
            .contains(c)
            .then_some('\\')
            .into_iter()
            .chain([c])
    };
    text.chars().flat_map(escape).collect()
}
