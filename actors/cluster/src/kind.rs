//! The kinds of object that the daemon watches and writes.

use std::fmt;

use kube::core::{ApiResource, GroupVersionKind};

use crate::{Object, names};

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
}

impl Kind {
    pub const ALL: [Kind; 9] = [
        Kind::Rollout,
        Kind::BatchRelease,
        Kind::ReleaseCommand,
        Kind::Deployment,
        Kind::ReplicaSet,
        Kind::Service,
        Kind::EndpointSlice,
        Kind::HttpRoute,
        Kind::Ingress,
    ];

    pub fn resource(self) -> ApiResource {
        let (group, version, kind) = match self {
            Kind::Rollout => ("rollouts.kruise.io", "v1beta1", "Rollout"),
            Kind::BatchRelease => ("rollouts.kruise.io", "v1beta1", "BatchRelease"),
            Kind::ReleaseCommand => ("tranche.dev", "v1alpha1", "ReleaseCommand"),
            Kind::Deployment => ("apps", "v1", "Deployment"),
            Kind::ReplicaSet => ("apps", "v1", "ReplicaSet"),
            Kind::Service => ("", "v1", "Service"),
            Kind::EndpointSlice => ("discovery.k8s.io", "v1", "EndpointSlice"),
            Kind::HttpRoute => ("gateway.networking.k8s.io", "v1", "HTTPRoute"),
            Kind::Ingress => ("networking.k8s.io", "v1", "Ingress"),
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
    }

    /// Whether the daemon runs without this kind's CRD, and notices when it arrives.
    pub(crate) fn is_optional(self) -> bool {
        self == Kind::HttpRoute
    }

    /// What [`View::children`](crate::View::children) finds this object by.
    pub(crate) fn parent_of(self, object: &Object) -> Option<&str> {
        match self {
            Kind::Rollout => object["spec"]["workloadRef"]["name"].as_str(),
            Kind::ReleaseCommand => object["spec"]["target"]["uid"].as_str(),
            Kind::Deployment => object.annotation(names::CREATED_FOR),
            Kind::ReplicaSet => object.controller_uid(),
            Kind::EndpointSlice => object.label("kubernetes.io/service-name"),
            Kind::BatchRelease | Kind::Service | Kind::HttpRoute | Kind::Ingress => None,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.resource().kind)
    }
}
