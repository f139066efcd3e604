# One example of each kind of constraint, on a CPU. Apply it to a cluster, or run it with `truecast serve`.
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: helpdesk
spec:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  engine: Transformers
  tuning: {contextLength: 2048, maxBatchSize: 8}
  pod:
    resources:
      requests: {cpu: 500m, memory: 1536Mi}
      limits: {cpu: 2, memory: 3Gi}
  schemas:
    # A schema can be YAML. The model writes the properties in this order, so it summarises before it sets a priority.
    - name: ticket
      jsonSchema: |
        type: object
        properties:
          summary: {type: string, maxLength: 120}
          priority: {enum: [low, normal, urgent]}
        required: [summary, priority]
    - name: resolved
      choices: ["yes", "no"]  # without quotes, kubectl would read these as booleans
    - name: due-date
      regex: '20[0-9]{2}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])'
    - name: filter
      grammar: |
        root ::= term (" AND " term)?
        term ::= ("status" | "owner") "=" [a-z]{1,12}
