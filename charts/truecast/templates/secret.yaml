{{- /* An init container of the operator creates the Secret, so that the chart renders the same every time. */}}
{{- define "truecast.secretCreator" -}}
- name: create-secret
  image: {{ include "truecast.image" (list . .Values.operator.image) }}
  imagePullPolicy: {{ .Values.imagePullPolicy }}
  command: [env, --block-signal=TERM, python, -m, truecast_operator.master_secret]
  args: [{{ quote .Release.Namespace }}, {{ include "truecast.secretName" . | quote }}]
  terminationMessagePolicy: FallbackToLogsOnError
  resources:
    {{- toYaml .Values.operator.resources | nindent 4 }}
  securityContext:
    {{- include "truecast.restrictedAs" (list . .Values.operator.runAsUser) | nindent 4 }}
{{- end }}

{{- if not .Values.existingSecret }}
# RBAC cannot limit `create` to one name. This role can neither read a Secret nor change one.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "truecast.metadata" (list . "master") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "truecast.metadata" (list . "master") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "truecast.name" . }}-master}
subjects:
  - {kind: ServiceAccount, name: {{ include "truecast.name" . }}-operator, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
