# This file is yours to edit. `usher init --pack namespace-defaults` upgrades the others, and keeps it.
apiVersion: usher.dev/v1
kind: Settings
metadata: {name: namespace-defaults}
spec:
  policies:
    namespace-defaults:
      match:
        # The namespaces whose annotations count, or "*" for all.
        namespaces: [namespace-defaults-example]
      # What the plugins read from their configuration files. The first three apply where a namespace lacks the annotation.
      params:
        defaultTolerations: []
        tolerationsWhitelist: []
        nodeSelector: {}
        # Namespace: the only labels that its pods may select, as in {team-a: {disk: [ssd, hdd]}}.
        allowedNodeSelectors: {}
