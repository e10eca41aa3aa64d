apiVersion: usher.dev/v1
kind: Policy
metadata: {name: example}
spec:
  match:
    kinds: [Pod]
    objectSelector: {matchLabels: {usher.dev/example: "true"}}
  failurePolicy: Ignore
  mutate:
    - tolerations: [{key: usher.dev/example, operator: Exists, effect: NoSchedule}]
