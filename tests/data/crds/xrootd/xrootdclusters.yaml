# A cluster has no placement fields.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: xrootdclusters.xrootd.xrootd.org}
spec:
  group: xrootd.xrootd.org
  scope: Namespaced
  names: {kind: XrootdCluster, plural: xrootdclusters}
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
              required: [version]
              properties:
                version: {type: string}
                config: {type: object}
                redirector:
                  type: object
                  properties:
                    replicas: {type: integer, minimum: 1, default: 1}
                worker:
                  type: object
                  properties:
                    replicas: {type: integer, minimum: 1, default: 1}
                    storage:
                      type: object
                      properties:
                        capacity: {type: string}
                        class: {type: string, default: standard}
