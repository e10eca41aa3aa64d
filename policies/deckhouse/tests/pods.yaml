apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: deckhouse-room}
spec:
  ignoreSettings: &pack [deckhouse-volume-groups, deckhouse-common-scheduler, deckhouse-room]
  onlyPolicies: *pack
  params:
    deckhouse-volume-groups: {thinPool: thin, commonSchedulerPools: []}
  cluster:
    - cluster.yaml
    - &claim
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec: &small {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 15Gi}}}
  base:
    apiVersion: v1
    kind: Pod
    metadata: {name: database, labels: {usher.dev/storage-room: required}}
    spec:
      containers: [{name: database, image: database}]
      volumes: [&data {name: data, persistentVolumeClaim: {claimName: data}}]
  cases:
    - name: a small claim fits on both nodes
      expect: &on-both
        changes:
          spec:
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - &node-1 {matchFields: [{key: metadata.name, operator: In, values: [node-1]}]}
                    - &node-2 {matchFields: [{key: metadata.name, operator: In, values: [node-2]}]}
    - name: a claim that is mounted twice counts once
      object: {spec: {volumes: [*data, {<<: *data, name: again}]}}
      expect: *on-both
    - name: two claims must fit together
      object: {spec: {volumes: [*data, {name: scratch, ephemeral: {volumeClaimTemplate: {spec: *small}}}]}}
      expect:
        changes:
          spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [*node-1]}}}}
    - name: a replicated claim with local access needs room in the thin pool
      cluster: [{<<: *claim, spec: {<<: *small, storageClassName: replicated}}]
      expect:
        changes:
          spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [*node-2]}}}}
    - name: one with remote access does not
      cluster: [{<<: *claim, spec: {<<: *small, storageClassName: remote}}]
      expect: unchanged
    - name: a claim that fits nowhere is refused
      cluster: [{<<: *claim, spec: {<<: *small, resources: {requests: {storage: 1T}}}}]
      expect:
        denied: room for its unbound claims
    - name: a group that is not Ready has no room
      cluster: [{<<: *claim, spec: {<<: *small, storageClassName: slow}}]
      expect:
        denied: room for its unbound claims
    - name: a bound claim needs none
      cluster: [{<<: *claim, spec: {<<: *small, volumeName: volume}}]
      expect: unchanged
    - name: nor does one that is being provisioned
      cluster: [{<<: *claim, metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: node-1}}}]
      expect: unchanged
    - name: a claim that does not exist yet is left to the scheduler
      object: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: later}}]}}
      expect: unchanged
    - name: a pod without the label is left alone
      object: {metadata: {labels: null}}
      expect: unchanged
