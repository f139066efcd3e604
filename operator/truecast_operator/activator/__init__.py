"""What stands behind a model's Service while no pod is ready. It holds requests, and passes them on once one is.

It has no access to the Kubernetes API: the scaler reads the number of held requests from its metrics.
"""
