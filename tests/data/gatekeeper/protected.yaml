apiVersion: templates.gatekeeper.sh/v1beta1
kind: ConstraintTemplate
metadata: {name: protected}
spec:
  crd: {spec: {names: {kind: Protected}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package protected

        violation[{"msg": msg}] {
          input.review.operation == "DELETE"
          input.review.object.metadata.labels.protected
          tier := input.review.namespaceObject.metadata.labels.tier
          msg := sprintf("%v %v is protected in %v", [input.review.kind.kind, input.review.name, tier])
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Protected
metadata: {name: keep}
spec:
  match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}
