{{- $name := .Values.instance }}
{{- $kruise := .Values.apis.kruise }}
{{- $flagger := .Values.apis.flagger }}
{{- $tracks := and $flagger .Values.releases.configTracking }}
{{- $daemons := include "tranche.daemonNames" . | splitList "," }}
{{- $bind := dict "root" . "account" $name }}
# What the daemon does where it releases. It uses `get` only to learn whether a write has landed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  {{- if $kruise }}
  - apiGroups: [rollouts.kruise.io]
    resources: [rollouts, trafficroutings]
    verbs: [get, list, watch, patch]
  - apiGroups: [rollouts.kruise.io]
    resources: [batchreleases]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rollouts.kruise.io]
    resources: [rollouts/status, batchreleases/status, trafficroutings/status]
    verbs: [patch]
  # Some clusters demand this of whoever sets blockOwnerDeletion.
  - apiGroups: [rollouts.kruise.io]
    resources: [rollouts/finalizers, batchreleases/finalizers, trafficroutings/finalizers]
    verbs: [update]
  {{- end }}
  {{- if $flagger }}
  - apiGroups: [flagger.app]
    resources: [canaries]
    verbs: [get, list, watch, patch]
  - apiGroups: [flagger.app]
    resources: [canaries/status]
    verbs: [patch]
  - apiGroups: [flagger.app]
    resources: [canaries/finalizers]
    verbs: [update]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [traefik.io]
    resources: [traefikservices]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  {{- end }}
  {{- if $tracks }}
  # Listed only in the namespaces where a Canary's pods read one. All that is written is copies.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
  - apiGroups: [flagger.app]
    resources: [metrictemplates, alertproviders]
    verbs: [list, watch]
  - apiGroups: [tranche.dev]
    resources: [releasecommands]
    verbs: [get, list, watch, delete]
  - apiGroups: [tranche.dev]
    resources: [releasepolicies]
    verbs: [get, list, watch]
  - apiGroups: [tranche.dev]
    resources: [releasecommands/status, releasepolicies/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments, replicasets, daemonsets, controllerrevisions]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments/finalizers]
    verbs: [update]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps.kruise.io]
    resources: [clonesets, statefulsets, daemonsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch, patch{{ if $flagger }}, create, delete{{ end }}]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [get, list, watch, patch{{ if $flagger }}, create, delete{{ end }}]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.istio.io]
    resources: [virtualservices, destinationrules]
    verbs: [get, list, watch, patch{{ if $flagger }}, create, delete{{ end }}]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- with .Values.security.extraRules }}{{ toYaml . | nindent 2 }}{{ end }}
{{- include "tranche.bind" (merge (dict "role" $name "namespaces" .Values.namespaces) $bind) }}
{{- $secrets := .Values.security.secrets }}
{{- if and $secrets (ne (toString $secrets) "none") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get{{ if $tracks }}, list, watch, create, patch, delete{{ end }}]
{{- $where := ternary .Values.namespaces $secrets (kindIs "string" $secrets) }}
{{- include "tranche.bind" (merge (dict "role" (print $name "-secrets") "namespaces" $where) $bind) }}
{{- end }}
---
# What it needs outside any namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-cluster
rules:
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- if .Values.admission.replicas }}
  # To wait until admission has registered.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get]
  {{- end }}
  {{- if $kruise }}
  # To take nothing over while Kruise Rollouts is there.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [kruise-rollout-mutating-webhook-configuration]
    verbs: [list, watch]
  {{- end }}
  # To notice when these are installed.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - httproutes.gateway.networking.k8s.io
      - clonesets.apps.kruise.io
      - statefulsets.apps.kruise.io
      - daemonsets.apps.kruise.io
      {{- if not $flagger }}
      - metrictemplates.flagger.app
      - alertproviders.flagger.app
      {{- end }}
    verbs: [list, watch]
  {{- if not .Values.namespaces }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kruise-rollout-configuration]
    verbs: [list, watch]
  {{- end }}
{{- include "tranche.bind" (merge (dict "role" (print $name "-cluster")) $bind) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-home
  namespace: {{ quote .Release.Namespace }}
rules:
  # RBAC cannot limit a plain create to one name. The list finds the daemons of another split.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: {{ toJson $daemons }}
    verbs: [get, watch, update]
  # The log's digests.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      {{- range $daemons }}
      - {{ . }}-log
      {{- end }}
    verbs: [get, create, patch]
  {{- if .Values.namespaces }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kruise-rollout-configuration]
    verbs: [list, watch]
  {{- end }}
  {{- if .Values.admission.replicas }}
  # To check tickets.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-admission]
    verbs: [list, watch]
  {{- end }}
{{- include "tranche.bindAtHome" (merge (dict "role" (print $name "-home")) $bind) }}
