apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: lvmvolumegroups.storage.deckhouse.io}
spec:
  group: storage.deckhouse.io
  scope: Cluster
  names: {kind: LVMVolumeGroup, plural: lvmvolumegroups}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status:
              type: object
              properties:
                phase: {type: string}
                vgFree: {type: string}
                nodes: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                thinPools:
                  type: array
                  items: {type: object, properties: {name: {type: string}, availableSpace: {type: string}}}
            spec:
              type: object
              required: [type, actualVGNameOnTheNode]
              properties:
                type: {type: string, enum: [Local]}
                local:
                  type: object
                  required: [nodeName]
                  properties:
                    nodeName: {type: string}
                actualVGNameOnTheNode: {type: string}
                blockDeviceSelector: {type: object, x-kubernetes-preserve-unknown-fields: true}
                thinPools:
                  type: array
                  items:
                    type: object
                    required: [name, size]
                    properties:
                      name: {type: string}
                      size: {x-kubernetes-int-or-string: true}
                      allocationLimit: {type: string, default: 150%}
