metadata:
  labels: {app.kubernetes.io/name: truecast, app.kubernetes.io/managed-by: truecast, truecast.dev/model: orders,
      app.kubernetes.io/component: model, truecast.dev/revision: 'dcb2bc0e53'}
  annotations: {truecast.dev/manifest: '{"apiVersion": "truecast.dev/v1alpha1", "kind": "StructuredModel", "metadata": {"namespace":
      "shop", "name": "orders"}, "spec": {"model": "org/model"}}', truecast.dev/inputs: 5806fd4852f188e3c9c6,
    traffic.sidecar.istio.io/excludeInboundPorts: '9090', proxy.istio.io/config: '{"holdApplicationUntilProxyStarts": true,
      "terminationDrainDuration": "140s", "proxyMetadata": {"EXIT_ON_ZERO_ACTIVE_CONNECTIONS": "true"}}'}
spec:
  containers:
  - name: model
    image: tensorrt:1
    imagePullPolicy: IfNotPresent
    args: [serve, /etc/truecast/manifest/model.json, --schemas=/etc/truecast/schemas/schemas.json, --host=0.0.0.0,
        --port=8000, --admin-port=9090]
    ports:
    - {name: api, containerPort: 8000, protocol: TCP}
    - {name: admin, containerPort: 9090, protocol: TCP}
    envFrom:
    - secretRef: {name: truecast-cache}
    env:
    - {name: TRUECAST_SHUTDOWN_DELAY_SECONDS, value: '5'}
    - {name: TRUECAST_TERMINATION_LOG, value: /dev/termination-log}
    - {name: HOME, value: /tmp}
    - {name: HF_HOME, value: /var/cache/huggingface}
    - {name: PMIX_HOSTNAME, value: truecast}
    - name: TRUECAST_REVISION
      valueFrom: {fieldRef: {fieldPath: "metadata.labels['truecast.dev/revision']"}}
    resources:
      requests: {cpu: '2', memory: 8Gi, ephemeral-storage: 20Gi, nvidia.com/gpu: 1}
      limits: {nvidia.com/gpu: 1}
    volumeMounts:
    - {name: manifest, mountPath: /etc/truecast/manifest, readOnly: true}
    - {name: schemas, mountPath: /etc/truecast/schemas, readOnly: true}
    - {name: cache, mountPath: /etc/truecast/cache, readOnly: true}
    - {name: tmp, mountPath: /tmp}
    - {name: shm, mountPath: /dev/shm}
    - {name: downloads, mountPath: /var/cache/huggingface}
    startupProbe:
      httpGet: {path: /readyz, port: admin}
      periodSeconds: 2
      timeoutSeconds: 5
      failureThreshold: 1800
    readinessProbe:
      httpGet: {path: /readyz, port: admin}
      periodSeconds: 2
      timeoutSeconds: 5
      failureThreshold: 3
    livenessProbe:
      httpGet: {path: /healthz, port: admin}
      periodSeconds: 10
      timeoutSeconds: 5
      failureThreshold: 6
    terminationMessagePolicy: FallbackToLogsOnError
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
      readOnlyRootFilesystem: false
  volumes:
  - name: manifest
    downwardAPI:
      items:
      - path: model.json
        fieldRef: {fieldPath: "metadata.annotations['truecast.dev/manifest']"}
  - name: schemas
    configMap: {name: orders}
  - name: cache
    secret:
      secretName: truecast-cache
      optional: true
      items:
      - {key: redis-ca.crt, path: redis-ca.crt}
  - name: tmp
    emptyDir: {}
  - name: shm
    emptyDir: {medium: Memory}
  - name: downloads
    emptyDir: {}
  securityContext:
    seccompProfile: {type: RuntimeDefault}
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 140
  tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
