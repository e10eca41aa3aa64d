apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: localstorageclasses.storage.deckhouse.io}
spec:
  group: storage.deckhouse.io
  scope: Cluster
  names: {kind: LocalStorageClass, plural: localstorageclasses}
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
              required: [reclaimPolicy, volumeBindingMode, lvm]
              properties:
                reclaimPolicy: {type: string, enum: [Delete, Retain]}
                volumeBindingMode: {type: string, enum: [Immediate, WaitForFirstConsumer]}
                fsType: {type: string, enum: [ext4, xfs], default: ext4}
                lvm:
                  type: object
                  required: [type, lvmVolumeGroups]
                  properties:
                    type: {type: string, enum: [Thick, Thin]}
                    thick: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    volumeCleanup: {type: string}
                    lvmVolumeGroups:
                      type: array
                      items:
                        type: object
                        properties:
                          name: {type: string}
                          labelSelector:
                            type: object
                            properties:
                              matchLabels: {type: object, additionalProperties: {type: string}}
                              matchExpressions:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    key: {type: string}
                                    operator: {type: string}
                                    values: {type: array, items: {type: string}}
                          thin:
                            type: object
                            required: [poolName]
                            properties:
                              poolName: {type: string}
