apiVersion: usher.dev/v1
kind: Policy
metadata: {name: k6-placement}
spec:
  paramsSchema:
    type: object
    required: [profiles]
    properties:
      profiles:
        type: object
        additionalProperties:
          type: object
          properties:
            tolerations: {type: array, items: {$ref: core.v1.Toleration}}
            nodeSelector: {type: object, additionalProperties: {type: string}}
            nodes: {type: array, minItems: 1, items: {type: string, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'}}
            tolerateNodeSelector: {type: boolean}
  match:
    kinds: [k6.io/TestRun]
    operations: [CREATE]
    when: data.k6.is_placed
  lookups: [k6.io/PrivateLoadZone]
  mutate:
    - when: count(data.k6.tolerations) > 0
      tolerations: {$rego: data.k6.tolerations}
    - when: count(data.k6.node_selector) > 0
      nodeSelector: {$rego: data.k6.node_selector}
    - when: data.k6.profile.nodes
      pinTo: {$rego: data.k6.profile.nodes}
  validate:
    - deny: data.k6.unknown_profile(data.k6.profile_name)
    - when: input.object.spec.separate == true
      deny: count(input.object.spec.runner.affinity.nodeAffinity) > 0
      message: "with separate: true the operator replaces the runners' affinity, so their pin would be lost; use a node selector"
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: k6-zone}
spec:
  paramsFrom: k6-placement
  match:
    kinds: [k6.io/PrivateLoadZone]
  validate:
    - deny: data.k6.unknown_profile(input.object.metadata.labels["usher.dev/k6-profile"])
    - deny: data.k6.bad_tolerations
    - when: input.oldObject.metadata.annotations["privateloadzones.k6.io/plz-uid"]
      warn: input.object.spec != input.oldObject.spec
      message: editing a registered zone has no effect on the operator until it restarts; delete the zone and create it again
