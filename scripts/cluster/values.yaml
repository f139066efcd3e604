# The images that image.sh builds. TensorRT-LLM's is not among them: its pods are scheduled, and never start.
operator:
  image: {repository: localhost/truecast-operator, tag: dev}
runtime:
  images:
    transformers: {repository: localhost/truecast-cpu, tag: dev}
    tensorrt: {repository: localhost/truecast-tensorrt, tag: dev}
redis:
  image: {repository: localhost/truecast-redis, tag: dev}
