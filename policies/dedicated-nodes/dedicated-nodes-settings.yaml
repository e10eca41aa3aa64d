# This file is yours to edit. `usher init --pack dedicated-nodes` upgrades the others, and keeps it.
apiVersion: usher.dev/v1
kind: Settings
metadata: {name: dedicated-nodes}
spec:
  policies:
    dedicated-nodes:
      params:
        # The node pools that are set aside. While this is empty, only the GPU policy acts.
        pools: []
        # A pool's nodes have the label KEY=POOL and the taint KEY=POOL:NoSchedule.
        key: dedicated
        # Namespaces of node agents, which may tolerate any pool.
        exemptNamespaces: []
        # A pod that asks for one of these resources tolerates the taint of the same name.
        gpuResources: [nvidia.com/gpu, amd.com/gpu]
