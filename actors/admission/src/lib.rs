//! The rules of admission: they hold workloads, validate plans, and say who did what. Each is a
//! function of a request and the cache.

mod alpha;
mod canary;
mod hold;
mod rollout;
mod target;

use k8s_openapi::api::authentication::v1::UserInfo;
use serde_json::Value;
use tranche_cluster::{Object, View, json, names};
use tranche_domain::Weight;

pub use crate::canary::validate as validate_canary;
pub use crate::rollout::guard_batch_release;

/// A write that the API server is about to store.
pub struct Request {
    pub namespace: String,
    /// The version that the client wrote in. The objects here are converted to the stored one.
    pub version: String,
    pub new: Object,
    pub old: Option<Object>,
    pub user: UserInfo,
    pub field_manager: Option<String>,
    pub dry_run: bool,
}

pub fn stamp_author(request: &Request) -> Admitted {
    let mut admitted = Value::clone(&request.new);
    request.stamp(&mut admitted, request.changes_the_spec());
    admitted.into()
}

impl Request {
    fn changes_the_spec(&self) -> bool {
        (self.old.as_ref()).is_none_or(|old| old["spec"] != self.new["spec"])
    }

    pub fn username(&self) -> &str {
        self.user.username.as_deref().unwrap_or("unknown")
    }

    /// Sets who changed the object, or else keeps the old answer: clients cannot write it.
    fn stamp(&self, object: &mut Value, changed: bool) {
        let path = ["metadata", "annotations", names::CHANGED_BY];
        let before = self
            .old
            .as_ref()
            .and_then(|old| old.annotation(names::CHANGED_BY));
        match changed.then(|| self.username()).or(before) {
            Some(user) => json::set(object, &path, user),
            None => json::remove(object, &path),
        }
    }
}

#[derive(Debug, Default)]
pub struct Admitted {
    /// What to store instead.
    pub changed: Option<Value>,
    pub warnings: Vec<String>,
}

impl From<Value> for Admitted {
    fn from(changed: Value) -> Admitted {
        Admitted {
            changed: Some(changed),
            warnings: Vec::new(),
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    Invalid(String),
    Forbidden(String),
    Unavailable(String),
}

pub type Verdict = Result<Admitted, Refusal>;

pub fn hold_workload(request: &Request, view: &View) -> Verdict {
    target::admit(request, view).map_or_else(|| hold::hold(request, view), Ok)
}

/// For the object as it will be stored. [`hold_workload`] is not called for a write that only
/// scales, even if a later webhook then changes its template.
pub fn confirm_hold(request: &Request, view: &View) -> Verdict {
    match hold_workload(request, view)?.changed {
        Some(held) if held["spec"] != request.new["spec"] => Err(Refusal::Invalid(
            "spec.template: another webhook changed it, too late for the release to be held; \
             change an annotation in the same update"
                .into(),
        )),
        _ => Ok(Admitted::default()),
    }
}

/// The rules of v1alpha1 come first, because they name the fields that the user wrote.
pub fn validate_rollout(
    request: &Request,
    view: &View,
    partition_limit: Weight,
    is_ours: bool,
) -> Verdict {
    if !is_ours {
        alpha::ensure_convertible(request)?;
    }
    let warnings = alpha::validate(request)?.warnings;
    let mut admitted = rollout::validate(request, view, partition_limit)?;
    admitted.warnings.extend(warnings);
    Ok(admitted)
}

#[cfg(test)]
impl Request {
    fn by(user: &str, old: Option<&Value>, new: &Value) -> Request {
        Request {
            namespace: "shop".into(),
            version: "v1beta1".into(),
            new: new.clone().into(),
            old: old.cloned().map(Object::from),
            user: UserInfo {
                username: Some(user.into()),
                ..UserInfo::default()
            },
            field_manager: None,
            dry_run: false,
        }
    }
}
