# A small model on one MIG slice. For a time-sliced GPU, use nvidia.com/gpu.shared. See docs/platforms.md.
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: tickets
spec:
  model: Qwen/Qwen3-4B
  engine: VLLM
  gpuResource: nvidia.com/mig-3g.40gb
