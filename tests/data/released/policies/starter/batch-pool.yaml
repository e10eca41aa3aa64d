apiVersion: usher.dev/v1
kind: Policy
metadata: {name: batch-pool}
spec:
  match:
    kinds: [Pod]
    objectSelector: {matchLabels: {usher.dev/pool: batch}}
  mutate:
    - tolerations: [{key: pool, value: batch, effect: NoSchedule}]
    - nodeSelector: {pool: batch}
  validate:
    - require: not input.object.spec.hostNetwork
      message: pods in the batch pool may not use the host's network
