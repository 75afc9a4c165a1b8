//! A Rollout's status as Kruise has left it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;
use tranche_cluster::json::{self, count, items, text};
use tranche_cluster::kruise::batch_release;
use tranche_cluster::role::Scene;
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Kind, Object, Sighting, names, pod};
use tranche_domain::{Inherited, Reached, Revision, Stable, Style};

use super::time;
use crate::canary::copy;

/// With whether it is set up.
pub(super) fn read(
    scene: &Scene,
    rollout: &Object,
    subject: &Subject,
    seen: &Sighting,
    now: Timestamp,
) -> (bool, Option<Inherited>) {
    let status = &rollout["status"];
    let mut conditions = items(&status["conditions"]).iter();
    let is_running = |it: &&Value| it["type"] == "Progressing" && it["status"] == "True";
    let phase = status["phase"].as_str().unwrap_or_default();
    // A release that was disabled keeps its condition.
    let reason = (conditions.find(is_running)).filter(|_| !matches!(phase, "Disabled" | "Healthy"));
    let release = reason.map(|condition| {
        let reason = condition["reason"].as_str().unwrap_or_default();
        let steps = match &status["blueGreenStatus"] {
            // Until it has initialised, its sub-status may be that of the release before.
            _ if reason == "Initializing" => &Value::Null,
            Value::Null => &status["canaryStatus"],
            blue_green => blue_green,
        };
        Reading {
            scene,
            subject,
            seen,
            steps,
        }
        .release(reason, now)
    });
    (phase != "Disabled", release)
}

struct Reading<'a> {
    scene: &'a Scene<'a>,
    subject: &'a Subject<'a>,
    seen: &'a Sighting,
    steps: &'a Value,
}

impl Reading<'_> {
    fn release(&self, reason: &str, now: Timestamp) -> Inherited {
        let (scene, reached) = (self.scene, self.reached(reason));
        let is_current = reached != Reached::Rollback && self.is_of_the_template();
        let their_hash = text(&self.steps["podTemplateHash"]).map(str::to_owned);
        let pod_hash = match scene.plan.style {
            Style::Canary => their_hash,
            _ if is_current => self.subject.template_hash(),
            _ => their_hash,
        };
        let new_pods = pod_hash.as_ref().map(|hash| self.pods_on(hash));
        let (new_pods, step) = (new_pods.unwrap_or_default(), self.step());
        let routed = match reached {
            Reached::Opening => 0,
            Reached::Pods(_) => step - 1,
            _ => step,
        };
        let traffic = scene.plan.step(routed).and_then(|it| it.traffic.as_ref());
        let shown = batch_release::find(scene.view, scene.owner);
        let kept = shown.and_then(|it| {
            let kept = it["status"]["canaryStatus"].get("noNeedUpdateReplicas");
            kept.map(count)
        });
        Inherited {
            revision: match is_current {
                true => self.subject.revision.clone(),
                false => Revision(format!("kruise-{}", self.their_revision())),
            },
            stable: self.stable(kept.is_some()),
            pod_hash,
            reached,
            weight: traffic.map(|it| it.weight).unwrap_or_default(),
            new_pods: json::length(&new_pods),
            ready_new_pods: pod::count_ready(&new_pods),
            failed_checks: 0,
            kept,
            since: time(&self.steps["lastUpdateTime"]).unwrap_or(now),
        }
    }

    fn step(&self) -> usize {
        let step = usize::try_from(count(&self.steps["currentStepIndex"])).unwrap_or(1);
        step.min(self.scene.plan.steps.len()).max(1)
    }

    fn reached(&self, reason: &str) -> Reached {
        let is_claimed = self
            .subject
            .object
            .annotation(names::CONTROL_INFO)
            .is_some();
        let has_pods = self.scene.plan.style != Style::Canary
            || text(&self.steps["podTemplateHash"]).is_some();
        match (reason, self.steps["currentStepState"].as_str()) {
            ("Cancelling", _) => Reached::Rollback,
            ("Finalising", _) | (_, Some("Completed")) if is_claimed => Reached::Promotion,
            ("Finalising", _) | (_, Some("Completed")) => Reached::Replacement,
            (_, None) => Reached::Opening,
            _ if !is_claimed || !has_pods => Reached::Opening,
            (_, Some("StepMetricsAnalysis")) => Reached::Traffic(self.step()),
            // An approval that is in status is recorded as any other is.
            (_, Some("StepPaused" | "StepReady")) => Reached::Pause(self.step()),
            _ => Reached::Pods(self.step()),
        }
    }

    fn their_revision(&self) -> &str {
        let named = text(&self.steps["canaryRevision"]).or(text(&self.steps["updatedRevision"]));
        named.unwrap_or_default()
    }

    /// Whether the workload still has the template that was being released.
    fn is_of_the_template(&self) -> bool {
        let (scene, subject) = (self.scene, self.subject);
        // Kruise follows the workload's generation only for as long as that is so.
        let is_unchanged = self.steps["observedWorkloadGeneration"] == subject.object.generation();
        let hash = text(&self.steps["podTemplateHash"]);
        let is_theirs = |copy: &Object| copy::pod_hash(scene, copy).ok().as_deref() == hash;
        self.steps.is_null()
            || is_unchanged
            || match (scene.plan.style, subject.kind()) {
                (Style::Canary, _) => (copy::all(scene).iter())
                    .any(|copy| is_theirs(copy) && copy::is_of_the_template(scene, copy)),
                (_, Kind::Deployment) => {
                    hash.is_some() && subject.template_hash().as_deref() == hash
                }
                _ => subject.template_hash().as_deref() == Some(self.their_revision()),
            }
    }

    fn pods_on(&self, hash: &str) -> Vec<Object> {
        match self.scene.plan.style {
            Style::Canary => (copy::all(self.scene).into_iter())
                .flat_map(|copy| Subject::deployment(self.scene.view, copy).pods_by(hash).0)
                .collect(),
            _ => self.subject.pods_by(hash).0,
        }
    }

    /// New pods may outnumber the old ones by now.
    fn stable(&self, is_rolling_back: bool) -> Option<Stable> {
        let subject = self.subject;
        let recorded = text(&self.steps["stableRevision"])
            .or(subject.object.label(names::STABLE_REVISION_LABEL))
            .map(str::to_owned);
        // Kruise takes a DaemonSet's last revision but one for stable, even if it never passed.
        let is_guess = matches!(subject.kind(), Kind::DaemonSet | Kind::AdvancedDaemonSet);
        let counted = || self.most_old_pods().filter(|_| !is_rolling_back);
        let hash = match is_guess {
            true => counted().or(recorded),
            false => recorded.or_else(|| subject.fallback_hash().map(str::to_owned)),
        };
        let known = hash.and_then(|hash| subject.past(&hash));
        let stable = known.map(|past| Stable {
            revision: subject.shape.revision(&past.template),
            pod_hash: past.pod_hash,
        });
        stable.or_else(|| self.seen.workload.stable.clone())
    }

    fn most_old_pods(&self) -> Option<String> {
        let (_, old) = self.subject.pods_by(&self.subject.template_hash()?);
        let mut sizes = BTreeMap::<&str, u32>::new();
        for hash in old.iter().filter_map(|pod| self.subject.hash_of(pod)) {
            *sizes.entry(hash).or_default() += 1;
        }
        let (hash, _) = sizes.into_iter().max_by_key(|(_, size)| *size)?;
        Some(hash.to_owned())
    }
}
