apiVersion: v1
kind: Pod
metadata:
  name: sniffer
  labels:
    usher.dev/pool: batch
spec:
  hostNetwork: true
  containers:
    - name: sniffer
      image: busybox:1.37
