//! The kinds that Tranche serves, from its CRDs, and which of them an object means to be.

use std::sync::LazyLock;

use serde_json::{Value, json};
use tranche_cluster::json::{self, items};
use tranche_cluster::{Kind, crds};

use super::hints::{closest, did_you_mean, listed};
use super::values::IN_WORDS;

const CHECKED: [Kind; 6] = [
    Kind::Rollout,
    Kind::TrafficRouting,
    Kind::Canary,
    Kind::MetricTemplate,
    Kind::AlertProvider,
    Kind::ReleasePolicy,
];
/// Real kinds of our groups that Tranche does not serve.
const NOT_SERVED: [(&str, &str); 1] = [("rollouts.kruise.io", "RolloutHistory")];
/// A group that differs by more letters is no slip of the finger.
const TYPOS_IN_A_GROUP: usize = 2;

static SERVED: LazyLock<Vec<Served>> = LazyLock::new(|| {
    let crds: Vec<_> = crds().iter().map(|crd| json!(crd.spec)).collect();
    let versions = crds.iter().flat_map(|crd| {
        let versions = items(&crd["versions"]).iter();
        versions.map(move |version| Served::new(crd, version))
    });
    versions.collect()
});

/// One version of one kind.
pub(super) struct Served {
    group: String,
    pub(super) version: String,
    kind: String,
    pub(super) schema: Value,
}

pub(super) enum Identity {
    Checked(&'static Served),
    /// With the field, and what is wrong with it.
    Mistaken(&'static str, String),
    Other,
}

impl Served {
    fn new(crd: &Value, version: &Value) -> Served {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut schema = version["schema"]["openAPIV3Schema"].clone();
        // The API server knows the first three by itself, and drops a status that is applied.
        for (field, its_schema) in [
            ("apiVersion", json!({})),
            ("kind", json!({})),
            ("metadata", metadata()),
            ("status", json!({})),
        ] {
            json::set(&mut schema, &["properties", field], its_schema);
        }
        Served {
            group: text(&crd["group"]),
            version: text(&version["name"]),
            kind: text(&crd["names"]["kind"]),
            schema,
        }
    }

    fn is_checked(&self) -> bool {
        CHECKED.iter().any(|kind| kind.names().2 == self.kind)
    }

    fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    /// Whether a group is a mistake for this one, and not some other project's.
    fn is_meant_by(&self, group: &str) -> bool {
        let group = group.to_lowercase();
        let project = self.group.rsplit('.').nth(1);
        // Kruise calls itself OpenKruise too.
        let names_project = |label: &str| Some(label.trim_start_matches("open")) == project;
        // A CRD's group has a dot, so a built-in group or a bare version cannot have this kind.
        (!group.is_empty() && !group.contains('.'))
            || group.split('.').any(names_project)
            || strsim::osa_distance(&self.group, &group) <= TYPOS_IN_A_GROUP
    }

    pub(super) fn other_version(&self) -> Option<&'static Served> {
        (SERVED.iter()).find(|other| other.kind == self.kind && other.version != self.version)
    }
}

pub(super) fn mentions_a_group(text: &str) -> bool {
    SERVED.iter().any(|one| text.contains(&one.group))
}

pub(super) fn identify(object: &Value) -> Identity {
    let [api_version, kind] =
        ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
    let group = api_version.split('/').next().unwrap_or_default();
    if NOT_SERVED.contains(&(group, kind)) {
        return Identity::Other;
    }
    let versions: Vec<_> = SERVED.iter().filter(|one| one.kind == kind).collect();
    if let Some(served) = versions.iter().find(|one| one.api_version() == api_version) {
        return match served.is_checked() {
            true => Identity::Checked(served),
            false => Identity::Other,
        };
    }
    let names: Vec<_> = versions.iter().map(|one| one.api_version()).collect();
    let names = listed(names.iter().map(String::as_str), "or");
    if !versions.is_empty() && SERVED.iter().any(|one| one.is_meant_by(group)) {
        return Identity::Mistaken(
            "apiVersion",
            format!("{api_version} has no {kind}; use {names}"),
        );
    }
    if !versions.is_empty() && api_version.is_empty() && object["spec"].is_object() {
        return Identity::Mistaken("apiVersion", format!("is required; use {names}"));
    }
    let mut kinds: Vec<_> = (SERVED.iter().filter(|one| one.group == group))
        .map(|one| one.kind.as_str())
        .collect();
    kinds.dedup();
    match closest(kind, kinds.iter().copied()) {
        _ if kinds.is_empty() => Identity::Other,
        _ if kind.is_empty() => Identity::Mistaken("kind", "is required".into()),
        Some(meant) => Identity::Mistaken("kind", format!("unknown kind; {}", did_you_mean(meant))),
        None => Identity::Mistaken(
            "kind",
            format!("unknown kind; {group} has {}", listed(kinds, "and")),
        ),
    }
}

fn metadata() -> Value {
    let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let mut fields = json!({
        "name": {"type": "string", "maxLength": 253, "pattern": format!(r"^{label}(\.{label})*$"), IN_WORDS: "lower-case letters and digits, with - or . inside"},
        "generateName": {"type": "string"},
        "namespace": {"type": "string", "maxLength": 63, "pattern": format!("^({label})?$"), IN_WORDS: "lower-case letters and digits, with - inside"},
        "labels": texts,
        "annotations": texts,
        "finalizers": {"type": "array", "items": {"type": "string"}},
    });
    for set_by_servers in [
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "ownerReferences",
        "resourceVersion",
        "selfLink",
        "uid",
    ] {
        json::set(&mut fields, &[set_by_servers], json!({}));
    }
    json!({"type": "object", "properties": fields})
}
