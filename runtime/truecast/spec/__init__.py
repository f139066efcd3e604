"""The one typed description of a StructuredModel, shared by the CRD, the operator, the pod and the CLI."""
