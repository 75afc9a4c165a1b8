//! The two versions of the group.

use kube::core::ApiResource;

use crate::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Alpha,
    Beta,
}

impl Version {
    pub fn of(api_version: &str) -> Option<Version> {
        let versions = [Version::Alpha, Version::Beta];
        versions
            .into_iter()
            .find(|version| version.api_version() == api_version)
    }

    pub fn name(self) -> &'static str {
        match self {
            Version::Alpha => "v1alpha1",
            Version::Beta => "v1beta1",
        }
    }

    pub fn api_version(self) -> String {
        format!("rollouts.kruise.io/{}", self.name())
    }

    pub fn resource(self, kind: Kind) -> ApiResource {
        ApiResource {
            version: self.name().into(),
            api_version: self.api_version(),
            ..kind.resource()
        }
    }

    pub fn other(self) -> Version {
        match self {
            Version::Alpha => Version::Beta,
            Version::Beta => Version::Alpha,
        }
    }
}
