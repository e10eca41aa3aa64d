apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: testphases.openstacklcm.airshipit.org}
spec:
  group: openstacklcm.airshipit.org
  scope: Namespaced
  names: {kind: TestPhase, plural: testphases}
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
              required: [openstackServiceName, targetState, source]
              properties:
                testStrategy: {type: object, x-kubernetes-preserve-unknown-fields: true}
                openstackServiceName: {type: string}
                targetState: {type: string}
                source: {type: object, required: [type, location], x-kubernetes-preserve-unknown-fields: true}
                targetOpenstackServiceVersion: {type: string}
                openstackServiceEndPoint: {type: string}
