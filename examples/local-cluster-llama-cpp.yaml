# llama.cpp on a CPU, for the cluster that `make cluster-up` creates. Run `make cluster-llama-cpp` to load the image, then:
#   .cluster/in kubectl apply -f examples/local-cluster-llama-cpp.yaml
#   .cluster/in kubectl wait sm/orders --for=condition=Ready --timeout=5m
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: orders
spec:
  model: pvc://models/gguf
  modelFile: smollm2-135m-q8_0.gguf
  engine: LlamaCpp
  gpus: 0
  tuning: {contextLength: 2048, maxBatchSize: 4}
  pod:
    resources:
      requests: {cpu: 100m}
      limits: {cpu: 1}
  schemas:
    - name: order
      jsonSchema: |
        {"type": "object",
         "properties": {"ticker": {"type": "string", "pattern": "^[A-Z]{1,5}$"},
                        "shares": {"type": "integer", "minimum": 1, "maximum": 100000},
                        "action": {"enum": ["BUY", "SELL"]}},
         "required": ["ticker", "shares", "action"]}
