apiVersion: v1
kind: Pod
metadata:
  name: report
  labels:
    usher.dev/pool: batch
spec:
  containers:
    - name: report
      image: busybox:1.37
  tolerations:
    - key: spot
      operator: Exists
