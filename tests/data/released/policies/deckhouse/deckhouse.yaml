apiVersion: usher.dev/v1
kind: Policy
metadata: {name: deckhouse-volume-groups}
spec:
  params:
    # The thin pool that thin classes and pools get, unless their label usher.dev/thin-pool names another.
    thinPool: thin
    # ReplicatedStoragePools whose StorageClasses get a common scheduler's parameters. Read the README first.
    commonSchedulerPools: []
  match:
    kinds:
      - storage.deckhouse.io/LocalStorageClass
      - storage.deckhouse.io/ReplicatedStoragePool
      - storage.deckhouse.io/ReplicatedStorageClass
    objectSelector:
      matchExpressions: [{key: usher.dev/storage-tier, operator: Exists}]
  lookups: [storage.deckhouse.io/LVMVolumeGroup, storage.deckhouse.io/ReplicatedStoragePool]
  mutate:
    - when: data.deckhouse.groups.lacks == "thick"
      volumeGroups:
        selector: &tier
          matchLabels:
            usher.dev/storage-tier: {$rego: 'input.object.metadata.labels["usher.dev/storage-tier"]'}
    - when: data.deckhouse.groups.lacks == "thin"
      volumeGroups:
        selector: *tier
        thinPool: {$rego: 'object.get(input.object.metadata.labels, "usher.dev/thin-pool", input.params.thinPool)'}
  validate:
    - deny: data.deckhouse.groups.missing
    - deny: data.deckhouse.groups.missing_thin_pools
    - deny: data.deckhouse.groups.shared_nodes
    - warn: data.deckhouse.groups.not_ready
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: deckhouse-common-scheduler}
spec:
  paramsFrom: deckhouse-volume-groups
  # It sees every StorageClass, since the classes that Deckhouse generates cannot be told by a label.
  failurePolicy: Ignore
  match:
    kinds: [StorageClass]
    when: input.object.parameters["replicated.csi.storage.deckhouse.io/storagePool"] in input.params.commonSchedulerPools
  mutate:
    - volumeGroups:
        pool: {$rego: 'input.object.parameters["replicated.csi.storage.deckhouse.io/storagePool"]'}
        format: common-scheduler
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: deckhouse-room}
spec:
  match:
    kinds: [Pod]
    operations: [CREATE]
    objectSelector: {matchLabels: {usher.dev/storage-room: required}}
  lookups:
    - PersistentVolumeClaim
    - StorageClass
    - storage.deckhouse.io/LVMVolumeGroup
    - storage.deckhouse.io/ReplicatedStorageClass
    - storage.deckhouse.io/ReplicatedStoragePool
  mutate:
    - when: count(data.deckhouse.room.claims) > 0
      pinTo: {$rego: data.deckhouse.room.nodes}
      message: no node that this pod may use has Ready volume groups with room for its unbound claims
