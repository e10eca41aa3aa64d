apiVersion: usher.dev/v1
kind: Policy
metadata: {name: xrootd-workers}
spec:
  paramsSchema:
    type: object
    required: [clusters, tolerations]
    properties:
      clusters:
        type: object
        additionalProperties: {type: array, minItems: 1, items: {type: string, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'}}
      tolerations: {type: array, items: {$ref: core.v1.Toleration}}
  match:
    kinds: [Pod]
    operations: [CREATE]
    objectSelector:
      matchLabels: {app.kubernetes.io/managed-by: xrootd-controller, component: xrootd-worker}
    when: data.xrootd.nodes_of_pod
  mutate:
    - tolerations: {$rego: input.params.tolerations}
    - pinTo:
        - $rego: data.xrootd.nodes_of_pod[data.xrootd.ordinal]
      message: there are more workers than storage nodes
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: xrootd-redirectors}
spec:
  paramsFrom: xrootd-workers
  match:
    kinds: [Pod]
    operations: [CREATE]
    objectSelector:
      matchLabels: {app.kubernetes.io/managed-by: xrootd-controller, component: xrootd-redirector}
    when: data.xrootd.nodes_of_pod
  mutate:
    - add:
        path: spec.topologySpreadConstraints
        key: topologyKey
        value:
          topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          # Otherwise the tainted storage nodes count as empty hosts, and no host may take a second redirector.
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels:
              component: xrootd-redirector
              instance: {$rego: input.object.metadata.labels.instance}
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: xrootd-cluster}
spec:
  paramsFrom: xrootd-workers
  match:
    kinds: [xrootd.xrootd.org/XrootdCluster]
    when: data.xrootd.nodes_of_cluster
  lookups: [catalog.xrootd.org/XrootdVersion, StorageClass]
  validate:
    - require: data.xrootd.has_capacity
      message: spec.worker.storage.capacity must be a quantity above zero, such as 100Gi
    - deny: data.xrootd.missing_version
    - deny: data.xrootd.missing_class
    - deny: data.xrootd.too_many_workers
    - warn: data.xrootd.version.spec.deprecated == true
      message: the XrootdVersion is deprecated
