//! One event as people are told it.

use serde::Serialize;
use tranche_domain::{Event, Measurement, Number, Severity, Verdict};
use tranche_journal::decode;
use tranche_store::Envelope;

use super::query;

pub struct Told<'a> {
    pub envelope: &'a Envelope,
    /// Absent if it is a newer daemon's, which is still worth showing.
    pub event: Option<Event>,
}

/// One check, once. Programs read this: only add fields.
#[derive(Clone, PartialEq, Serialize)]
pub struct Reading {
    pub name: String,
    pub verdict: Verdict,
    pub value: Option<Number>,
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub detail: Option<String>,
    pub query: Option<String>,
    #[serde(skip)]
    pub text: String,
}

impl<'a> Told<'a> {
    pub fn of(envelope: &'a Envelope) -> Told<'a> {
        let event = decode(envelope).ok();
        Told { envelope, event }
    }

    /// Its object's kind, in lower case, namespace and name.
    pub fn object(&self) -> [&'a str; 3] {
        query::parts(&self.envelope.subject)
    }

    pub fn text(&self) -> String {
        (self.event.as_ref()).map_or_else(|| self.envelope.data.to_string(), Event::to_string)
    }

    /// What a new template changes, and its chosen annotations.
    pub fn details(&self) -> Vec<String> {
        let Some(
            Event::ReleaseStarted {
                changes,
                annotations,
                ..
            }
            | Event::ReleaseSkipped {
                changes,
                annotations,
                ..
            },
        ) = &self.event
        else {
            return Vec::new();
        };
        let noted = (annotations.iter()).map(|(key, value)| format!("{key}: {value}"));
        (changes.iter().map(ToString::to_string).chain(noted)).collect()
    }

    pub fn bypass(&self) -> Option<&'static str> {
        self.event.as_ref()?.bypass()
    }

    /// None for the small moves. Unlike an alert, a timeline wants edits and measurements.
    pub fn severity(&self) -> Option<Severity> {
        match &self.event {
            Some(Event::PlanAccepted { .. } | Event::ChecksMeasured { .. }) | None => {
                Some(Severity::Routine)
            }
            Some(event) => event.severity(),
        }
    }

    pub fn readings(&self) -> Vec<Reading> {
        match &self.event {
            Some(Event::ChecksMeasured { measurements, .. }) => {
                measurements.iter().map(Reading::from).collect()
            }
            Some(Event::GateRefused { measurement, .. }) => vec![measurement.into()],
            _ => Vec::new(),
        }
    }
}

impl From<&Measurement> for Reading {
    fn from(one: &Measurement) -> Reading {
        Reading {
            name: one.check.name.clone(),
            verdict: one.verdict,
            value: one.value,
            min: one.check.bounds.min,
            max: one.check.bounds.max,
            detail: one.detail.clone(),
            query: one.query.clone(),
            text: one.to_string(),
        }
    }
}
