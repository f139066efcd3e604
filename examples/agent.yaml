# A model for an agent. Tools come with each request, and every call matches its tool's parameters. The model thinks
# first, within a budget, and closes its report instead of cutting it short at the token limit.
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: assistant
spec:
  model: Qwen/Qwen3-32B
  gpus: 2
  tuning: {contextLength: 32768}
  serving:
    reasoning: {mode: Enabled, maxTokens: 4096}
    onTokenLimit: Close
  pod:
    resources:
      requests: {cpu: 8, memory: 96Gi}
  schemas:
    - name: report
      jsonSchema: |
        {"type": "object",
         "properties": {"steps": {"type": "array", "items": {"type": "string"}, "maxItems": 20},
                        "outcome": {"enum": ["done", "needs-approval", "failed"]}},
         "required": ["steps", "outcome"]}
