//! One object from the files: as it was written, and as the API server would store it.

use serde_json::{Value, json};
use tranche_cluster::kruise::alpha::{self, Version};
use tranche_cluster::{Kind, Object, json};

use super::catalog::{self, Identity};
use super::faults::{Fault, Faults};
use super::{alone, neighbours, schema};
use crate::input::Written;
use crate::report::without_url;
use crate::{Finding, ObjectName, Options};

pub(super) struct Manifest {
    /// Its file's place among the sources.
    pub(super) source: usize,
    pub(super) file: String,
    pub(super) name: ObjectName,
    pub(super) kind: Kind,
    pub(super) stored: Object,
    /// Or else it is only a neighbour of those that are.
    pub(super) is_checked: bool,
    /// What is wrong with it, whatever else the files hold.
    pub(super) faults: Faults,
    written: Written,
}

impl Manifest {
    /// None for a document that is no Kubernetes object.
    pub(super) fn admit(
        source: usize,
        file: &str,
        written: Written,
        options: &Options,
    ) -> Option<Manifest> {
        let text = |path: &[&str]| json::at(&written.value, path).as_str().unwrap_or_default();
        let namespace = Some(text(&["metadata", "namespace"])).filter(|name| !name.is_empty());
        let name = ObjectName {
            kind: text(&["kind"]).to_owned(),
            namespace: namespace.unwrap_or(&options.namespace).to_owned(),
            name: text(&["metadata", "name"]).to_owned(),
        };
        let identity = catalog::identify(&written.value);
        if matches!(identity, Identity::Other) && (name.kind.is_empty() || name.name.is_empty()) {
            return None;
        }
        let kind = neighbours::kind(text(&["apiVersion"]), &name.kind);
        let (mut value, mut faults) = (written.value.clone(), Faults::default());
        match &identity {
            Identity::Checked(served) => {
                schema::apply(served, &mut value, &mut faults);
                json::remove(&mut value, &["status"]);
            }
            Identity::Mistaken(field, why) => faults.error(field, why),
            Identity::Other => {}
        }
        create(&mut value, &name, (source, written.locate("").line));
        if kind == Kind::Rollout {
            value = alpha::convert(&value, Version::Beta);
        }
        let stored = Object::from(value);
        if let Identity::Checked(served) = identity {
            alone::check(kind, &served.version, &stored, options, &mut faults);
        }
        Some(Manifest {
            source,
            file: file.to_owned(),
            name,
            kind,
            stored,
            is_checked: !matches!(identity, Identity::Other),
            faults,
            written,
        })
    }

    pub(super) fn line(&self) -> usize {
        self.written.locate("").line
    }

    pub(super) fn findings(&self, faults: Faults) -> impl Iterator<Item = Finding> {
        faults.all.into_iter().map(
            |Fault {
                 severity,
                 field,
                 message,
             }| {
                let field = self.as_written(field);
                let at = self.written.locate(&field);
                Finding {
                    severity,
                    file: self.file.clone(),
                    line: Some(at.line),
                    column: Some(at.column),
                    object: Some(self.name.clone()),
                    field: Some(without_url(&field)),
                    message,
                }
            },
        )
    }

    /// The rules name v1beta1's fields, and v1alpha1 has other names for three of them.
    fn as_written(&self, field: String) -> String {
        let is_alpha = self.written.value["apiVersion"] == Version::Alpha.api_version();
        if !is_alpha || self.kind != Kind::Rollout || self.written.has(&field) {
            return field;
        }
        if let Some(rest) = field.strip_prefix("spec.workloadRef") {
            return format!("spec.objectRef.workloadRef{rest}");
        }
        let step = field
            .strip_suffix(".traffic")
            .or(field.strip_suffix(".replicas"));
        let weight = step.map(|step| format!("{step}.weight"));
        weight
            .filter(|weight| self.written.has(weight))
            .unwrap_or(field)
    }
}

/// Sets what the API server sets. Objects are as old as their place in the files says.
fn create(object: &mut Value, name: &ObjectName, (source, line): (usize, usize)) {
    for (field, value) in [
        ("namespace", json!(name.namespace)),
        (
            "uid",
            json!(format!("{}/{}/{}", name.kind, name.namespace, name.name)),
        ),
        (
            "creationTimestamp",
            json!(format!("{source:010}{line:010}")),
        ),
        ("deletionTimestamp", Value::Null),
    ] {
        json::set(object, &["metadata", field], value);
    }
}
