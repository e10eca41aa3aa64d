# The pod template keeps only these fields: affinity, nodeSelector and nodeName there are pruned.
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
                resources:
                  type: object
                  x-kubernetes-validations:
                    - rule: has(self.limits) && 'cpu' in self.limits && 'memory' in self.limits
                      message: limits need cpu and memory
                  properties:
                    limits: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                    requests: {type: object, x-kubernetes-preserve-unknown-fields: true}
                serviceAccountName: {type: string}
                nodeSelector: {type: object, additionalProperties: {type: string}}
                image: {type: string}
                imagePullSecrets: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                config: {type: object, x-kubernetes-preserve-unknown-fields: true}
                podTemplate:
                  type: object
                  properties:
                    metadata:
                      type: object
                      properties:
                        labels: {type: object, additionalProperties: {type: string}}
                        annotations: {type: object, additionalProperties: {type: string}}
                    spec:
                      type: object
                      properties:
                        tolerations: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                        securityContext: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        containers:
                          type: array
                          items:
                            type: object
                            required: [name]
                            properties:
                              name: {type: string}
                              securityContext: {type: object, x-kubernetes-preserve-unknown-fields: true}
