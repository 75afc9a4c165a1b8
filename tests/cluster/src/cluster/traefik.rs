//! The data plane: Traefik, serving one Gateway and the IngressClass `nginx`.

use anyhow::{Result, ensure};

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
