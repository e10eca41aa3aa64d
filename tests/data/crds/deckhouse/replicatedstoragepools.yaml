apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: replicatedstoragepools.storage.deckhouse.io}
spec:
  group: storage.deckhouse.io
  scope: Cluster
  names: {kind: ReplicatedStoragePool, plural: replicatedstoragepools}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [type, lvmVolumeGroups]
              x-kubernetes-validations:
                - {rule: self.type == oldSelf.type, message: type is immutable}
                - {rule: self.lvmVolumeGroups == oldSelf.lvmVolumeGroups, message: lvmVolumeGroups is immutable}
              properties:
                type: {type: string, enum: [LVM, LVMThin]}
                lvmVolumeGroups:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      thinPoolName: {type: string}
                zones: {type: array, items: {type: string}}
                systemNetworkNames: {type: array, items: {type: string}}
                nodeLabelSelector: {type: object, x-kubernetes-preserve-unknown-fields: true}
