# This file is yours to edit. `usher init --pack k6` upgrades the others, and keeps it.
apiVersion: usher.dev/v1
kind: Settings
metadata: {name: k6}
spec:
  policies:
    k6-placement:
      params:
        # A zone or a TestRun picks one with the label usher.dev/k6-profile.
        # A profile may have tolerations, nodeSelector, nodes and tolerateNodeSelector.
        profiles:
          load:
            tolerations: [{key: pool, value: load, effect: NoSchedule}]
            nodeSelector: {pool: load}
          own-selector:
            tolerateNodeSelector: true
