# Two GPUs through Dynamic Resource Allocation, on Kubernetes 1.34 or later. See docs/platforms.md.
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: orders
spec:
  model: Qwen/Qwen3-32B
  engine: VLLM
  gpus: 2
  gpuClaimTemplateName: two-gpus
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly: {deviceClassName: gpu.nvidia.com, count: 2}
