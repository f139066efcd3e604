{{- define "truecast.name" -}}
{{- ternary .Release.Name (printf "%s-truecast" .Release.Name) (contains "truecast" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "truecast.labels" -}}
app.kubernetes.io/name: truecast
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "truecast.selector" -}}
app.kubernetes.io/name: truecast
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "truecast.metadata" -}}
name: {{ include "truecast.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "truecast.labels" (first .) | nindent 2 }}
  app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ IMAGE). A repository with a slash is used as is. Any other is prefixed with imageRegistry. */}}
{{- define "truecast.image" -}}
{{- $root := first . }}
{{- $image := last . }}
{{- $repository := $image.repository }}
{{- if and $root.Values.imageRegistry (not (contains "/" $repository)) }}
{{- $repository = printf "%s/%s" (trimSuffix "/" $root.Values.imageRegistry) $repository }}
{{- end }}
{{- if $image.digest }}
{{- printf "%s@%s" $repository $image.digest | quote }}
{{- else }}
{{- printf "%s:%s" $repository ($image.tag | default $root.Chart.AppVersion) | quote }}
{{- end }}
{{- end }}

{{/* Returns a JSON object that maps each key of runtime.images to its full image name. */}}
{{- define "truecast.runtimeImages" -}}
{{- /* `helm upgrade --reuse-values` leaves out the keys that the installed release did not have. */}}
{{- $newer := dict "vllm" (dict "repository" "truecast-vllm") "vllmCpu" (dict "repository" "truecast-vllm-cpu") }}
{{- $_ := set $newer "sglang" (dict "repository" "truecast-sglang") }}
{{- $_ := set $newer "llamaCpp" (dict "repository" "truecast-llama-cpp") }}
{{- $_ := set $newer "llamaCppCpu" (dict "repository" "truecast-llama-cpp-cpu") }}
{{- $images := dict }}
{{- range $key, $image := merge (deepCopy .Values.runtime.images) $newer }}
{{- $_ := set $images $key (include "truecast.image" (list $ $image) | trimAll "\"") }}
{{- end }}
{{- toJson $images }}
{{- end }}

{{- define "truecast.secretName" -}}
{{- .Values.existingSecret | default (printf "%s-master" (include "truecast.name" .)) -}}
{{- end }}

{{- define "truecast.bundledRedis" -}}
{{- if and .Values.redis.enabled (not .Values.redis.external.url) }}true{{ end -}}
{{- end }}

{{/* Takes (list $ VALUES), where VALUES are the values of one component. */}}
{{- define "truecast.placement" -}}
{{- $fields := pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- $_ := set $fields "imagePullSecrets" (first .).Values.imagePullSecrets }}
{{- range $name, $value := $fields }}
{{- if not $value }}{{ $_ := unset $fields $name }}{{ end }}
{{- end }}
{{- toYaml (set $fields "enableServiceLinks" false) }}
{{- end }}

{{- define "truecast.restricted" -}}
runAsNonRoot: true
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "truecast.platformAssignsIds" -}}
{{- $given := .Values.platformAssignsIds }}
{{- ternary $given (.Capabilities.APIVersions.Has "security.openshift.io/v1") (kindIs "bool" $given) -}}
{{- end }}

{{/* A container's security context. Takes (list $ USER), where USER may be empty. */}}
{{- define "truecast.restrictedAs" -}}
{{- include "truecast.restricted" (first .) }}
{{- if and (last .) (eq (include "truecast.platformAssignsIds" (first .)) "false") }}
runAsUser: {{ last . | int64 }}
{{- end }}
{{- end }}

{{- define "truecast.operatorEnv" -}}
- name: TRUECAST_NAMESPACE
  value: {{ .Release.Namespace | quote }}
- name: TRUECAST_POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
- name: TRUECAST_LEASE_NAME
  value: {{ include "truecast.name" . }}-operator
- name: TRUECAST_LOG_LEVEL
  value: {{ .Values.operator.logLevel }}
{{- with .Values.watchNamespaces }}
- name: TRUECAST_WATCH_NAMESPACES
  value: {{ join "," . | quote }}
{{- end }}
- name: TRUECAST_MONITORING
  value: {{ set (omit .Values.monitoring "dashboard") "runbookBaseUrl" (include "truecast.runbookBaseUrl" .) | toJson | quote }}
