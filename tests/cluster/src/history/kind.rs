//! The kinds whose every change is recorded.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Deployment,
    ReplicaSet,
    Pod,
    Service,
    EndpointSlice,
    HttpRoute,
    Ingress,
    Rollout,
    ReleaseCommand,
}

impl Kind {
    pub const ALL: [Self; 9] = [
        Self::Deployment,
        Self::ReplicaSet,
        Self::Pod,
        Self::Service,
        Self::EndpointSlice,
        Self::HttpRoute,
        Self::Ingress,
        Self::Rollout,
        Self::ReleaseCommand,
    ];

    /// The object of this kind with that name.
    pub fn named(self, namespace: &str, name: &str) -> crate::ObjectRef {
        crate::ObjectRef::new(self.api_version(), self.name(), namespace, name)
    }

    pub fn name(self) -> &'static str {
        self.type_meta().1
    }

    pub fn api_version(self) -> &'static str {
        self.type_meta().0
    }

    fn type_meta(self) -> (&'static str, &'static str) {
        match self {
            Self::Deployment => ("apps/v1", "Deployment"),
            Self::ReplicaSet => ("apps/v1", "ReplicaSet"),
            Self::Pod => ("v1", "Pod"),
            Self::Service => ("v1", "Service"),
            Self::EndpointSlice => ("discovery.k8s.io/v1", "EndpointSlice"),
            Self::HttpRoute => ("gateway.networking.k8s.io/v1", "HTTPRoute"),
            Self::Ingress => ("networking.k8s.io/v1", "Ingress"),
            Self::Rollout => ("rollouts.kruise.io/v1beta1", "Rollout"),
            Self::ReleaseCommand => ("tranche.dev/v1alpha1", "ReleaseCommand"),
        }
    }

    pub(crate) fn is_route(self) -> bool {
        matches!(self, Self::HttpRoute | Self::Ingress)
    }

    /// Whether its CRD comes with Tranche, and so after the cluster has started.
    pub(super) fn is_installed_later(self) -> bool {
        matches!(self, Self::Rollout | Self::ReleaseCommand)
    }

    pub(crate) fn group(self) -> &'static str {
        self.api_version()
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    pub(crate) fn plural(self) -> String {
        crate::api::plural(self.name())
    }

    pub(super) fn collection_path(self, namespace: &str) -> String {
        crate::api::collection_path(self.api_version(), self.name(), namespace)
    }
}
