apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: xrootdversions.catalog.xrootd.org}
spec:
  group: catalog.xrootd.org
  scope: Namespaced
  names: {kind: XrootdVersion, plural: xrootdversions}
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
              required: [version, image]
              properties:
                version: {type: string}
                image: {type: string}
                deprecated: {type: boolean}
