# This file is yours to edit. `usher init --pack node-name` upgrades the others, and keeps it.
apiVersion: usher.dev/v1
kind: Settings
metadata: {name: node-name}
spec:
  policies:
    # To check every namespace: {match: {namespaceSelector: null}}
    node-name: {}
