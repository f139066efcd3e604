# One replica on two nodes with eight GPUs each. It needs LeaderWorkerSet. See docs/platforms.md.
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: large
spec:
  model: pvc://models/deepseek-v3
  engine: VLLM
  nodes: 2
  gpus: 8
  rolloutStrategy: ReplaceFirst
