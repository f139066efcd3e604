# The fields of receipts.py as a declared schema with a prompt: `truecast serve examples/extraction/receipts.yaml`.
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: receipts
spec:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  engine: Transformers
  schemas:
    - name: receipt
      instructions: Give the shop's name, and the total with tax.
      examples:
        - input: |
            Corner Books
            Subtotal  10.00
            VAT        2.00
            Total     12.00
          output: '{"shop": "Corner Books", "total": 12.00}'
      jsonSchema: |
        {"type": "object",
         "properties": {"shop": {"type": "string", "minLength": 1, "maxLength": 40, "x-quote": true},
                        "total": {"type": "number", "minimum": 0}},
         "required": ["shop", "total"]}
