# This file is yours to edit. `usher init --pack deckhouse` upgrades the others, and keeps it.
apiVersion: usher.dev/v1
kind: Settings
metadata: {name: deckhouse}
spec:
  policies:
    deckhouse-volume-groups:
      params:
        # The thin pool that thin classes and pools get, unless their label usher.dev/thin-pool names another.
        thinPool: thin
        # ReplicatedStoragePools whose StorageClasses get a common scheduler's parameters. Read the README first.
        commonSchedulerPools: []
