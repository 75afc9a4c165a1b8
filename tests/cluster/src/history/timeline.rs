//! A history in a form that a person can read.

use std::collections::HashMap;

use serde_json::Value;

use super::{Author, Change, History, Kind};
use crate::json::{self, condition, entries, items, text};

pub(super) fn render(history: &History) -> String {
    let mut lines = vec![format!(
        "{:<12} {:>7}  {:<8} what",
        "time (UTC)", "version", "who"
    )];
    let mut last_summaries = HashMap::new();
    for change in &history.changes {
        let Some(summary) = summary(change) else {
            continue;
        };
        let previous = last_summaries.insert((change.kind, change.name()), summary.clone());
        let author = match &change.author {
            Author::Tranche => "tranche",
            Author::User(name) => name,
            Author::Cluster => "-",
        };
        let is_our_deed = change.author == Author::Tranche && change.kind != Kind::Rollout;
        if is_our_deed || previous.as_ref() != Some(&summary) {
            let (time, version) = (change.latest.strftime("%T%.3f"), change.resource_version);
            let (kind, name) = (change.kind.name(), change.name());
            lines.push(format!(
                "{time} {version:>7}  {author:<8} {kind} {name}: {summary}"
            ));
        }
    }
    lines.join("\n")
}

/// Pods and ReplicaSets show in the counts of Deployments and EndpointSlices.
fn summary(change: &Change) -> Option<String> {
    let (object, spec) = (&*change.object, &change.object["spec"]);
    Some(match change.kind {
        Kind::Pod | Kind::ReplicaSet => return None,
        _ if change.deleted => "deleted".into(),
        _ if json::is_being_deleted(object) => "being deleted".into(),
        Kind::Deployment => format!(
            "{} {}/{} ready{}",
            text(&spec["template"]["spec"]["containers"][0]["image"]),
            object["status"]["readyReplicas"].as_u64().unwrap_or(0),
            spec["replicas"],
            if spec["paused"] == true {
                ", paused"
            } else {
                ""
            },
        ),
        Kind::Service => {
            joined(entries(&spec["selector"]).map(|(k, v)| format!("{k}={}", text(v))))
        }
        Kind::EndpointSlice => {
            let endpoints = items(&object["endpoints"]).iter();
            format!(
                "{} ready",
                endpoints
                    .filter(|e| e["conditions"]["ready"] != false)
                    .count()
            )
        }
        Kind::HttpRoute => joined(
            items(&spec["rules"])
                .iter()
                .flat_map(|rule| items(&rule["backendRefs"]))
                .map(|backend| format!("{}={}", text(&backend["name"]), backend["weight"])),
        ),
        Kind::Ingress => joined(entries(&object["metadata"]["annotations"]).filter_map(
            |(key, value)| {
                let steering = key.strip_prefix("nginx.ingress.kubernetes.io/")?;
                Some(format!("{steering}={}", text(value)))
            },
        )),
        Kind::Rollout => rollout_summary(object),
        Kind::ReleaseCommand => spec.to_string(),
    })
}

fn rollout_summary(rollout: &Value) -> String {
    let canary = &rollout["status"]["canaryStatus"];
    let parts = [
        ("generation", &rollout["metadata"]["generation"]),
        ("phase", &rollout["status"]["phase"]),
        ("revision", &canary["canaryRevision"]),
        ("step", &canary["currentStepIndex"]),
        ("state", &canary["currentStepState"]),
        ("finalising", &canary["finalisingStep"]),
        ("succeeded", &condition(rollout, "Succeeded")["status"]),
    ];
    let present = parts
        .into_iter()
        .filter(|(_, value)| !value.is_null() && *value != "");
    joined(present.map(|(name, value)| format!("{name}={}", value.to_string().trim_matches('"'))))
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(" ")
}
