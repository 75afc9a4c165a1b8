//! What one look at a rollout and its workload says of the awaited template.

use serde::{Deserialize, Serialize};
use tranche_cluster::json::{self, items};
use tranche_cluster::kruise::status_api::{TrancheStatus, WorkloadStatus};
use tranche_cluster::workloads::{Shape, is_observed};
use tranche_cluster::{Kind, Object, flagger};
use tranche_domain::{Ending, Fate, Revision};

use crate::commands::summary::Summary;

pub struct Awaited {
    pub images: Vec<String>,
    pub annotations: Vec<(String, String)>,
}

pub struct Sight {
    pub kind: Kind,
    pub rollout: Object,
    pub shape: &'static dyn Shape,
    /// Read after the rollout.
    pub workload: Option<Object>,
    pub has_newer_configs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Outcome {
    Released,
    Failed,
    Superseded,
    TimedOut,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    NotYet(String),
    Over(Outcome, String),
}

pub struct Judge {
    awaited: Awaited,
    /// The workload, and the identity of its template, when it was first seen to have that.
    arrived: Option<(Object, Revision)>,
    /// The daemon's name for the template, which for a Canary only the daemon can work out.
    revision: Option<String>,
    /// The number of the last release, 0 for none, when what is awaited was last seen to be lacking.
    lacking_during: Option<u32>,
}

impl Judge {
    pub fn of(awaited: Awaited) -> Judge {
        Judge {
            awaited,
            arrived: None,
            revision: None,
            lacking_during: None,
        }
    }

    pub fn awaits_an_arrival(&self) -> bool {
        !self.awaited.images.is_empty() || !self.awaited.annotations.is_empty()
    }

    pub fn revision(&self) -> Option<&str> {
        self.revision.as_deref()
    }

    pub fn judge(&mut self, sight: &Sight) -> Verdict {
        let (status, message) = (sight.status(), sight.message());
        let seen = status
            .workload
            .clone()
            .filter(|_| sight.has_seen_its_spec());
        if self.revision.is_none()
            && let Err(verdict) = self.identify(sight, seen.as_ref())
        {
            return verdict;
        }
        let awaited_uid = self.arrived.as_ref().map(|(first, _)| first.uid());
        if sight.workload.as_ref().map(Object::uid) != awaited_uid {
            return Verdict::Over(Outcome::Failed, "the workload was deleted".into());
        }
        let (Some(revision), Some(seen)) = (&self.revision, seen) else {
            return Verdict::NotYet(message.to_owned());
        };
        let is_its_release = status.revision.as_ref() == Some(revision);
        let ending = status.outcome.filter(|_| is_its_release);
        let released = Verdict::Over(
            Outcome::Released,
            format!("revision {revision} is released"),
        );
        let failed = Verdict::Over(
            Outcome::Failed,
            format!("revision {revision} was not released: {message}"),
        );
        let not_yet = Verdict::NotYet(message.to_owned());
        if seen.revision == *revision {
            return match seen.fate.unwrap_or_default() {
                Fate::Pending | Fate::Releasing => not_yet,
                Fate::Rejected | Fate::Unmanaged => failed,
                // What was applied is gone. A revert leaves annotations and some images as they
                // were, so they count only if they were seen to come after that release began.
                Fate::Reverted if self.lacking_during != status.release.or(Some(0)) => {
                    Verdict::Over(Outcome::Failed, message.to_owned())
                }
                _ if ending == Some(Ending::Promoted) && sight.has_outlived_it() => released,
                _ if sight.is_rolled_out() => released,
                _ => Verdict::NotYet("waiting for the workload's own rollout".into()),
            };
        }
        match ending {
            Some(ending) if ending.rejects_revision() || ending == Ending::RolledBack => failed,
            _ if seen.stable_revision.as_ref() == Some(revision) => released,
            None | Some(Ending::Promoted) if is_its_release => not_yet,
            _ => superseded(&format!("revision {}", seen.revision)),
        }
    }

