//! Every change in a namespace, in the order in which etcd made them, each with its author.

mod attribution;
mod kind;
mod recorder;
mod timeline;

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

pub use kind::Kind;
pub(crate) use recorder::Recorder;

use crate::json;

#[derive(Clone, Debug, Default)]
pub struct History {
    pub changes: Vec<Change>,
}

/// One watch event.
#[derive(Clone, Debug)]
pub struct Change {
    pub resource_version: u64,
    pub kind: Kind,
    /// The state after the change, with `managedFields`; the last state if it was deleted.
    pub object: Arc<Value>,
    pub deleted: bool,
    pub author: Author,
    /// The change was made at some moment between these two.
    pub earliest: Timestamp,
    pub latest: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Author {
    Tranche,
    User(String),
    /// Kubernetes' own controllers, or the node.
    Cluster,
}

impl Change {
    pub fn name(&self) -> &str {
        json::name(&self.object)
    }
}

impl History {
    pub fn changes_of(&self, kind: Kind, name: &str) -> impl Iterator<Item = &Change> {
        self.changes
            .iter()
            .filter(move |change| change.kind == kind && change.name() == name)
    }

    /// Each value that `read` gave of an object over time, without immediate repeats: for example
    /// every status of a Rollout.
    pub fn values<T: PartialEq>(
        &self,
        kind: Kind,
        name: &str,
        read: impl Fn(&Value) -> T,
    ) -> Vec<T> {
        let states = self.changes_of(kind, name).filter(|change| !change.deleted);
        let mut values: Vec<_> = states.map(|change| read(&change.object)).collect();
        values.dedup();
        values
    }

    /// Each weight that an HTTPRoute gave a Service in its first rule that names it. `None` stands
    /// for a time in which it did not name it.
    pub fn weights(&self, route: &str, service: &str) -> Vec<Option<u64>> {
        self.values(Kind::HttpRoute, route, |route| {
            let rules = json::items(&route["spec"]["rules"]);
            let mut backends = rules
                .iter()
                .flat_map(|rule| json::items(&rule["backendRefs"]));
            backends.find(|backend| backend["name"] == service)?["weight"].as_u64()
        })
    }

    /// One line for each change that matters to a release, for reading a failure.
    pub fn timeline(&self) -> String {
        timeline::render(self)
    }
}
