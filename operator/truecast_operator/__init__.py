"""The Kubernetes operator: it turns StructuredModel resources into running models."""
