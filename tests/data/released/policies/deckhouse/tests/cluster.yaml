# The cluster that the suites run in.
apiVersion: v1
kind: List
items:
  - &group
    apiVersion: storage.deckhouse.io/v1alpha1
    kind: LVMVolumeGroup
    metadata: {name: fast-2, labels: {usher.dev/storage-tier: fast}}
    spec: {local: {nodeName: node-2}, thinPools: [{name: thin}]}
    status: {phase: Ready, vgFree: 20Gi, thinPools: [{name: thin, availableSpace: 500Gi}]}
  - <<: *group
    metadata: {name: fast-1, labels: {usher.dev/storage-tier: fast}}
    spec: {local: {nodeName: node-1}, thinPools: [{name: thin}]}
    status: {phase: Ready, vgFree: 102400Mi, thinPools: [{name: thin, availableSpace: 5Gi}]}
  - <<: *group
    metadata: {name: slow-1, labels: {usher.dev/storage-tier: slow}}
    spec: {local: {nodeName: node-1}}
    status: {phase: NotReady, vgFree: 1Ti}
  - apiVersion: storage.deckhouse.io/v1alpha1
    kind: ReplicatedStoragePool
    metadata: {name: data}
    spec: {type: LVMThin, lvmVolumeGroups: [{name: fast-1, thinPoolName: thin}, {name: fast-2, thinPoolName: thin}]}
  - &replicated
    apiVersion: storage.deckhouse.io/v1alpha1
    kind: ReplicatedStorageClass
    metadata: {name: replicated}
    spec: {storagePool: data, volumeAccess: Local}
  - {<<: *replicated, metadata: {name: remote}, spec: {storagePool: data, volumeAccess: Any}}
  - &class
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: replicated}
    provisioner: replicated.csi.storage.deckhouse.io
  - {<<: *class, metadata: {name: remote}}
  - <<: *class
    metadata: {name: local}
    provisioner: local.csi.storage.deckhouse.io
    parameters: {local.csi.storage.deckhouse.io/lvm-volume-groups: "- name: fast-1\n- name: fast-2\n"}
  - <<: *class
    metadata: {name: slow}
    provisioner: local.csi.storage.deckhouse.io
    parameters: {local.csi.storage.deckhouse.io/lvm-volume-groups: "- name: slow-1\n"}
