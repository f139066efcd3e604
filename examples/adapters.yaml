# One base model with two LoRA adapters. Ask for the model legal, or legal/verdict. See docs/weights.md.
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: assistant
spec:
  model: Qwen/Qwen3-8B
  engine: VLLM
  adapters:
    - {name: legal, model: "pvc://adapters/legal"}
    - {name: support, model: "s3://weights/adapters/support"}
  schemas:
    - {name: verdict, choices: [approve, reject, escalate]}
