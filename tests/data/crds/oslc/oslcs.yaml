# The operator checks none of the values.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: oslcs.openstacklcm.airshipit.org}
spec:
  group: openstacklcm.airshipit.org
  scope: Namespaced
  names: {kind: Oslc, plural: oslcs}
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
              required: [serviceName, flowKind, targetState, source]
              properties:
                serviceName: {type: string}
                flowKind: {type: string}
                targetState: {type: string}
                source: {type: object, required: [type, location], x-kubernetes-preserve-unknown-fields: true}
                serviceEndPoint: {type: string}
                revisionHistoryLimit: {type: integer}
