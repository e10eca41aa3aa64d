apiVersion: usher.dev/v1
kind: Policy
metadata: {name: load-generators}
spec:
  match:
    kinds: [k6.io/PrivateLoadZone]
    objectSelector: {matchLabels: {usher.dev/load-pool: k6}}
  mutate:
    - tolerations: [{key: pool, value: k6, effect: NoSchedule}]
    - nodeSelector: {pool: k6}
