# A small model on a CPU: `truecast serve examples/quickstart.yaml`, or `kubectl apply -f examples/quickstart.yaml`.
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: orders
spec:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  engine: Transformers
  schemas:
    - name: order
      jsonSchema: |
        {"type": "object",
         "properties": {"action": {"enum": ["BUY", "SELL"]},
                        "shares": {"type": "integer", "minimum": 1},
                        "ticker": {"type": "string", "pattern": "^[A-Z]{1,5}$"}},
         "required": ["action", "shares", "ticker"]}
    - name: sentiment
      choices: [positive, negative, neutral]
