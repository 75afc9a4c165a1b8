use anyhow::Result;
use http::Method;
use serde_json::Value;
use tranche_test_cluster::{ApiClient, Cluster, ObjectRef};

pub const ROLLOUT_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rollouts.rollouts.kruise.io}
spec:
  group: rollouts.kruise.io
  scope: Namespaced
  names: {kind: Rollout, plural: rollouts}
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

/// Writes as `tranche run --local` does: under a user's name, with our field manager.
pub struct LocalDaemon(ApiClient);

impl LocalDaemon {
    pub async fn connect(cluster: &Cluster) -> Result<Self> {
        Ok(Self(
            ApiClient::connect(&cluster.kubeconfig_for_admin("developer")?).await?,
        ))
    }

    pub async fn create(&self, target: &ObjectRef, object: &Value) -> Result<Value> {
        self.write(Method::POST, &target.collection_path(), object)
            .await
    }

    pub async fn patch(&self, object: &ObjectRef, patch: &Value) -> Result<Value> {
        self.write(Method::PATCH, &object.path(), patch).await
    }

    pub async fn delete(&self, object: &ObjectRef) -> Result<()> {
        self.0.delete(object).await
    }

    async fn write(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        self.0
            .call(method, &format!("{path}?fieldManager=tranche"), body)
            .await
    }
}
