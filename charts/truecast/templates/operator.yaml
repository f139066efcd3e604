{{- $operator := list . "operator" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "truecast.metadata" $operator | nindent 2 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels:
      {{- include "truecast.selector" $operator | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "truecast.selector" $operator | fromYaml) .Values.operator.podLabels | toYaml | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "truecast.name" . }}-operator
      {{- include "truecast.placement" (list . .Values.operator) | nindent 6 }}
      {{- if not .Values.operator.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "truecast.selector" $operator | nindent 20 }}
      {{- end }}
      {{- if not .Values.existingSecret }}
      initContainers:
        {{- include "truecast.secretCreator" . | nindent 8 }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "truecast.image" (list . .Values.operator.image) }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          env:
            {{- include "truecast.operatorEnv" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 300}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5, failureThreshold: 6}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.operator.resources | nindent 12 }}
          securityContext:
            {{- include "truecast.restrictedAs" (list . .Values.operator.runAsUser) | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
# The alerts link to the runbooks that every replica serves here, so it includes those that are not ready.
apiVersion: v1
kind: Service
metadata:
  {{- include "truecast.metadata" $operator | nindent 2 }}
spec:
  selector:
    {{- include "truecast.selector" $operator | nindent 4 }}
  publishNotReadyAddresses: true
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if gt (int .Values.operator.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "truecast.metadata" $operator | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "truecast.selector" $operator | nindent 6 }}
{{- end }}
