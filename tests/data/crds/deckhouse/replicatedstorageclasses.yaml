apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: replicatedstorageclasses.storage.deckhouse.io}
spec:
  group: storage.deckhouse.io
  scope: Cluster
  names: {kind: ReplicatedStorageClass, plural: replicatedstorageclasses}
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
              required: [reclaimPolicy, topology]
              properties:
                reclaimPolicy: {type: string, enum: [Delete, Retain]}
                topology: {type: string, enum: [TransZonal, Zonal, Ignored]}
                replication: {type: string, enum: [None, Availability, Consistency, ConsistencyAndAvailability]}
                volumeAccess: {type: string, enum: [Local, EventuallyLocal, PreferablyLocal, Any], default: PreferablyLocal}
                zones: {type: array, items: {type: string}}
                storagePool: {type: string}
                storage:
                  type: object
                  required: [type, lvmVolumeGroups]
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
