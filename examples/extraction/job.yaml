# Spreads a batch over four pods. The claim `invoices` holds backlog.csv, and must be writable from several nodes.
# A pod that is evicted or fails is replaced, and its replacement goes on where it stopped.
apiVersion: batch/v1
kind: Job
metadata:
  name: invoices
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 3
  podReplacementPolicy: Failed  # so that two pods never write one file
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: FailIndex, onExitCodes: {operator: In, values: [2, 3]}}  # a retry would fail in the same way
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: batch
          image: registry.example.com/ml/truecast-operator:0.3.0  # the smallest image that has the command
          command: [env, --block-signal=TERM, truecast, batch, /data/backlog.csv, "/data/answers-$(INDEX).jsonl"]
          args:
            - --shard=$(INDEX)/4
            - --url=http://invoices/v1
            - --schema=invoice
            - --prompt={text}
            - --confidence
          env:
            - name: INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: invoices}}
