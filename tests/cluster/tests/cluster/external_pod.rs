use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tranche_test_cluster::{Cluster, eventually};

const MANIFESTS: &str = "
apiVersion: v1
kind: Service
metadata: {name: daemon}
spec:
  selector: {app: daemon}
  ports: [{name: https, port: 443, targetPort: https}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: daemon}
spec:
  serviceName: daemon
  selector: {matchLabels: {app: daemon}}
  template:
    metadata: {labels: {app: daemon}}
    spec:
      containers:
      - name: daemon
        image: tranche:0.1.0
        ports: [{name: https, containerPort: 8443}]
        volumeMounts: [{name: log, mountPath: /data}]
  volumeClaimTemplates:
  - metadata: {name: log}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
";

pub async fn a_webhook_and_the_service_proxy_reach_a_real_process(
    cluster: Arc<Cluster>,
) -> Result<()> {
    let (api, namespace) = (cluster.api(), cluster.fresh_namespace("external").await?);
    api.apply_yaml(&namespace, MANIFESTS).await?;
    let address = cluster.pod_address(&namespace, "daemon-0").await?;
    let identity = rcgen::generate_simple_self_signed([format!("daemon.{namespace}.svc")])?;
    let provider = rustls::crypto::CryptoProvider::get_default().expect("the sandbox has set one");
    let tls = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![identity.cert.der().clone()],
            rustls::pki_types::PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into()),
        )?;
    let mut server = JoinSet::new();
    server.spawn(serve(
        TcpListener::bind((address, 8443)).await?,
        Arc::new(tls).into(),
    ));

    let proxied = format!("/api/v1/namespaces/{namespace}/services/https:daemon:https/proxy/hello");
    let answer = eventually("the proxy", || {
        api.call(Method::GET, &proxied, &Value::Null)
    })
    .await?;
    assert_eq!(answer["path"], "/hello");

    api.apply("", &webhook(&namespace, identity.cert.pem()))
        .await?;
    let create = format!("/api/v1/namespaces/{namespace}/secrets?dryRun=All");
    let secret = json!({"metadata": {"name": "probe"}});
    eventually("the webhook's refusal", || async {
        let Err(error) = api.call(Method::POST, &create, &secret).await else {
            bail!("it was admitted");
        };
        ensure!(
            format!("{error:#}").contains("refused by the real process"),
            error
        );
        Ok(())
    })
    .await
}

fn webhook(namespace: &str, certificate: String) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": namespace},
        "webhooks": [{
            "name": "refuse.tranche.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}],
            "clientConfig": {
                "service": {"namespace": namespace, "name": "daemon"},
                "caBundle": ByteString(certificate.into_bytes()),
            },
        }],
    })
}

async fn serve(listener: TcpListener, tls: TlsAcceptor) -> Result<()> {
    let mut connections = JoinSet::new();
    loop {
        let handshake = tls.accept(listener.accept().await?.0);
        connections.spawn(async {
            let stream = TokioIo::new(handshake.await?);
            anyhow::Ok(
                http1::Builder::new()
                    .serve_connection(stream, service_fn(answer))
                    .await?,
            )
        });
    }
}

/// Refuses any review, and tells any other caller the path that it asked for.
async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let body = if request.method() == Method::POST {
        let mut review: Value = serde_json::from_slice(&request.collect().await?.to_bytes())?;
        let status = json!({"message": "refused by the real process"});
        review["response"] =
            json!({"uid": review["request"]["uid"], "allowed": false, "status": status});
        review
    } else {
        json!({"path": request.uri().path()})
    };
    let response = Response::builder().header("Content-Type", "application/json");
    Ok(response.body(body.to_string().into())?)
}
