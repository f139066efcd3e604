# For the cluster of `make cluster-up`: a model whose new revisions are tested. See docs/rollouts.md.
# To see one fail, change `model` to pvc://models/smollm2-wrong, whose chat template leaves out the user's message.
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: cities
spec:
  model: pvc://models/smollm2
  engine: Transformers
  schemas:
    - name: city
      jsonSchema: |
        {"type": "object", "properties": {"city": {"enum": ["Oslo", "Paris", "Rome"]}}, "required": ["city"]}
  acceptance:
    schema: city
    casesRef: {name: city-cases, key: cases.jsonl}
    minAccuracyPercent: 90
  canary: {steps: [10, 50], stepSeconds: 60}
  sharedEndpoint: true
  pod:
    resources:
      requests: {cpu: 100m}
      limits: {cpu: 1}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: city-cases
data:
  cases.jsonl: |
    {"prompt": "The city is Oslo.", "expected": {"city": "Oslo"}}
    {"prompt": "The city is Paris.", "expected": {"city": "Paris"}}
    {"prompt": "The city is Rome.", "expected": {"city": "Rome"}}
