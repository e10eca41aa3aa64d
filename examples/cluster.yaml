# Stands for a cluster when there is none: pass it as --resources.
apiVersion: v1
kind: Namespace
metadata:
  name: default
---
apiVersion: v1
kind: Node
metadata:
  name: general-1
---
apiVersion: v1
kind: Node
metadata:
  name: batch-1
  labels:
    pool: batch
spec:
  taints:
    - {key: pool, value: batch, effect: NoSchedule}
