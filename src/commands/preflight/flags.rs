//! From a peer's command line to the values of Tranche's chart.

use serde_json::{Value, json};
use tranche_cluster::flagger::Provider;
use tranche_cluster::json::{self, items};
use tranche_domain::Peer;

/// Their values are as good as passwords.
pub(super) const SECRET: [&str; 6] = [
    "event-webhook",
    "msteams-proxy-url",
    "msteams-url",
    "slack-proxy-url",
    "slack-token",
    "slack-url",
];
/// The daemon has these under the same names.
const SAME: [&str; 5] = [
    "cluster-name",
    "include-label-prefix",
    "ingress-annotations-prefix",
    "slack-channel",
    "slack-user",
];
const VARIABLES: [&str; 6] = [
    "EVENT_WEBHOOK_URL",
    "MSTEAMS_PROXY_URL",
    "MSTEAMS_URL",
    "SLACK_PROXY_URL",
    "SLACK_TOKEN",
    "SLACK_URL",
];
/// They take no value but after `=`.
const SWITCHES: [&str; 8] = [
    "disable-no-deepcopy",
    "enable-config-tracking",
    "enable-leader-election",
    "filter-workload-type",
    "leader-elect",
    "no-cross-namespace-refs",
    "version",
    "zap-replace-globals",
];
/// They concern only the peer's own process. So do those that end in `-workers`.
const OF_THE_PROCESS: [&str; 21] = [
    "control-loop-interval",
    "disable-no-deepcopy",
    "enable-leader-election",
    "expectation-timeout",
    "grace-timeout",
    "health-probe-bind-address",
    "ingress-class",
    "kubeconfig",
    "kubeconfig-burst",
    "kubeconfig-qps",
    "leader-elect",
    "leader-election-namespace",
    "log-level",
    "logtostderr",
    "master",
    "metrics-bind-address",
    "port",
    "threadiness",
    "v",
    "zap-encoding",
    "zap-replace-globals",
];

#[derive(Default)]
pub(super) struct Translation {
    pub(super) values: Value,
    /// As the peer has it, even if Tranche has no such router.
    pub(super) router: Option<String>,
    pub(super) notes: Vec<String>,
    pub(super) blockers: Vec<String>,
}

impl Translation {
    pub(super) fn of(peer: Peer, container: &Value, namespace: &str) -> Translation {
        let mut all = Translation {
            values: json!({}),
            ..Translation::default()
        };
        let variables = items(&container["env"]);
        if peer == Peer::Flagger {
            all.flag("metrics-server", "http://prometheus:9090", namespace);
        }
        for (name, value) in flags(container) {
            // Under Flagger the variable wins, and under Tranche the flag.
            let variable = name
                .replace('-', "_")
                .to_uppercase()
                .replace("WEBHOOK", "WEBHOOK_URL");
            if !variables
                .iter()
                .any(|it| it["name"] == variable && VARIABLES.contains(&&*variable))
            {
                all.flag(name, value, namespace);
            }
        }
        for variable in variables {
            all.variable(variable, namespace);
        }
        if !items(&container["envFrom"]).is_empty() {
            all.note("its envFrom is not translated; give daemon.env what it sets".into());
        }
        all
    }

    fn flag(&mut self, name: &str, value: &str, namespace: &str) {
        let is_on = !matches!(value, "false" | "False" | "FALSE" | "f" | "F" | "0");
        match name {
            _ if value.contains("$(") => self.blockers.push(format!(
                "its flag {name} names a variable, so translate that one by hand"
            )),
            _ if value.is_empty() || name.ends_with("-workers") => {}
            _ if OF_THE_PROCESS.contains(&name) || name.starts_with("rate-limiter-") => {}
            _ if SAME.contains(&name) || SECRET.contains(&name) => self.argument(name, value),
            "mesh-provider" => {
                self.router = Some(value.to_owned());
                match Provider::named(value) {
                    Ok(_) => self.set(&["releases", "meshProvider"], value),
                    Err(why) => self.note(format!("for a Canary that names no provider, {why}")),
                }
            }
            "metrics-server" => self.set(&["releases", "metricsServer"], qualified(value, namespace)),
            "selector-labels" => {
                self.set(&["releases", "selectorLabels"], Vec::from_iter(value.split(',')));
            }
            "enable-config-tracking" => self.set(&["releases", "configTracking"], is_on),
            "no-cross-namespace-refs" => self.set(&["security", "crossNamespaceRefs"], !is_on),
            "namespace" => self.set(&["namespaces"], vec![value]),
            "kubeconfig-service-mesh" => self.blockers.push(
                "it writes routes in another cluster (kubeconfig-service-mesh), which Tranche cannot".into(),
            ),
            "partition-percent-limit" => match value.parse::<u32>() {
                Ok(limit) => self.set(&["releases", "partitionPercentLimit"], limit.min(100)),
                Err(_) => self.note(format!("its {name} is not a number")),
            },
            // Each Rollout of another kind is refused by itself.
            "filter-workload-type" => {}
            "feature-gates" => self.gates(value),
            _ => self.note(format!("its flag {name} has no equivalent")),
        }
    }

