apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: uniquehost
  annotations:
    metadata.gatekeeper.sh/requires-sync-data: |
      "[[{"groups": [""], "versions": ["v1"], "kinds": ["ConfigMap"]}]]"
spec:
  crd: {spec: {names: {kind: UniqueHost}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      code:
        - engine: K8sNativeValidation
          source: {validations: [{expression: "true"}]}
        - engine: Rego
          source:
            version: v1
            rego: |
              package uniquehost

              violation contains {"msg": data.lib.words.advice(namespace, name)} if {
                other := data.inventory.namespace[namespace].v1.ConfigMap[name]
                other.data.host == input.review.object.data.host
                [namespace, name] != [input.review.namespace, input.review.name]
              }
            libs:
              - |
                package lib.words

                advice(namespace, name) := sprintf("the host is taken by %s/%s", [namespace, name])
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: UniqueHost
metadata: {name: one-host}
spec:
  match: {kinds: [{apiGroups: [""], kinds: [ConfigMap]}]}
