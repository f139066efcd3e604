apiVersion: v1
kind: Namespace
metadata:
  name: truecast-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