- name: TRUECAST_KEDA
  value: {{ toJson .Values.autoscaling.keda | quote }}
{{- /* After `helm upgrade --reuse-values` from a release without this key, the operator uses its own defaults. */}}
{{- with .Values.router }}
- name: TRUECAST_ROUTER
  value: {{ dict "image" (include "truecast.image" (list $ .image) | trimAll "\"") "runAsUser" .runAsUser | toJson | quote }}
{{- end }}
- name: TRUECAST_OPERATOR_IMAGE
  value: {{ include "truecast.image" (list . .Values.operator.image) }}
{{- range $key, $image := include "truecast.runtimeImages" . | fromJson }}
- name: TRUECAST_{{ snakecase $key | upper }}_IMAGE
  value: {{ quote $image }}
{{- end }}
- name: TRUECAST_MAX_CONCURRENT_UPGRADES
  value: {{ .Values.runtime.maxConcurrentUpgrades | default 0 | int | quote }}
{{- if dig "nodeCache" "enabled" false .Values.runtime }}
{{- if eq (include "truecast.platformAssignsIds" .) "true" }}
{{- fail "runtime.nodeCache needs an init container that runs as root, which platformAssignsIds rules out" }}
{{- end }}
- name: TRUECAST_NODE_CACHE
  value: {{ toJson .Values.runtime.nodeCache | quote }}
{{- end }}
- name: TRUECAST_IMAGE_PULL_POLICY
  value: {{ .Values.imagePullPolicy }}
- name: TRUECAST_ALLOW_REMOTE_CODE
  value: {{ .Values.runtime.allowRemoteCode | quote }}
- name: TRUECAST_ALLOW_POD_EXTENSIONS
  value: {{ dig "allowPodExtensions" true .Values.runtime | quote }}
- name: TRUECAST_ALLOW_SERVICE_SETTINGS
  value: {{ dig "allowServiceSettings" true .Values.runtime | quote }}
- name: TRUECAST_ALLOW_ROUTES
  value: {{ dig "allowRoutes" true .Values.runtime | quote }}
- name: TRUECAST_WATCH_SECRETS
  value: {{ dig "watchSecrets" true .Values.operator | quote }}
- name: TRUECAST_PLATFORM_ASSIGNS_IDS
  value: {{ include "truecast.platformAssignsIds" . | quote }}
- name: TRUECAST_MASTER_KEY
  valueFrom: {secretKeyRef: {name: {{ include "truecast.secretName" . | quote }}, key: master-key}}
{{- if include "truecast.bundledRedis" . }}
- name: TRUECAST_REDIS_BUNDLED
  value: "true"
- name: TRUECAST_REDIS_URL
  value: redis://{{ include "truecast.name" . }}-redis.{{ .Release.Namespace }}.svc:6379
- name: TRUECAST_REDIS_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ include "truecast.secretName" . | quote }}, key: redis-password}}
{{- else if .Values.redis.external.url }}
- name: TRUECAST_REDIS_URL
  value: {{ .Values.redis.external.url | quote }}
{{- with $secret := .Values.redis.external.existingSecret }}
{{- range $variable, $key := dict "USERNAME" "username" "PASSWORD" "password" "SENTINEL_USERNAME" "sentinel-username" "SENTINEL_PASSWORD" "sentinel-password" "CA" "ca.crt" }}
- name: TRUECAST_REDIS_{{ $variable }}
  valueFrom: {secretKeyRef: {name: {{ $secret | quote }}, key: {{ $key }}, optional: true}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- /* The default value stands for the runbooks that the operator serves. */}}
{{- define "truecast.runbookBaseUrl" -}}
{{- if eq .Values.monitoring.runbookBaseUrl "runbooks" -}}
http://{{ include "truecast.name" . }}-operator.{{ .Release.Namespace }}.svc:8080/runbooks
{{- else -}}
{{ .Values.monitoring.runbookBaseUrl }}
{{- end -}}
{{- end }}
