//! Flagger's API, `flagger.app/v1beta1`: a translation in and a status projection out.

mod affinity;
mod analysis;
mod canary;
mod pair;
mod providers;
mod schema;
mod status;
pub mod target;
mod tasks;
#[cfg(test)]
mod tests;
mod translate;
mod validate;

use serde_json::{Value, json};

pub use self::affinity::Cookies;
pub(crate) use self::analysis::analysis;
pub use self::analysis::is_daemons_hook;
pub use self::canary::{Canary, Provider, Strategy, escaped, whole};
pub use self::pair::{Pair, primary_of};
pub use self::providers::{
    AlertProvider, AlertProviderSpec, Chat, MetricProvider, MetricTemplate, MetricTemplateSpec,
    SecretRef,
};
pub(crate) use self::schema::crd;
pub use self::status::phase;
pub(crate) use self::status::{failure_status, project};
pub use self::translate::{default_policy, follows, plan, value_match};
pub use self::validate::warnings;
use crate::{Kind, Object, View, json};

/// Whether a Secret of this type can be part of a revision.
pub fn is_tracked_type(secret_type: &Value) -> bool {
    let tracked = [
        "Opaque",
        "kubernetes.io/basic-auth",
        "kubernetes.io/ssh-auth",
        "kubernetes.io/tls",
    ];
    tracked.iter().any(|name| secret_type == name)
}

/// Of a ConfigMap or a Secret. It is Flagger's, unless there is `binaryData`, which that leaves out.
pub fn checksum(config: &Value) -> String {
    let content = match &config["binaryData"] {
        Value::Null => config["data"].clone(),
        binary => json!([config["data"], binary]),
    };
    let mut text = json::canonical(&content);
    for special in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        text = text.replace(special, &format!(r"\u{:04x}", u32::from(special)));
    }
    json::sha256_hex(&text).chars().take(16).collect()
}

/// Whether this Canary has begun to make a primary.
pub fn has_built(view: &View, canary: &Object) -> bool {
    !view
        .children(Kind::ControllerRevision, canary.namespace(), canary.uid())
        .is_empty()
}
