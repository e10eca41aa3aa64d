apiVersion: usher.dev/v1
kind: Policy
metadata: {name: dedicated-nodes}
spec:
  paramsSchema:
    type: object
    required: [pools, key, exemptNamespaces, gpuResources]
    properties:
      pools: {type: array, items: {type: string, pattern: '^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}}
      key: {type: string, minLength: 1}
      exemptNamespaces: {type: array, items: {type: string}}
      gpuResources: {type: array, items: {type: string}}
  match:
    kinds: [Pod]
    namespaceSelector:
      matchExpressions: [{key: usher.dev/dedicated, operator: Exists}]
    when: count(input.params.pools) > 0
  mutate:
    - tolerations:
        - key: {$rego: input.params.key}
          value: {$rego: data.dedicated_nodes.pool}
          effect: NoSchedule
      message: the namespace's label usher.dev/dedicated names a pool that the settings do not list
    - nodeAffinity:
        required:
          - key: {$rego: input.params.key}
            operator: In
            values: [{$rego: data.dedicated_nodes.pool}]
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: dedicated-nodes-guard}
spec:
  paramsFrom: dedicated-nodes
  # It sees every pod, so Fail would stop them all while usher is down.
  failurePolicy: Ignore
  match:
    kinds: [Pod]
    when: count(data.dedicated_nodes.tolerated_pools) > 0
  validate:
    - when: not input.request.namespace in input.params.exemptNamespaces
      deny: data.dedicated_nodes.trespasses
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: dedicated-nodes-gpu}
spec:
  paramsFrom: dedicated-nodes
  failurePolicy: Ignore
  match:
    kinds: [Pod]
    when: count(data.dedicated_nodes.gpu_tolerations) > 0
  mutate:
    - tolerations: {$rego: data.dedicated_nodes.gpu_tolerations}
