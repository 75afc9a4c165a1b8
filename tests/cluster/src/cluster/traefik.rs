//! The data plane: Traefik, serving one Gateway and the IngressClass `nginx`.
//!
//! Traefik writes each changed route's status before it goes on, at most five a second after a burst
//! of ten, and no flag lifts that. If all stories together change routes faster, it falls behind.

use anyhow::{Result, ensure};
use serde_json::json;

use super::supervisor::Supervisor;
use crate::addresses::{TRAEFIK, TRAEFIK_ADMIN};
use crate::json::condition;
use crate::{ApiClient, ObjectRef};

const OBJECTS: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: traefik}
spec: {controllerName: traefik.io/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: local}
spec:
  gatewayClassName: traefik
  listeners: [{name: web, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: nginx}
spec: {controller: k8s.io/ingress-nginx}
";

/// The Gateway that admits routes from all namespaces.
pub fn gateway() -> ObjectRef {
    ObjectRef::new(
        "gateway.networking.k8s.io/v1",
        "Gateway",
        "default",
        "local",
    )
}

pub(super) async fn start(supervisor: &Supervisor, api: &ApiClient) -> Result<()> {
    api.apply_yaml(&gateway().namespace, OBJECTS).await?;
    // Without one, Traefik generates an RSA key at every change, which can take seconds.
    let certificate = json!({"certFile": "server.crt", "keyFile": "server.key"});
    let tls = json!({"tls": {"stores": {"default": {"defaultCertificate": certificate}}}});
    supervisor.write("traefik-tls.yaml", tls)?;
    let args = [
        &format!("--entryPoints.web.address={TRAEFIK}"),
        &format!("--entryPoints.traefik.address={TRAEFIK_ADMIN}"),
        "--entryPoints.web.asDefault",
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        "--log.level=INFO",
        "--log.noColor",
        "--api.insecure",
        "--api.dashboard=false",
        "--ping",
        "--metrics.prometheus",
        "--metrics.prometheus.buckets=0.005,0.01,0.025,0.05,0.1,0.25,0.5,1,2.5,5",
        "--providers.providersThrottleDuration=100ms",
        "--providers.file.filename=traefik-tls.yaml",
        "--providers.file.watch=false",
        "--providers.kubernetesGateway",
        "--providers.kubernetesGateway.statusAddress.ip=127.0.0.1",
        "--providers.kubernetesIngressNGINX",
    ];
    supervisor.start("traefik", &args, &[("KUBECONFIG", "traefik.kubeconfig")])?;
    let is_programmed = || async {
        let gateway = api.get(&gateway()).await?;
        let programmed = condition(&gateway, "Programmed")["status"] == "True";
        ensure!(programmed, "the Gateway's status is {}", gateway["status"]);
        Ok(())
    };
    supervisor.until_up("traefik", is_programmed).await
}
