apiVersion: apps/v1
kind: Deployment
metadata:
  name: indexer
spec:
  replicas: 1
  selector:
    matchLabels:
      app: indexer
  template:
    metadata:
      labels:
        app: indexer
        usher.dev/pool: batch
        usher.dev/spot: disabled
    spec:
      containers:
        - name: indexer
          image: busybox:1.37
