apiVersion: usher.dev/v1
kind: Policy
metadata: {name: fast-volumes}
spec:
  match:
    kinds: [StorageClass]
    objectSelector: {matchLabels: {usher.dev/volume-group: fast}}
  mutate:
    - volumeGroups: {names: {$rego: input.params.volumeGroups}}
  paramsSchema:
    type: object
    required: [volumeGroups]
    properties:
      volumeGroups: {type: array, minItems: 1, items: {type: string}}
