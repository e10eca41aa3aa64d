# This file is yours to edit. `usher init --pack xrootd` upgrades the others, and keeps it.
apiVersion: usher.dev/v1
kind: Settings
metadata: {name: xrootd}
spec:
  policies:
    xrootd-workers:
      params:
        # NAMESPACE/NAME of an XrootdCluster: its storage nodes, in the workers' order.
        # Only append to a list once claims are bound.
        clusters:
          xrootd-example/storage: [store-0, store-1, store-2]
        tolerations: [{key: xrootd.org/storage, operator: Exists, effect: NoSchedule}]
