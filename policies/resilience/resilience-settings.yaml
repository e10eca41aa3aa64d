# This file is yours to edit. `usher init --pack resilience` upgrades the others, and keeps it.
apiVersion: usher.dev/v1
kind: Settings
metadata: {name: resilience}
spec:
  policies:
    resilience-spread:
      params:
        spreadOver: [zone, node]
        # Whose capacity labels to use: karpenter, eks, gke or aks.
        provider: karpenter
        # Of each workload that opts in to spot nodes, this percentage stays on demand, and at least so many pods.
        onDemandShare: 30
        onDemandAtLeast: 1
