# The images that image.sh builds. Those for GPUs are not among them: their pods are scheduled, and never start.
operator:
  image: {repository: localhost/truecast-operator, tag: dev}
  runAsUser: &arbitrary 1000670000  # as on OpenShift, no image knows this user
runtime:
  images:
    transformers: {repository: localhost/truecast-cpu, tag: dev}
    tensorrt: {repository: localhost/truecast-tensorrt, tag: dev}
    llamaCppCpu: {repository: localhost/truecast-llama-cpp-cpu, tag: dev}
    vllmCpu: {repository: localhost/truecast-vllm-cpu, tag: dev}
# There is no KEDA here. This lets a model in that mode get its ScaledObject.
autoscaling:
  keda: {prometheusUrl: http://prometheus.monitoring.svc:9090}
redis:
  image: {repository: localhost/truecast-redis, tag: dev}
  runAsUser: *arbitrary
router:
  image: {repository: localhost/truecast-haproxy, tag: dev}
  runAsUser: *arbitrary
