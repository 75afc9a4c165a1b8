//! The kinds of object that the daemon watches and writes.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use kube::core::{ApiResource, GroupVersionKind};

use crate::workloads::strategy;
use crate::{Object, backends, names, peers};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Rollout,
    BatchRelease,
    ReleaseCommand,
    Deployment,
    ReplicaSet,
    Service,
    EndpointSlice,
    HttpRoute,
    Ingress,
    ReleasePolicy,
    StatefulSet,
    DaemonSet,
    CloneSet,
    AdvancedStatefulSet,
    AdvancedDaemonSet,
    ControllerRevision,
    Pod,
    Autoscaler,
    TrafficRouting,
    MetricTemplate,
    AlertProvider,
    /// Only those that hold scripts.
    ConfigMap,
    Canary,
    /// These three are watched only in the namespaces where a Canary needs them.
    PodsConfigMap,
    Secret,
    DisruptionBudget,
    /// One that is met at run time: a route that a plan names, KEDA's ScaledObject, or a remark.
    Custom(&'static Custom),
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Custom {
    group: String,
    version: String,
    kind: String,
    plural: String,
}

impl Kind {
    pub const ALL: [Kind; 23] = [
        Kind::Rollout,
        Kind::BatchRelease,
        Kind::ReleaseCommand,
        Kind::Deployment,
        Kind::ReplicaSet,
        Kind::Service,
        Kind::EndpointSlice,
        Kind::HttpRoute,
        Kind::Ingress,
        Kind::ReleasePolicy,
        Kind::StatefulSet,
        Kind::DaemonSet,
        Kind::CloneSet,
        Kind::AdvancedStatefulSet,
        Kind::AdvancedDaemonSet,
        Kind::ControllerRevision,
        Kind::Pod,
        Kind::Autoscaler,
        Kind::TrafficRouting,
        Kind::MetricTemplate,
        Kind::AlertProvider,
        Kind::ConfigMap,
        Kind::Canary,
    ];

    /// Each is kept for good, so a user's name for one must be checked first.
    pub fn custom(resource: &ApiResource) -> Kind {
        static KNOWN: Mutex<BTreeSet<&'static Custom>> = Mutex::new(BTreeSet::new());
        let custom = Custom {
            group: resource.group.clone(),
            version: resource.version.clone(),
            kind: resource.kind.clone(),
            plural: resource.plural.clone(),
        };
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = known.get(&custom).copied();
        let kept = kept.unwrap_or_else(|| Box::leak(Box::new(custom)));
        known.insert(kept);
        Kind::Custom(kept)
    }

    pub fn resource(self) -> ApiResource {
        self.resource_in(self.names().1)
    }

    /// In each version that we can use, the best first.
    pub(crate) fn resources(self) -> impl Iterator<Item = ApiResource> {
        let older = (self == Kind::HttpRoute).then(|| self.resource_in("v1beta1"));
        [self.resource()].into_iter().chain(older)
    }

    fn resource_in(self, version: &str) -> ApiResource {
        let (group, _, kind) = self.names();
        let names = GroupVersionKind::gvk(group, version, kind);
        match self {
            Kind::Custom(custom) => ApiResource::from_gvk_with_plural(&names, &custom.plural),
            _ => ApiResource::from_gvk(&names),
        }
    }

    /// Group, version and kind.
    pub fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Kind::Rollout => ("rollouts.kruise.io", "v1beta1", "Rollout"),
            Kind::BatchRelease => ("rollouts.kruise.io", "v1beta1", "BatchRelease"),
            Kind::ReleaseCommand => ("tranche.dev", "v1alpha1", "ReleaseCommand"),
            Kind::Deployment => ("apps", "v1", "Deployment"),
            Kind::ReplicaSet => ("apps", "v1", "ReplicaSet"),
            Kind::Service => ("", "v1", "Service"),
            Kind::EndpointSlice => ("discovery.k8s.io", "v1", "EndpointSlice"),
            Kind::HttpRoute => ("gateway.networking.k8s.io", "v1", "HTTPRoute"),
            Kind::Ingress => ("networking.k8s.io", "v1", "Ingress"),
            Kind::ReleasePolicy => ("tranche.dev", "v1alpha1", "ReleasePolicy"),
            Kind::StatefulSet => ("apps", "v1", "StatefulSet"),
            Kind::DaemonSet => ("apps", "v1", "DaemonSet"),
            Kind::CloneSet => ("apps.kruise.io", "v1alpha1", "CloneSet"),
            Kind::AdvancedStatefulSet => ("apps.kruise.io", "v1beta1", "StatefulSet"),
            Kind::AdvancedDaemonSet => ("apps.kruise.io", "v1alpha1", "DaemonSet"),
            Kind::ControllerRevision => ("apps", "v1", "ControllerRevision"),
            Kind::Pod => ("", "v1", "Pod"),
            Kind::Autoscaler => ("autoscaling", "v2", "HorizontalPodAutoscaler"),
            Kind::TrafficRouting => ("rollouts.kruise.io", "v1alpha1", "TrafficRouting"),
            Kind::MetricTemplate => ("flagger.app", "v1beta1", "MetricTemplate"),
            Kind::AlertProvider => ("flagger.app", "v1beta1", "AlertProvider"),
            Kind::ConfigMap | Kind::PodsConfigMap => ("", "v1", "ConfigMap"),
            Kind::Canary => ("flagger.app", "v1beta1", "Canary"),
            Kind::Secret => ("", "v1", "Secret"),
            Kind::DisruptionBudget => ("policy", "v1", "PodDisruptionBudget"),
            Kind::Custom(custom) => (&custom.group, &custom.version, &custom.kind),
        }
    }

    /// Whether its CRD is never ours to install.
    pub(crate) fn is_optional(self) -> bool {
        self == Kind::HttpRoute || self.names().0 == "apps.kruise.io"
    }

    pub(crate) fn is_flaggers_provider(self) -> bool {
        matches!(self, Kind::MetricTemplate | Kind::AlertProvider)
    }

    /// Whether one in another namespace can matter to a rollout.
    pub(crate) fn counts_across_namespaces(self) -> bool {
        self.is_flaggers_provider() || matches!(self, Kind::HttpRoute | Kind::Custom(_))
    }

    /// The field by which the API server can select an object's children.
    pub(crate) fn parent_field(self) -> Option<&'static str> {
        match self {
            Kind::Rollout => Some("spec.workloadRef.name"),
            Kind::Canary => Some("spec.targetRef.name"),
            _ => None,
        }
    }

    /// Whether other writers may undo what we write to it, so that it matters who wrote last.
    pub(crate) fn has_rivals(self) -> bool {
        !matches!(
            self,
            Kind::Pod | Kind::EndpointSlice | Kind::ControllerRevision | Kind::BatchRelease
        )
    }

    /// Whether [`View::marked`](crate::View::marked) finds this object.
    pub(crate) fn marks(self, object: &Object) -> bool {
        self == Kind::Deployment && strategy::is_taken_over(object)
    }

    /// What [`View::children`](crate::View::children) finds this object by, each with its namespace.
    /// A route is found by the Services that it sends requests to.
    pub(crate) fn parents_of(self, object: &Object) -> Vec<(&str, &str)> {
        let namespace = object.namespace();
        match (self, self.names()) {
            (Kind::HttpRoute, _) => [
                backends::of_http_route(object, namespace),
                backends::hostnames_of(object),
            ]
            .concat(),
            (Kind::Ingress, _) => backends::of_ingress(object, namespace),
            (_, (names::ISTIO, _, "VirtualService")) => {
                backends::of_virtual_service(object, namespace)
            }
            _ => {
                let parent = self.parent_of(object).map(|parent| (namespace, parent));
                let peer = (self == Kind::Deployment).then(|| peers::as_parent(object));
                parent.into_iter().chain(peer.flatten()).collect()
            }
        }
    }

    fn parent_of(self, object: &Object) -> Option<&str> {
        match self {
            Kind::Rollout => object["spec"]["workloadRef"]["name"].as_str(),
            Kind::ReleaseCommand => object["spec"]["target"]["uid"].as_str(),
            // A canary that Kruise made is known by its BatchRelease.
            Kind::Deployment => object.annotation(names::CREATED_FOR).or_else(|| {
                (object.label(names::CANARY_DEPLOYMENT_LABEL)).and(object.controller_uid())
            }),
            Kind::Canary => object["spec"]["targetRef"]["name"].as_str(),
            Kind::ControllerRevision if object["data"]["configs"].is_object() => {
                object.annotation(names::CREATED_FOR)
            }
            Kind::ReplicaSet | Kind::ControllerRevision | Kind::Pod => object.controller_uid(),
            Kind::Autoscaler => {
                let target = object["spec"]["scaleTargetRef"]["name"].as_str()?;
                Some(target.strip_suffix(names::DETACHED).unwrap_or(target))
            }
            Kind::EndpointSlice => object.label("kubernetes.io/service-name"),
            _ => None,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.names().2)
    }
}
