//! The part of a cluster that one daemon sees, and the part of that which it drives.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use crate::departure::{self, Departure};
use crate::{Kind, Object};

/// By default, everything.
#[derive(Clone, Debug, Default)]
pub struct Fleet {
    /// Its daemon's name, unless that is the usual one.
    pub daemon: Option<String>,
    /// The only namespaces that may be read, if there are any.
    pub visible: Vec<String>,
    /// The only namespaces that are driven, if there are any.
    pub only: Vec<String>,
    /// Those that other daemons drive.
    pub skipped: Vec<String>,
    /// Objects with other labels are seen, but left to other daemons.
    pub selector: Selector,
    pub without_kruise: bool,
    pub without_flagger: bool,
    /// For `tranche uninstall`: the UIDs of all that it drives.
    pub leaving: Option<BTreeSet<String>>,
}

impl Fleet {
    /// Whether this daemon acts for a Rollout, a Canary, a policy, or anything with a stream.
    pub fn drives(&self, object: &Object) -> bool {
        let labels = || BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        match &self.leaving {
            Some(leaving) => leaving.contains(object.uid()) && departure::is_handed_back(object),
            None if Departure::of(object).is_some() => false,
            None => self.selector.selects_all() || self.selector.matches(&labels()),
        }
    }

    /// False for the kinds of an API that is turned off. They count as having no objects.
    pub fn has(&self, kind: Kind) -> bool {
        match kind {
            Kind::Rollout | Kind::BatchRelease | Kind::TrafficRouting => !self.without_kruise,
            Kind::Canary => !self.without_flagger,
            _ => true,
        }
    }

    /// Those of the APIs that are turned on.
    pub fn crds(&self) -> Vec<CustomResourceDefinition> {
        let mut all = crate::crds();
        all.retain(|crd| match crd.spec.group.as_str() {
            "rollouts.kruise.io" => !self.without_kruise,
            "flagger.app" => !self.without_flagger,
            _ => true,
        });
        all
    }

    /// Whether the daemon runs without this kind's CRD, and notices when it arrives.
    pub(crate) fn can_lack(&self, kind: Kind) -> bool {
        kind.is_optional() || (self.without_flagger && kind.is_flaggers_provider())
    }

    /// One watch each. `None` is a watch of all namespaces.
    pub(crate) fn scopes(&self, kind: Kind) -> Vec<Option<String>> {
        let namespaces = match self.only.is_empty() || kind.counts_across_namespaces() {
            true => &self.visible,
            false => &self.only,
        };
        match namespaces.is_empty() {
            true => vec![None],
            false => (namespaces.iter())
                .filter(|namespace| !self.skips(kind).contains(namespace))
                .map(|namespace| Some(namespace.clone()))
                .collect(),
        }
    }

    pub(crate) fn skips(&self, kind: Kind) -> &[String] {
        match kind.counts_across_namespaces() {
            true => &[],
            false => &self.skipped,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(all: &[&str]) -> Vec<String> {
        all.iter().map(|name| (*name).to_owned()).collect()
    }

    #[test]
    fn a_daemon_with_a_share_of_the_namespaces_still_sees_the_others_templates() {
        let share = Fleet {
            only: names(&["a"]),
            ..Fleet::default()
        };
        assert_eq!(share.scopes(Kind::Rollout), [Some("a".into())]);
        assert_eq!(share.scopes(Kind::MetricTemplate), [None]);

        let rest = Fleet {
            visible: names(&["a", "b"]),
            skipped: names(&["a"]),
            ..Fleet::default()
        };
        assert_eq!(rest.scopes(Kind::Rollout), [Some("b".into())]);
        assert_eq!(rest.scopes(Kind::MetricTemplate).len(), 2);
    }
}
