apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: deckhouse-volume-groups}
spec:
  ignoreSettings: &pack [deckhouse-volume-groups, deckhouse-common-scheduler, deckhouse-room]
  onlyPolicies: *pack
  params:
    deckhouse-volume-groups: {thinPool: thin, commonSchedulerPools: []}
  cluster: [cluster.yaml]
  base:
    apiVersion: storage.deckhouse.io/v1alpha1
    kind: LocalStorageClass
    metadata: {name: new, labels: {usher.dev/storage-tier: fast}}
  cases:
    - name: a thick local class gets its tier's groups
      object: {spec: {lvm: {type: Thick}}}
      expect:
        changes: {spec: {lvm: {lvmVolumeGroups: [{name: fast-1}, {name: fast-2}]}}}
    - name: a thin one gets the thin pool too
      object: {spec: {lvm: {type: Thin}}}
      expect:
        changes:
          spec:
            lvm:
              lvmVolumeGroups: [{name: fast-1, thin: {poolName: thin}}, {name: fast-2, thin: {poolName: thin}}]
    - name: a replicated pool gets them in its own form
      object: {kind: ReplicatedStoragePool, spec: {type: LVMThin}}
      expect:
        changes:
          spec:
            lvmVolumeGroups: [{name: fast-1, thinPoolName: thin}, {name: fast-2, thinPoolName: thin}]
    - name: so does a replicated class
      object: {kind: ReplicatedStorageClass, spec: {storage: {type: LVM}}}
      expect:
        changes: {spec: {storage: {lvmVolumeGroups: [{name: fast-1}, {name: fast-2}]}}}
    - name: a replicated class that names a pool gets no groups
      object: {kind: ReplicatedStorageClass, spec: {storagePool: data}}
      expect: unchanged
    - name: its pool must exist
      object: {kind: ReplicatedStorageClass, spec: {storagePool: gone}}
      expect:
        denied: there is no ReplicatedStoragePool gone
    - name: a list of its own is kept
      object: {spec: {lvm: {type: Thick, lvmVolumeGroups: [{name: fast-2}]}}}
      expect: unchanged
    - name: a tier without groups is refused
      object: {metadata: {labels: {usher.dev/storage-tier: tape}}, spec: {lvm: {type: Thick}}}
      expect:
        denied: no LVMVolumeGroup
    - name: a missing group is refused
      object: {spec: {lvm: {type: Thick, lvmVolumeGroups: [{name: fast-1}, {name: fast-3}]}}}
      expect:
        denied: there is no LVMVolumeGroup fast-3
    - name: a missing thin pool is refused
      object: {kind: ReplicatedStoragePool, spec: {type: LVMThin, lvmVolumeGroups: [{name: fast-1, thinPoolName: tp}]}}
      expect:
        denied: LVMVolumeGroup fast-1 has no thin pool tp
    - name: a label can name another thin pool
      object: {metadata: {labels: {usher.dev/thin-pool: other}}, spec: {lvm: {type: Thin}}}
      expect:
        denied: thin pool other
    - name: two groups on one node are refused, also through a selector
      object:
        spec:
          lvm:
            type: Thick
            lvmVolumeGroups:
              - labelSelector: {matchExpressions: [{key: usher.dev/storage-tier, operator: NotIn, values: [tape]}]}
      expect:
        denied: "node node-1 has more than one of the volume groups: fast-1, slow-1"
        warnings: slow-1 is not Ready
    - name: a selector that finds nothing is refused
      object:
        spec:
          lvm:
            type: Thick
            lvmVolumeGroups:
              - labelSelector: {matchLabels: {usher.dev/storage-tier: fast}, matchExpressions: [{key: rack, operator: Exists}]}
      expect:
        denied: no LVMVolumeGroup matches
    - name: a group that is not Ready draws a warning
      object: {metadata: {labels: {usher.dev/storage-tier: slow}}, spec: {lvm: {type: Thick}}}
      expect:
        changes: {spec: {lvm: {lvmVolumeGroups: [{name: slow-1}]}}}
        warnings: LVMVolumeGroup slow-1 is not Ready
    - name: an object without the label is left alone
      object: {metadata: {labels: null}, spec: {lvm: {type: Thick, lvmVolumeGroups: [{name: fast-3}]}}}
      expect: unchanged
---
apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: deckhouse-common-scheduler}
spec:
  ignoreSettings: &pack [deckhouse-volume-groups, deckhouse-common-scheduler, deckhouse-room]
  onlyPolicies: *pack
  params:
    deckhouse-volume-groups: {thinPool: thin, commonSchedulerPools: [data]}
  cluster: [cluster.yaml]
  base:
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: new}
    provisioner: replicated.csi.storage.deckhouse.io
  cases:
    - name: a listed pool's type and groups are copied into its class
      object: {parameters: {replicated.csi.storage.deckhouse.io/storagePool: data}}
      expect:
        changes:
          parameters:
            csi.storage.deckhouse.io/lvm-type: Thin
            csi.storage.deckhouse.io/lvm-volume-groups: >-
              [{"Name":"fast-1","Thin":{"PoolName":"thin"}},{"Name":"fast-2","Thin":{"PoolName":"thin"}}]
    - name: another pool's class is left alone
      object: {parameters: {replicated.csi.storage.deckhouse.io/storagePool: other}}
      expect: unchanged
