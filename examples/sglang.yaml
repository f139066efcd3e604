# A small model on SGLang, on a CPU: `make sglang`, then `.venv-sglang/bin/truecast serve examples/sglang.yaml`.
# In a cluster, remove `gpus: 0`. The image is for GPUs.
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: orders
spec:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  engine: SGLang
  gpus: 0
  tuning:
    contextLength: 4096
    engineOptions: {chunked_prefill_size: 1024}  # other SGLang flags go here, spelled with underscores
  schemas:
    - name: sentiment
      choices: [positive, negative, neutral]
