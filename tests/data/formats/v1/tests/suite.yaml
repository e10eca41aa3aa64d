apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: v1}
spec:
  now: 2030-06-01
  enforce: false
  params: {pods: {zone: a}}
  cluster:
    - {apiVersion: v1, kind: Node, metadata: {name: n1, labels: {pool: batch, zone: a}}}
  base:
    apiVersion: v1
    kind: Pod
    metadata:
      name: web
      namespace: shop-eu
      labels: {app: web}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-1}]
    spec: {containers: [{name: app, image: app}]}
  cases:
    - name: every verb for pods
      object: {metadata: {labels: {direct: "yes"}}, spec: {hostPID: true, hostIPC: true}}
      expect:
        warnings: hostIPC
        changes:
          metadata: {labels: {version: "1.10"}, annotations: {seen: "yes"}}
          spec:
            hostPID: null
            hostname: web
            nodeName: n1
            nodeSelector: {zone: a}
            tolerations: [{key: pool, value: batch, effect: NoSchedule}]
            containers: [{name: app, image: app, imagePullPolicy: Always, env: [{name: TZ, value: UTC}]}]
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions: [{key: pool, operator: Exists}]
                      matchFields: [{key: metadata.name, operator: In, values: [n1]}]
                preferredDuringSchedulingIgnoredDuringExecution:
                  - {weight: 1, preference: {matchExpressions: [{key: disk, operator: Exists}]}}
    - name: a denial
      object: {spec: {hostNetwork: true}}
      expect: {denied: no host network}
    - name: an exception
      object: {spec: {hostNetwork: true}}
      user: network-admin
      groups: [admins]
      expect: unchanged
    - name: an update
      operation: UPDATE
      oldObject: {}
      expect: allowed
---
apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: v1-storage}
spec:
  cases:
    - name: every verb for classes
      object: {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: example.com/lvm}
      expect:
        result:
          apiVersion: storage.k8s.io/v1
          kind: StorageClass
          metadata: {name: fast}
          provisioner: example.com/lvm
          parameters:
            zone: a
            csi.storage.deckhouse.io/lvm-type: Thin
            csi.storage.deckhouse.io/lvm-volume-groups: '[{"Name":"vg","Thin":{"PoolName":"thin"}}]'
