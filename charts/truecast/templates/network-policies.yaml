{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "truecast.metadata" (list . "operator") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "truecast.selector" (list . "operator") | nindent 6 }}
  policyTypes: [Ingress]
  {{- with .Values.networkPolicy.metricsFrom }}
  ingress:
    - ports: [{protocol: TCP, port: metrics}]
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
{{- if include "truecast.bundledRedis" . }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "truecast.metadata" (list . "redis") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "truecast.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: redis}]
      from:
        {{- range list "operator" "test" }}
        - podSelector:
            matchLabels:
              {{- include "truecast.selector" (list $ .) | nindent 14 }}
        {{- end }}
        - podSelector:
            matchExpressions: [{key: truecast.dev/model, operator: Exists}]
          {{- with .Values.watchNamespaces }}
          namespaceSelector:
            matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
          {{- else }}
          namespaceSelector: {}
          {{- end }}
{{- end }}
{{- end }}
