//! Which events are asked for.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tranche_cluster::Kind;
use tranche_domain::Event;
use tranche_journal::decode;
use tranche_store::{Envelope, Selection};

/// Those that have a history.
pub const KINDS: [Kind; 4] = [
    Kind::Rollout,
    Kind::Canary,
    Kind::Deployment,
    Kind::TrafficRouting,
];

#[derive(Clone)]
pub enum Scope {
    /// Every object that has had the name.
    Object {
        kind: Kind,
        namespace: String,
        name: String,
    },
    Namespace(String),
    Cluster,
}

impl Scope {
    pub fn object(kind: Kind, namespace: &str, name: &str) -> Scope {
        Scope::Object {
            kind,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn route(&self, filter: &Filter) -> anyhow::Result<String> {
        let path = match self {
            Scope::Object {
                kind,
                namespace,
                name,
            } => {
                let plural = kind.resource().plural;
                format!("/api/v1/namespaces/{namespace}/{plural}/{name}/events")
            }
            Scope::Namespace(namespace) => format!("/api/v1/namespaces/{namespace}/events"),
            Scope::Cluster => "/api/v1/events".into(),
        };
        Ok(format!("{path}?{}", serde_urlencoded::to_string(filter)?))
    }

    /// Of more than one object, only those of these kinds.
    pub(super) fn selection(&self, kinds: &[Kind]) -> Selection {
        let within = match self {
            Scope::Object {
                kind,
                namespace,
                name,
            } => return Selection::Subject(tranche_rollout::subject(*kind, namespace, name)),
            Scope::Namespace(namespace) => Some(namespace.clone()),
            Scope::Cluster => None,
        };
        let kinds = Vec::from_iter(kinds.iter().map(|kind| kind.to_string().to_lowercase()));
        Selection::Subjects(Box::new(move |subject| {
            let [kind, namespace, _] = parts(subject);
            kinds.iter().any(|one| one == kind) && within.iter().all(|only| only == namespace)
        }))
    }
}

/// The kind, in lower case, the namespace and the name in a subject.
pub(super) fn parts(subject: &str) -> [&str; 3] {
    let mut parts = subject.splitn(3, '/');
    [(); 3].map(|()| parts.next().unwrap_or_default())
}

/// The query string of the API. An event must match all that is given.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Separated by commas.
    #[serde(rename = "type")]
    pub types: Option<String>,
    pub user: Option<String>,
    pub release: Option<u32>,
    pub bypasses: bool,
    /// The `position` of the page before.
    pub after: u64,
    /// The `log` of that page.
    pub log: Option<uuid::Uuid>,
    pub limit: Option<usize>,
    pub follow: bool,
}

impl Filter {
    pub const LARGEST_LIMIT: usize = 2000;

    /// A misspelt type would match nothing, and so pass for an answer.
    pub fn check(&self) -> Result<(), String> {
        if (self.limit).is_some_and(|limit| !(1..=Filter::LARGEST_LIMIT).contains(&limit)) {
            return Err(format!("limit: must be 1 to {}", Filter::LARGEST_LIMIT));
        }
        let is_unknown = |kind: &&str| {
            let read = serde_json::from_value::<Event>(json!({ "type": kind }));
            read.is_err_and(|error| error.to_string().starts_with("unknown variant"))
        };
        let unknown = self.each_type().find(is_unknown);
        unknown.map_or(Ok(()), |kind| {
            Err(format!(
                "no event has the type {kind:?}; a type is written as in the history, such as StepApproved"
            ))
        })
    }

    pub(super) fn admits(&self, envelope: &Envelope) -> bool {
        let release = || envelope.release.as_deref()?.parse().ok();
        let is_bypass = || decode(envelope).is_ok_and(|event| event.bypass().is_some());
        self.since.is_none_or(|since| envelope.time >= since)
            && self.until.is_none_or(|until| envelope.time <= until)
            && (self.types.is_none() || self.each_type().any(|kind| kind == envelope.kind))
            && self.user.iter().all(|user| *user == envelope.actor)
            && (self.release.is_none() || self.release == release())
            && (!self.bypasses || is_bypass())
    }

    fn each_type(&self) -> impl Iterator<Item = &str> {
        self.types.iter().flat_map(|all| all.split(','))
    }
}
