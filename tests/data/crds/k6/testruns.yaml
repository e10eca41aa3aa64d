# No part of a run offers nodeName.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: testruns.k6.io}
spec:
  group: k6.io
  scope: Namespaced
  names: {kind: TestRun, plural: testruns}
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
              required: [parallelism, script]
              properties:
                parallelism: {type: integer}
                script: {type: object, x-kubernetes-preserve-unknown-fields: true}
                testRunId: {type: string}
                token: {type: string}
                cleanup: {type: string}
                arguments: {type: string}
                args: {type: array, items: {type: string}}
                separate: {type: boolean}
                runner: &pod
                  type: object
                  properties:
                    metadata:
                      type: object
                      properties:
                        labels: {type: object, additionalProperties: {type: string}}
                        annotations: {type: object, additionalProperties: {type: string}}
                    image: {type: string}
                    serviceAccountName: {type: string}
                    disabled: {type: boolean, default: false}
                    env: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                    resources: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    initContainers: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                    volumes: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                    volumeMounts: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                    tolerations: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                    nodeSelector: {type: object, additionalProperties: {type: string}}
                    affinity: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    topologySpreadConstraints: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                starter: *pod
                initializer: *pod
