//! The peers that a cluster has, and the settings of a Tranche that takes their place.

use std::fmt;

use anyhow::Result;
use kube::Client;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tranche_cluster::json::{self, entries, items};
use tranche_cluster::{Settings, names, peers};
use tranche_domain::{Peer, Weight};

use super::flags::{SECRET, Translation};
use crate::commands::objects::all_deployments;
use crate::flags::RuleFlags;

pub(super) struct Peers {
    pub(super) installations: Vec<Installation>,
    may_look: bool,
    /// Where no peer says otherwise.
    settings: Settings,
    partition_limit: Weight,
}

#[derive(Serialize)]
pub(super) struct Installation {
    #[serde(serialize_with = "by_key")]
    peer: Peer,
    namespace: String,
    deployment: String,
    image: String,
    running: bool,
    #[serde(skip)]
    flags: Translation,
}

impl Peers {
    pub(super) async fn find(client: &Client, rules: &RuleFlags) -> Result<Peers> {
        let deployments = all_deployments(client).await?;
        let installations = deployments.iter().flatten().filter_map(|found| {
            let (peer, container) = peers::run_by(found)?;
            Some(Installation {
                peer,
                namespace: found.namespace().to_owned(),
                deployment: found.name().to_owned(),
                image: container["image"].as_str().unwrap_or_default().to_owned(),
                running: peers::is_scaled_up(found),
                flags: Translation::of(peer, container, found.namespace()),
            })
        });
        Ok(Peers {
            installations: installations.collect(),
            may_look: deployments.is_some(),
            settings: rules.over(Settings::default()),
            partition_limit: rules.partition_percent_limit,
        })
    }

    /// What the daemon would go by there.
    pub(super) fn rules_in(&self, namespace: &str) -> (Settings, Weight) {
        let (mut settings, mut limit) = (self.settings.clone(), self.partition_limit);
        settings.script_namespaces = vec![names::KRUISE_NAMESPACE.into()];
        for found in self.installations.iter().filter(|it| it.serves(namespace)) {
            let (values, releases) = (&found.flags.values, &found.flags.values["releases"]);
            settings.script_namespaces.push(found.namespace.clone());
            settings.router = found.flags.router.clone().unwrap_or(settings.router);
            read(&releases["selectorLabels"], &mut settings.selector_labels);
            read(&releases["configTracking"], &mut settings.tracks_configs);
            read(&releases["partitionPercentLimit"], &mut limit);
            settings.no_cross_namespace_refs |= values["security"]["crossNamespaceRefs"] == false;
        }
        (settings, limit)
    }

    /// Of all together. Tranche is kept to some namespaces only if each of them is.
    pub(super) fn values(&self) -> Value {
        let mut all = json!({});
        for found in &self.installations {
            merge(&mut all, &found.flags.values);
        }
        if self
            .installations
            .iter()
            .any(|it| it.flags.values["namespaces"].is_null())
        {
            json::remove(&mut all, &["namespaces"]);
        }
        all
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let of_each = self.installations.iter().flat_map(|found| {
            (found.flags.notes.iter()).map(|note| format!("{}: {note}.", found.peer))
        });
        let why = match self.may_look {
            true => "No Deployment runs Kruise Rollouts or Flagger",
            false => "You may not list all Deployments",
        };
        let none = (self.installations.is_empty())
            .then(|| format!("{why}, so this goes by the flags of this command."));
        of_each.chain(none).collect()
    }

    pub(super) fn blockers(&self) -> Vec<String> {
        let mut all = Vec::new();
        for (index, found) in self.installations.iter().enumerate() {
            all.extend((found.flags.blockers.iter()).map(|why| format!("{found}: {why}")));
            let mut earlier = self.installations.iter().take(index);
            if let Some(other) = earlier.find(|it| it.peer == found.peer && !it.agrees_with(found))
            {
                all.push(format!(
                    "{found} has other flags than {other}, and one Tranche has one set"
                ));
            }
        }
        all
    }

    /// For a screen.
    pub(super) fn without_secrets(values: &Value) -> Value {
        let mut shown = values.clone();
        for argument in json::items_at(&mut shown, &["daemon", "extraArgs"]) {
            let is_it = |name: &&&str| {
                argument
                    .as_str()
                    .is_some_and(|it| it.starts_with(&format!("--{name}=")))
            };
            if let Some(name) = SECRET.iter().find(is_it) {
                *argument = json!(format!("--{name}=..."));
            }
        }
        for value in
            json::items_at(&mut shown, &["daemon", "env"]).filter_map(|it| it.get_mut("value"))
        {
            *value = json!("...");
        }
        let server = shown.pointer_mut("/releases/metricsServer");
        if let Some(Value::String(url)) = server
            && let Some((scheme, rest)) = url.split_once("://")
            && let Some((_, host)) = rest.rsplit_once('@')
        {
            *url = format!("{scheme}://...@{host}");
        }
        shown
    }
}

impl Installation {
    fn serves(&self, namespace: &str) -> bool {
        let only = items(&self.flags.values["namespaces"]);
        only.is_empty() || only.iter().any(|name| name == namespace)
    }

    fn agrees_with(&self, other: &Installation) -> bool {
        let [ours, theirs] = [self, other].map(|found| {
            let mut values = found.flags.values.clone();
            json::remove(&mut values, &["namespaces"]);
            values
        });
        ours == theirs
    }
}

impl fmt::Display for Installation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.running { "" } else { ", stopped" };
        write!(
            f,
            "{} (Deployment {}/{}{state})",
            self.peer, self.namespace, self.deployment
        )
    }
}

fn by_key<S: serde::Serializer>(peer: &Peer, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(peer.key())
}

fn read<'a, T: Deserialize<'a>>(value: &'a Value, into: &mut T) {
    if let Ok(value) = T::deserialize(value) {
        *into = value;
    }
}

/// Lists are joined.
fn merge(all: &mut Value, more: &Value) {
    match (all, more) {
        (all @ Value::Object(_), Value::Object(_)) => {
            entries(more).for_each(|(key, value)| merge(&mut all[key], value));
        }
        (Value::Array(all), Value::Array(more)) => {
            let new = Vec::from_iter(more.iter().filter(|it| !all.contains(it)).cloned());
            all.extend(new);
        }
        (all, more) => *all = more.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_in_the_metrics_url_is_not_shown() {
        let values = json!({"releases": {"metricsServer": "https://ann:p@ss@metrics.example/a"}});
        let shown = Peers::without_secrets(&values);
        assert_eq!(
            shown["releases"]["metricsServer"],
            "https://...@metrics.example/a"
        );
    }
}
