//! Checks and listeners as users define them. A plan holds only their names, digests and bounds, so
//! the rest is looked up whenever one is used.

pub mod api;
mod limits;
pub mod remarks;
mod translate;

use std::time::Duration;

use jiff::SignedDuration;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tranche_domain::{Plan, Policy};

use self::api::{AnalysisSpec, Reference};
pub use self::limits::LONGEST_TEXT;
pub use self::translate::seconds;
pub(crate) use self::translate::translate;
use crate::{Kind, Owner, View, flagger, json};

pub const SUCCESS_RATE: &str = "request-success-rate";
pub const DURATION: &str = "request-duration";

/// Those of the plan's policy and of a Canary's own spec, as they are now.
pub fn definitions(view: &View, owner: &Owner, plan: &Plan) -> AnalysisSpec {
    let of_policy = of_policy(view, &owner.namespace, &plan.policy);
    let canary = (owner.kind == Kind::Canary).then(|| flagger::Canary::find(view, owner));
    match canary {
        Some(canary) => flagger::analysis(&canary, of_policy, view.settings()).unwrap_or_default(),
        None => of_policy,
    }
}

/// None are left if it is gone.
pub(crate) fn of_policy(view: &View, namespace: &str, policy: &Policy) -> AnalysisSpec {
    let found =
        (policy.name.as_ref()).and_then(|name| view.get(Kind::ReleasePolicy, namespace, name));
    let spec = found.and_then(|found| AnalysisSpec::deserialize(&found["spec"]["analysis"]).ok());
    spec.unwrap_or_default()
}

pub fn digest(definition: &impl Serialize) -> String {
    json::fingerprint(&serde_json::json!(definition))
}

/// A span such as `1m30s`, or else so many seconds.
pub fn span(text: Option<&String>, default_seconds: u64) -> Result<Duration, String> {
    let Some(text) = text else {
        return Ok(Duration::from_secs(default_seconds));
    };
    let parsed = text
        .parse::<SignedDuration>()
        .ok()
        .and_then(|span| span.try_into().ok());
    parsed.ok_or_else(|| format!("{text:?} is not a duration such as 30s or 1m"))
}

impl Reference {
    /// Whether it names another namespace, and the daemon forbids that.
    pub fn is_forbidden(&self, view: &View, owner: &Owner) -> bool {
        view.settings().no_cross_namespace_refs && *self.namespace_for(owner) != owner.namespace
    }

    pub fn namespace_for<'a>(&'a self, owner: &'a Owner) -> &'a String {
        let named = self.namespace.as_ref().filter(|name| !name.is_empty());
        named.unwrap_or(&owner.namespace)
    }

    /// The spec that it refers to, with its namespace.
    pub fn follow<T: DeserializeOwned>(
        &self,
        view: &View,
        kind: Kind,
        owner: &Owner,
    ) -> Result<(T, String), String> {
        let (name, namespace) = (&self.name, self.namespace_for(owner));
        if self.is_forbidden(view, owner) {
            return Err(format!(
                "{kind} {namespace}/{name} is in another namespace, which the daemon forbids"
            ));
        }
        let found = view.get(kind, namespace, name);
        let found = found.ok_or_else(|| format!("{kind} {namespace}/{name} does not exist"))?;
        let spec = T::deserialize(&found["spec"]);
        Ok((
            spec.map_err(|error| format!("{kind} {namespace}/{name}: {error}"))?,
            namespace.clone(),
        ))
    }
}