    fn identify(&mut self, sight: &Sight, seen: Option<&WorkloadStatus>) -> Result<(), Verdict> {
        let not_yet = |what: &str| Verdict::NotYet(format!("waiting for {what}"));
        let workload = (sight.workload.as_ref()).ok_or_else(|| not_yet("the workload to exist"))?;
        let template = sight.shape.revision(&flagger::target::template(workload));
        let arrived = self.arrived.take();
        let (first, awaited) = match arrived.filter(|(first, _)| first.uid() == workload.uid()) {
            Some(arrived) => self.arrived.insert(arrived),
            None => match self.awaited.lacking_in(workload) {
                Some(lacking) => {
                    self.lacking_during = sight.status().release.or(Some(0));
                    return Err(not_yet(&format!("{lacking} to arrive")));
                }
                None => self.arrived.insert((workload.clone(), template.clone())),
            },
        };
        if template != *awaited {
            return Err(superseded("another template"));
        }
        let has_seen_it = |seen: &&WorkloadStatus| {
            seen.uid == first.uid() && seen.generation >= first.generation()
        };
        let seen = (seen.filter(has_seen_it)).filter(|_| !sight.has_newer_configs);
        let unseen = format!(
            "the daemon to see the workload (it last said: {})",
            sight.message()
        );
        self.revision = Some(seen.ok_or_else(|| not_yet(&unseen))?.revision.clone());
        Ok(())
    }
}

fn superseded(by: &str) -> Verdict {
    Verdict::Over(Outcome::Superseded, format!("superseded by {by}"))
}

impl Awaited {
    fn lacking_in(&self, workload: &Object) -> Option<String> {
        let template = &workload["spec"]["template"];
        let has_image = |wanted: &&String| {
            let lists = ["containers", "initContainers"].map(|list| items(&template["spec"][list]));
            let mut images = (lists.into_iter().flatten()).filter_map(|one| one["image"].as_str());
            // A tool may pin the tag to its digest.
            images.any(|image| image == *wanted || image.split('@').next() == Some(wanted))
        };
        let has_annotation = |(key, value): &&(String, String)| {
            let path = ["metadata", "annotations", key];
            ([&**workload, template].iter()).any(|holder| json::at(holder, &path) == value)
        };
        let annotation = self.annotations.iter().find(|pair| !has_annotation(pair));
        (self.images.iter().find(|image| !has_image(image)).cloned())
            .or(annotation.map(|(key, value)| format!("{key}={value}")))
    }
}

impl Sight {
    fn status(&self) -> TrancheStatus {
        TrancheStatus::deserialize(&self.rollout["status"]["tranche"]).unwrap_or_default()
    }

    /// A Canary has these fields only in our part of its status.
    fn reported(&self, field: &str) -> &serde_json::Value {
        match self.kind {
            Kind::Canary => &self.rollout["status"]["tranche"][field],
            _ => &self.rollout["status"][field],
        }
    }

    fn message(&self) -> &str {
        self.reported("message").as_str().unwrap_or("nothing")
    }

    fn has_seen_its_spec(&self) -> bool {
        self.reported("observedGeneration").as_i64() >= Some(self.rollout.generation())
    }

    /// Whether the workload is the one that the last release was of, and not made again since.
    fn has_outlived_it(&self) -> bool {
        let created = (self.workload.as_ref()).and_then(|found| found.created().parse().ok());
        created < Summary::of(self.kind, &self.rollout).changed_at
    }

    /// A template that needed no release is its own controller's to roll out. A Canary's primary
    /// is ready before it counts as set up.
    fn is_rolled_out(&self) -> bool {
        let is_done = |workload: &Object| {
            let [all, updated, available] = self.shape.counts(workload);
            let wanted = self.shape.replicas(workload);
            is_observed(workload) && all == updated && updated.min(available) >= wanted
        };
        self.kind == Kind::Canary || self.workload.as_ref().is_some_and(is_done)
    }
}

#[cfg(test)]
#[path = "verdict_tests.rs"]
mod tests;
