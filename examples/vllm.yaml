# The equivalent of `vllm serve Qwen/Qwen3-8B --max-model-len 8192 --max-num-seqs 128 --kv-cache-dtype fp8`, on one GPU.
# Some defaults differ and change answers. See docs/engines.md.
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: orders
spec:
  model: Qwen/Qwen3-8B
  engine: VLLM
  tuning:
    contextLength: 8192
    maxBatchSize: 128
    kvCache: {dataType: FP8}
    engineOptions: {max_num_batched_tokens: 4096}  # other vLLM flags go here, spelled with underscores
  pod:
    resources:
      requests: {cpu: 4, memory: 32Gi}
  schemas:
    - name: order
      jsonSchema: |
        {"type": "object",
         "properties": {"ticker": {"type": "string", "pattern": "^[A-Z]{1,5}$"},
                        "shares": {"type": "integer", "minimum": 1},
                        "action": {"enum": ["BUY", "SELL"]}},
         "required": ["ticker", "shares", "action"]}
