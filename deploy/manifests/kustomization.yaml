apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
  - daemon.yaml
  - rbac.yaml
  - webhooks.yaml
