//! A Kubernetes client that speaks JSON, so that it sees fields our types do not have.

mod object_ref;
mod watch;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use serde_json::Value;

pub use object_ref::ObjectRef;
pub(crate) use object_ref::{collection_path, plural};
pub(crate) use watch::{Event, Snapshot};

use crate::json::{self, items, text};
use crate::wait::eventually;

/// Our user agent, and so the field manager of whatever a story writes.
pub(crate) const AGENT: &str = "story";

#[derive(Clone)]
pub struct ApiClient {
    client: kube::Client,
}

impl ApiClient {
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        let file = Kubeconfig::read_from(kubeconfig)?;
        let options = KubeConfigOptions::default();
        let mut config = Config::from_custom_kubeconfig(file, &options).await?;
        config
            .headers
            .push((USER_AGENT, HeaderValue::from_static(AGENT)));
        Ok(Self {
            client: config.try_into()?,
        })
    }

    pub fn kube(&self) -> kube::Client {
        self.client.clone()
    }

    pub async fn get(&self, object: &ObjectRef) -> Result<Value> {
        self.call(Method::GET, &object.path(), &Value::Null).await
    }

    pub async fn get_if_exists(&self, object: &ObjectRef) -> Result<Option<Value>> {
        match self.get(object).await {
            Err(error) if status_code(&error) == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }

    /// An empty namespace means all of them.
    pub async fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Result<Vec<Value>> {
        let path = collection_path(api_version, kind, namespace);
        Ok(self.snapshot(&path).await?.objects)
    }

    /// A JSON patch if `patch` is an array, otherwise a merge patch.
    pub async fn patch(&self, object: &ObjectRef, patch: &Value) -> Result<Value> {
        self.call(Method::PATCH, &object.path(), patch).await
    }

    pub async fn patch_status(&self, object: &ObjectRef, patch: &Value) -> Result<Value> {
        let path = format!("{}/status", object.path());
        self.call(Method::PATCH, &path, patch).await
    }

    pub async fn delete(&self, object: &ObjectRef) -> Result<()> {
        self.call(Method::DELETE, &object.path(), &Value::Null)
            .await?;
        Ok(())
    }

    /// Applies an object on the server side, in `namespace` unless it names its own or is
    /// cluster-scoped. A CRD is usable when this returns.
    pub async fn apply(&self, namespace: &str, object: &Value) -> Result<ObjectRef> {
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let resource = self.discover(api_version, kind).await?;
        let namespace = match resource["namespaced"].as_bool() {
            Some(true) => object["metadata"]["namespace"]
                .as_str()
                .unwrap_or(namespace),
            _ => "",
        };
        let target = ObjectRef::new(api_version, kind, namespace, json::name(object));
        let path = format!("{}?fieldManager={AGENT}&force=true", target.path());
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", object)
            .await?;
        if kind == "CustomResourceDefinition" {
            self.until_served(object).await?;
        }
        Ok(target)
    }

    /// Applies each document in turn, as [`Self::apply`] does.
    pub async fn apply_yaml(&self, namespace: &str, yaml: &str) -> Result<Vec<ObjectRef>> {
        let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).context("reading YAML")?;
        let mut applied = Vec::new();
        for object in documents.iter().filter(|document| !document.is_null()) {
            applied.push(self.apply(namespace, object).await?);
        }
        Ok(applied)
    }

    /// Any request that is answered with JSON. A null body is not sent.
    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let content_type = match (&method, body) {
            (&Method::PATCH, Value::Array(_)) => "application/json-patch+json",
            (&Method::PATCH, _) => "application/merge-patch+json",
            _ => "application/json",
        };
        self.send(method, path, content_type, body).await
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value> {
        let body = if body.is_null() {
            Vec::new()
        } else {
            serde_json::to_vec(body)?
        };
        let request = Request::builder()
            .method(&method)
            .uri(path)
            .header(CONTENT_TYPE, content_type)
            .body(body)?;
        let answer = self.client.request(request).await;
        answer.with_context(|| format!("{method} {path}"))
    }

    async fn discover(&self, api_version: &str, kind: &str) -> Result<Value> {
        ensure!(!api_version.is_empty(), "the object has no apiVersion");
        let path = object_ref::group_path(api_version);
        let group = self.call(Method::GET, &path, &Value::Null).await?;
        let resource = items(&group["resources"])
            .iter()
            .find(|r| r["kind"] == kind);
        resource
            .cloned()
            .with_context(|| format!("{api_version} has no kind {kind:?}"))
    }

    /// Discovery lists a CRD a moment after it is established.
    async fn until_served(&self, crd: &Value) -> Result<()> {
        let (spec, kind) = (&crd["spec"], text(&crd["spec"]["names"]["kind"]));
        for version in items(&spec["versions"])
            .iter()
            .filter(|v| v["served"] == true)
        {
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            eventually(json::name(crd), || self.discover(&api_version, kind)).await?;
        }
        Ok(())
    }
}

/// The HTTP status with which the API server refused a call, if that is what the error is.
pub fn status_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref()? {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}
