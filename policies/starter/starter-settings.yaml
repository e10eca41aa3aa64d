# This file is yours to edit. `usher init --pack starter` upgrades the others, and keeps it.
apiVersion: usher.dev/v1
kind: Settings
metadata: {name: starter}
spec:
  policies:
    fast-volumes:
      params:
        volumeGroups: [vg-nvme-a, vg-nvme-b]
