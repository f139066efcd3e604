apiVersion: v1
kind: Pod
metadata:
  {{- include "truecast.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  serviceAccountName: {{ include "truecast.name" . }}-operator
  {{- include "truecast.placement" (list . .Values.operator) | nindent 2 }}
  containers:
    - name: test
      image: {{ include "truecast.image" (list . .Values.operator.image) }}
      imagePullPolicy: {{ .Values.imagePullPolicy }}
      command: [env, --block-signal=TERM, python, -m, truecast_operator.selftest]
      env:
        {{- include "truecast.operatorEnv" . | nindent 8 }}
      resources:
        {{- toYaml .Values.operator.resources | nindent 8 }}
      securityContext:
        {{- include "truecast.restrictedAs" (list . .Values.operator.runAsUser) | nindent 8 }}
