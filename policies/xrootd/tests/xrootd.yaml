apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: xrootd-pods}
spec:
  ignoreSettings: &pack [xrootd-workers, xrootd-redirectors, xrootd-cluster]
  onlyPolicies: *pack
  params:
    xrootd-workers:
      clusters: {default/data: [store-0, store-1]}
      tolerations: [{key: storage, operator: Exists}]
  base:
    apiVersion: v1
    kind: Pod
    metadata:
      name: data-xrootd-worker-1
      labels: {app.kubernetes.io/managed-by: xrootd-controller, instance: data, component: xrootd-worker}
    spec:
      containers: [{name: xrootd, image: xrootd}]
  cases:
    - name: worker 1 goes to node 1, by its name
      expect: &on-store-1
        changes:
          spec:
            tolerations: [{key: storage, operator: Exists}]
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [store-1]}]}]
    - name: worker 1 goes to node 1, by its index label
      object: {metadata: {name: worker, labels: {apps.kubernetes.io/pod-index: "1"}}}
      expect: *on-store-1
    - name: a worker past the list is refused, not wrapped around
      object: {metadata: {name: data-xrootd-worker-10}}
      expect:
        denied: there are more workers than storage nodes
    - name: redirectors spread by host
      object: {metadata: {name: data-xrootd-redirector-0, labels: {component: xrootd-redirector}}}
      expect:
        changes:
          spec:
            topologySpreadConstraints:
              - topologyKey: kubernetes.io/hostname
                maxSkew: 1
                whenUnsatisfiable: DoNotSchedule
                nodeTaintsPolicy: Honor
                labelSelector: {matchLabels: {component: xrootd-redirector, instance: data}}
    - name: a cluster of the same name in another namespace is left alone
      object: {metadata: {namespace: other}}
      expect: unchanged
---
apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: xrootd-clusters}
spec:
  ignoreSettings: &pack [xrootd-workers, xrootd-redirectors, xrootd-cluster]
  onlyPolicies: *pack
  params:
    xrootd-workers:
      clusters: {default/data: [store-0, store-1]}
      tolerations: []
  base:
    apiVersion: xrootd.xrootd.org/v1alpha1
    kind: XrootdCluster
    metadata: {name: data}
    spec:
      version: stable
      worker: {replicas: 2, storage: {capacity: 1.5Ti}}
  cluster:
    - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: standard}}
    - &version {apiVersion: catalog.xrootd.org/v1alpha1, kind: XrootdVersion, metadata: {name: stable}}
    - {<<: *version, metadata: {name: old}, spec: {deprecated: true}}
  cases:
    - name: a sound cluster passes
      expect: unchanged
    - name: every fault is named
      object:
        spec: {version: nightly, worker: {replicas: 3, storage: {capacity: 10GB, class: fast}}}
      expect:
        denied:
          - capacity must be a quantity
          - there is no XrootdVersion nightly in namespace default
          - there is no StorageClass fast
          - 3 workers, but only 2 storage nodes are listed
    - name: the capacity is needed, though the schema does not say so
      object: {spec: {worker: null}}
      expect:
        denied: capacity must be a quantity
    - name: a capacity of zero is refused
      object: {spec: {worker: {storage: {capacity: 0Gi}}}}
      expect:
        denied: above zero
    - name: a deprecated version draws a warning
      object: {spec: {version: old}}
      expect:
        changes: {}
        warnings: deprecated
    - name: a cluster that the settings do not name is left alone
      object: {metadata: {name: other}, spec: {version: nightly}}
      expect: unchanged