    fn gates(&mut self, gates: &str) {
        let on = gates
            .split(',')
            .filter_map(|gate| gate.trim().strip_suffix("=true"));
        let mut kept = Vec::new();
        for gate in on {
            match gate {
                "AppendPodSelector" | "KeepWorkloadPausedOnRolloutDeletion" => {
                    kept.push(format!("{gate}=true"));
                }
                "AdvancedDeployment" => {}
                "RolloutHistory" => {
                    self.note(
                        "no more RolloutHistory is written; `tranche history` replaces it".into(),
                    );
                }
                _ => self.note(format!("its feature gate {gate} has no equivalent")),
            }
        }
        if !kept.is_empty() {
            self.argument("feature-gates", &kept.join(","));
        }
    }

    fn variable(&mut self, variable: &Value, namespace: &str) {
        if !VARIABLES.iter().any(|name| variable["name"] == *name) {
            return;
        }
        for (field, kind) in [("secretKeyRef", "Secret"), ("configMapKeyRef", "ConfigMap")] {
            if let Some(name) = variable["valueFrom"][field]["name"].as_str() {
                self.note(format!(
                    "copy the {kind} {namespace}/{name} into Tranche's namespace"
                ));
            }
        }
        self.push(&["daemon", "env"], variable.clone());
    }

    fn argument(&mut self, name: &str, value: &str) {
        self.push(&["daemon", "extraArgs"], format!("--{name}={value}").into());
    }

    fn push(&mut self, path: &[&str], value: Value) {
        let all = [items(json::at(&self.values, path)), &[value]].concat();
        self.set(path, all);
    }

    fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        json::set(&mut self.values, path, value);
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// In Go's syntax: one dash or two, and the value after `=` or as the next word.
fn flags(container: &Value) -> Vec<(&str, &str)> {
    let words = ["command", "args"]
        .into_iter()
        .flat_map(|list| items(&container[list]));
    let mut words = words.filter_map(Value::as_str).peekable();
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
            continue;
        };
        flags.push(flag.split_once('=').unwrap_or_else(|| {
            let is_value = |next: &&str| !SWITCHES.contains(&flag) && !next.starts_with('-');
            (flag, words.next_if(is_value).unwrap_or("true"))
        }));
    }
    flags
}

/// The host of a URL, if only the caller's own namespace can resolve it.
pub(super) fn short_host(url: &str) -> Option<String> {
    let host = url.parse::<http::Uri>().ok()?.host()?.to_owned();
    (!host.contains(['.', ':']) && host != "localhost").then_some(host)
}

fn qualified(url: &str, namespace: &str) -> String {
    let Some(host) = short_host(url) else {
        return url.to_owned();
    };
    let before = if url.contains(&format!("@{host}")) {
        "@"
    } else {
        "//"
    };
    url.replacen(
        &format!("{before}{host}"),
        &format!("{before}{host}.{namespace}"),
        1,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(peer: Peer, line: &str, env: Value) -> Translation {
        let words = Vec::from_iter(line.split(' '));
        Translation::of(peer, &json!({"command": words, "env": env}), "mesh")
    }

    #[test]
    fn flaggers_flags_become_values_in_any_of_gos_spellings() {
        let line = "./flagger -log-level=info --mesh-provider nginx -no-cross-namespace-refs \
                    -metrics-server=http://stats:9090/api -enable-config-tracking=false \
                    -selector-labels=app,tier -namespace=shop -slack-url=https://a.example \
                    -slack-user=bot -msteams-url= -magic=1";
        let secret = json!({"name": "SLACK_URL", "valueFrom": {"secretKeyRef": {"name": "chat"}}});
        let found = translated(Peer::Flagger, line, json!([secret, {"name": "TZ"}]));
        let expected = json!({
            "daemon": {"env": [secret], "extraArgs": ["--slack-user=bot"]},
            "namespaces": ["shop"],
            "releases": {
                "configTracking": false,
                "meshProvider": "nginx",
                "metricsServer": "http://stats.mesh:9090/api",
                "selectorLabels": ["app", "tier"],
            },
            "security": {"crossNamespaceRefs": false},
        });
        assert_eq!(found.values, expected);
        let notes = [
            "its flag magic has no equivalent",
            "copy the Secret mesh/chat into Tranche's namespace",
        ];
        assert_eq!(found.notes, notes);
        assert_eq!(found.blockers, [""; 0]);
    }

    #[test]
    fn only_the_gates_that_choose_something_are_kept() {
        let line = "/manager --leader-elect --rollout-workers 9 --partition-percent-limit=70 \
                    --feature-gates=AdvancedDeployment=true,AppendPodSelector=true,RolloutHistory=false";
        let found = translated(Peer::Kruise, line, Value::Null);
        let expected = json!({
            "daemon": {"extraArgs": ["--feature-gates=AppendPodSelector=true"]},
            "releases": {"partitionPercentLimit": 70},
        });
        assert_eq!((found.values, found.notes), (expected, Vec::new()));
    }

    #[test]
    fn what_cannot_be_translated_blocks() {
        let line =
            "./flagger -kubeconfig-service-mesh=/other -cluster-name=$(NAME) -mesh-provider=kuma";
        let found = translated(Peer::Flagger, line, Value::Null);
        assert_eq!(
            (found.blockers.len(), found.router.as_deref()),
            (2, Some("kuma"))
        );
        assert_eq!(
            found.values["releases"],
            json!({"metricsServer": "http://prometheus.mesh:9090"})
        );
    }
}
