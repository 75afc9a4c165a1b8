//! Names one object of any kind.

use std::fmt;

use kube::core::{ApiResource, GroupVersionKind};

#[derive(Clone, Debug, PartialEq)]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl ObjectRef {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// Its path on the API server.
    pub fn path(&self) -> String {
        format!("{}/{}", self.collection_path(), self.name)
    }

    pub fn collection_path(&self) -> String {
        collection_path(&self.api_version, &self.kind, &self.namespace)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

pub(super) fn group_path(api_version: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    format!("/{root}/{api_version}")
}

/// An empty namespace means all of them.
pub(crate) fn collection_path(api_version: &str, kind: &str, namespace: &str) -> String {
    let group = group_path(api_version);
    match namespace {
        "" => format!("{group}/{}", plural(kind)),
        _ => format!("{group}/namespaces/{namespace}/{}", plural(kind)),
    }
}

pub(crate) fn plural(kind: &str) -> String {
    ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural
}
