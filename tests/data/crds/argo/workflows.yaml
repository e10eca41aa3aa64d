apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: workflows.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: Workflow, plural: workflows}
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
              properties:
                entrypoint: {type: string}
                serviceAccountName: {type: string}
                arguments: {type: object, x-kubernetes-preserve-unknown-fields: true}
                templates: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                podMetadata: {type: object, x-kubernetes-preserve-unknown-fields: true}
                tolerations: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                nodeSelector: {type: object, additionalProperties: {type: string}}
                affinity: {type: object, x-kubernetes-preserve-unknown-fields: true}
