{{- $values := .Values.monitoring.dashboard }}
{{- if $values.enabled }}
{{- $metadata := include "truecast.metadata" (list . "dashboard") | fromYaml }}
{{- $_ := merge $metadata.labels $values.labels }}
{{- with $values.annotations }}{{ $_ = set $metadata "annotations" . }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- toYaml $metadata | nindent 2 }}
data:
  truecast.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
  truecast-fleet.json: |
    {{- .Files.Get "files/fleet-dashboard.json" | nindent 4 }}
{{- end }}
