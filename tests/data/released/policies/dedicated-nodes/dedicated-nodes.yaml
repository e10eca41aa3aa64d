apiVersion: usher.dev/v1
kind: Policy
metadata: {name: dedicated-nodes}
spec:
  params:
    # The node pools that are set aside. While this is empty, only the GPU policy acts.
    pools: []
    # A pool's nodes have the label KEY=POOL and the taint KEY=POOL:NoSchedule.
    key: dedicated
    # Namespaces of node agents, which may tolerate any pool.
    exemptNamespaces: []
    # A pod that asks for one of these resources tolerates the taint of the same name.
    gpuResources: [nvidia.com/gpu, amd.com/gpu]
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
