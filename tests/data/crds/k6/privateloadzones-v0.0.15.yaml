# Before k6-operator 1.3 a zone has no place for tolerations.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: privateloadzones.k6.io}
spec:
  group: k6.io
  scope: Namespaced
  names: {kind: PrivateLoadZone, plural: privateloadzones}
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
              required: [token, resources]
              properties:
                token: {type: string}
                resources: {type: object, x-kubernetes-preserve-unknown-fields: true}
                serviceAccountName: {type: string}
                nodeSelector: {type: object, additionalProperties: {type: string}}
