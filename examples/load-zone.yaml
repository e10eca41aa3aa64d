apiVersion: k6.io/v1alpha1
kind: PrivateLoadZone
metadata:
  name: europe
  labels:
    usher.dev/load-pool: k6
spec:
  token: k6-token
  resources:
    limits:
      cpu: "1"
      memory: 1Gi
