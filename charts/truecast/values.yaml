# The registry and path that you pushed Truecast's images to, such as registry.example.com/ml.
imageRegistry: ""
# Pull secrets for the chart's own pods. Each model sets its own in spec.pod.imagePullSecrets.
imagePullSecrets: []
imagePullPolicy: IfNotPresent

# The namespaces whose models this release manages, with a Role in each. Empty means the whole cluster.
watchNamespaces: []

# Whether the cluster assigns user and group IDs to pods, so that Truecast must not set any. null means true on
# OpenShift, and false elsewhere.
platformAssignsIds: null

crds:
  # Install and upgrade the CRD with the release. It is kept on uninstall.
  install: true

rbac:
  # Let the built-in view, edit and admin roles see and change StructuredModels.
  aggregateRoles: true

# The name of your own Secret in the release's namespace. It needs the key master-key (32 characters or more) and, for
# the bundled Redis, redis-password. If this is empty, the operator creates a Secret at its first start, and keeps it.
existingSecret: ""

operator:
  # An empty tag means the chart's appVersion. A digest, if set, is used instead of the tag.
  image: {repository: truecast-operator, tag: "", digest: ""}
  # One replica is the leader, and the others are standbys.
  replicas: 2
  logLevel: info
  # Let the operator list and watch Secrets, so that it reports at once when one that a model needs is deleted. It asks
  # only for their metadata, but Kubernetes has no narrower permission. See docs/security.md.
  watchSecrets: true
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 768Mi}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  # Replaces the default affinity, which prefers to put each replica on a different node.
  affinity: {}
  priorityClassName: ""
  # Any user ID works. null means the image's own.
  runAsUser: null

runtime:
  # How many models the operator moves to these images at a time. Each runs its acceptance test and canary, if it has
  # them, and the first failure stops the upgrade. With 0, a model keeps its image until you give its annotation
  # truecast.dev/upgrade a new value. See docs/rollouts.md.
  maxConcurrentUpgrades: 0
  images:
    tensorrt: {repository: truecast-tensorrt, tag: "", digest: ""}
    transformers: {repository: truecast-cpu, tag: "", digest: ""}
    sglang: {repository: truecast-sglang, tag: "", digest: ""}
    vllm: {repository: truecast-vllm, tag: "", digest: ""}
    llamaCpp: {repository: truecast-llama-cpp, tag: "", digest: ""}
    # The next two are for `gpus: 0`.
    llamaCppCpu: {repository: truecast-llama-cpp-cpu, tag: "", digest: ""}
    vllmCpu: {repository: truecast-vllm-cpu, tag: "", digest: ""}
  # Keep downloads and vLLM's compiled kernels on each node, for the models that have no hub.cacheClaimName. Their pods
  # then mount a hostPath, which the Pod Security levels baseline and restricted refuse. See docs/weights.md.
  nodeCache:
    enabled: false
    # Each namespace gets its own folder under this path.
    path: /var/lib/truecast/cache
    # The size to which each namespace's folder is pruned.
    size: 200Gi
  # Allow models to set spec.trustRemoteCode, which runs Python code that ships with the model.
  allowRemoteCode: false
  # Allow models to set volumes, volumeMounts, envFrom, initContainers and sidecars in spec.pod. See docs/security.md.
  allowPodExtensions: true
  # Allow models to set spec.service, with which they can get a NodePort or a load balancer.
  allowServiceSettings: true
  # Allow models to set spec.route, with which they can attach an HTTPRoute to a Gateway that admits their namespace.
  allowRoutes: true

# The proxy that a model gets with spec.router or spec.canary. See docs/traffic.md.
router:
  image: {repository: docker.io/library/haproxy, tag: 3.0-alpine, digest: ""}
  # The user ID of the HAProxy image. It is left out if the platform assigns IDs.
  runAsUser: 99

# Pull runtime images onto GPU nodes in advance, so that a new pod does not wait for a pull. The TensorRT-LLM image is
# about 37 GB.
prePull:
  enabled: false
  # The images to pull, as keys of runtime.images.
  images: [tensorrt]
  # Empty means the nodes with nvidia.com/gpu.present=true.
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

# The shared cache of compiled grammars. It stores nothing on disk. If it is lost, grammars are compiled again, and no
# request fails.
redis:
  # Run a Redis as part of the release. If this is off and external.url is empty, each pod compiles its own grammars.
  enabled: true
  image: {repository: docker.io/library/redis, tag: 8.2-alpine, digest: ""}
  # Redis's maxmemory setting. Keep resources.limits.memory well above it.
  maxMemory: 512mb
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 768Mi}
  # The user ID of the Redis image. It is left out if the platform assigns IDs.
  runAsUser: 999
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  external:
    # Your own Redis, to use instead of the bundled one: redis://HOST:PORT, rediss://HOST:PORT,
    # redis+sentinel://HOST:PORT,HOST:PORT/SERVICE or rediss+sentinel://...
    url: ""
    # A Secret in the release's namespace with any of the keys username, password, sentinel-username,
    # sentinel-password and ca.crt.
    # The operator copies them into every namespace that has a model.
    existingSecret: ""

# See docs/monitoring.md.
monitoring:
  # Create PodMonitors and PrometheusRules, if the cluster has Prometheus Operator's CRDs.
  enabled: true
  # Labels for the PodMonitors and PrometheusRules, so that Prometheus selects them. kube-prometheus-stack needs
  # {release: ITS_RELEASE}.
  labels: {}
  # From 1s to 30s.
  scrapeInterval: 15s
  # Each alert links to this URL followed by /AlertName.md. `runbooks` stands for the copy that the operator serves inside
  # the cluster. For links that open anywhere, publish the runbooks/ folder and give its URL.
  runbookBaseUrl: runbooks
  # Labels for every alert, such as a team label that Alertmanager routes by. A model's spec.monitoring.alertLabels take
  # precedence.
  alertLabels: {}
  # Names of alerts to leave out.
  disabledAlerts: []
  dashboard:
    # Create a ConfigMap that holds the two dashboards, for Grafana's sidecar to load.
    enabled: true
    labels: {grafana_dashboard: "1"}
    annotations: {}

# See docs/autoscaling.md. The built-in autoscaler needs no settings.
autoscaling:
  keda:
    # The Prometheus that KEDA queries, such as http://prometheus-operated.monitoring.svc:9090.
    prometheusUrl: ""
    # Additional metadata for KEDA's trigger, such as authModes or customHeaders.
    triggerMetadata: {}
    # The name of a ClusterTriggerAuthentication with the credentials for that Prometheus.
    clusterTriggerAuthentication: ""

networkPolicy:
  # Allow only the operator and model pods to reach Redis, and only metricsFrom to reach the operator.
  enabled: false
  # NetworkPolicyPeers that may read the operator's metrics, and its copy of the runbooks.
  metricsFrom:
    - namespaceSelector: {}
