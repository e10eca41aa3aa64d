apiVersion: usher.dev/v1
kind: Policy
metadata: {name: fast-volumes}
spec:
  match:
    kinds: [StorageClass]
    objectSelector: {matchLabels: {usher.dev/volume-group: fast}}
  mutate:
    - volumeGroups: {names: [vg-nvme-a, vg-nvme-b]}
