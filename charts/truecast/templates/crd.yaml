{{- /* A template instead of a file under crds/, which Helm would never upgrade. */}}
{{- if .Values.crds.install }}
{{- $crd := .Files.Get "files/structuredmodels.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "truecast.labels" . | fromYaml) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false") }}
{{ toYaml $crd }}
{{- end }}
