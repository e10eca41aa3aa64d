apiVersion: v1
kind: Node
metadata: {name: batch-1, labels: {pool: batch}}
status: {allocatable: {cpu: 16, memory: 64Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: batch-2, labels: {pool: batch}}
status: {allocatable: {cpu: 16, memory: 64Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: spot-1, labels: {pool: spot}}
status: {allocatable: {cpu: 8, memory: 64Gi, pods: 110}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: daily, namespace: reports}
spec:
  replicas: 2
  selector: {matchLabels: {app: daily}}
  template:
    metadata: {labels: {app: daily}}
    spec:
      containers: [{name: app, image: daily, resources: {requests: {cpu: 1}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: export, namespace: reports}
spec:
  replicas: 2
  selector: {matchLabels: {app: export}}
  template:
    metadata: {labels: {app: export}}
    spec:
      containers: [{name: app, image: export, resources: {requests: {cpu: 1}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: indexer, namespace: search}
spec:
  replicas: 6
  selector: {matchLabels: {app: indexer}}
  template:
    metadata: {labels: {app: indexer}}
    spec:
      containers: [{name: app, image: indexer, resources: {requests: {cpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: cache, namespace: shop}
spec:
  nodeName: spot-1
  containers: [{name: app, image: cache, resources: {requests: {cpu: 1}}}]
