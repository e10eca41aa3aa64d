apiVersion: v1
kind: Namespace
metadata:
  name: usher
  labels:
    pod-security.kubernetes.io/enforce: restricted
