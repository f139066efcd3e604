{{- if .Values.rbac.aggregateRoles }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "truecast.name" . }}-view-{{ .Release.Namespace }}
  labels:
    {{- include "truecast.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [truecast.dev]
    resources: [structuredmodels, structuredmodels/status, structuredmodels/scale]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "truecast.name" . }}-edit-{{ .Release.Namespace }}
  labels:
    {{- include "truecast.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [truecast.dev]
    resources: [structuredmodels, structuredmodels/scale]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
