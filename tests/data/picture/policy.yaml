apiVersion: usher.dev/v1
kind: Policy
metadata: {name: batch-pool}
spec:
  match: {kinds: [Pod], namespaces: [reports, search]}
  mutate:
    - nodeSelector: {pool: batch}
