# A mixture of experts with 30 billion parameters on one consumer GPU, with its experts in host memory.
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: orders
spec:
  model: Qwen/Qwen3-30B-A3B-GGUF
  modelFile: Qwen3-30B-A3B-Q4_K_M.gguf
  engine: LlamaCpp
  tuning:
    expertsOnCpu: true
  pod:
    resources:
      requests: {memory: 24Gi, ephemeral-storage: 24Gi}
      limits: {cpu: 8}
