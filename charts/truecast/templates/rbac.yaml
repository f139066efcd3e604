{{- define "truecast.modelRules" -}}
- apiGroups: [truecast.dev]
  resources: [structuredmodels]
  verbs: [get, list, watch]
- apiGroups: [truecast.dev]
  resources: [structuredmodels/status]
  verbs: [patch]
# Needed to set owner references that block a foreground deletion. The operator adds no finalizer.
- apiGroups: [truecast.dev]
  resources: [structuredmodels/finalizers]
  verbs: [update]
{{- range $group, $resources := dict "" "configmaps, services" "apps" "deployments" "leaderworkerset.x-k8s.io" "leaderworkersets" "policy" "poddisruptionbudgets" "networking.k8s.io" "networkpolicies" "gateway.networking.k8s.io" "httproutes, backendtlspolicies" "inference.networking.k8s.io" "inferencepools" "autoscaling" "horizontalpodautoscalers" "keda.sh" "scaledobjects" "monitoring.coreos.com" "podmonitors, prometheusrules" }}
- apiGroups: [{{ $group | quote }}]
  resources: [{{ $resources }}]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
# If a model's history is missing, the template that serves is recovered from its ReplicaSet.
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [list]
- apiGroups: [apps]
  resources: [deployments/scale]
  verbs: [patch]
# Access is limited to this one name. That works because the operator's lists and watches select the name, and
# server-side apply names the object that it creates.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [truecast-cache]
  verbs: [get, list, watch, create, patch, delete]
{{- if dig "watchSecrets" true .Values.operator }}
# The operator follows the metadata of the Secrets that models need, to report when one is deleted.
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
{{- end }}
# The operator annotates a pod to make kubelet refresh the pod's mounted schemas immediately.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [list, create]
{{- end }}

{{- $name := printf "%s-operator" (include "truecast.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "truecast.metadata" (list . "operator") | nindent 2 }}
{{- range $namespace := .Values.watchNamespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" (printf "%s-%s" $name $.Release.Namespace) "labels" (include "truecast.labels" $ | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- include "truecast.modelRules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "truecast.metadata" (list . "lease") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "truecast.metadata" (list . "lease") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "truecast.name" . }}-lease}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
