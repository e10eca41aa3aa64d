apiVersion: usher.dev/v1
kind: Policy
metadata: {name: node-name}
spec:
  match:
    kinds: [Pod]
    operations: [CREATE]
    namespaceSelector: {matchLabels: {usher.dev/node-name: checked}}
    when: input.object.spec.nodeName != ""
  exclude:
    # A kubelet's mirror pod reports what already runs there.
    - users: ["system:node:*"]
  validate:
    - schedulable: true
  paramsSchema: {type: object, properties: {}}
