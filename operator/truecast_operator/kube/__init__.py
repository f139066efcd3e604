"""The thin edge to the Kubernetes API. Objects are plain dicts."""
