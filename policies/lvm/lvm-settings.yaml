# This file is yours to edit. `usher init --pack lvm` upgrades the others, and keeps it.
apiVersion: usher.dev/v1
kind: Settings
metadata: {name: lvm}
spec:
  policies:
    lvm-defaults:
      params:
        # A StorageClass picks one with the label usher.dev/lvm-profile.
        profiles:
          default:
            volumeGroups: [vg0] # OpenEBS
            deviceClass: ssd # TopoLVM
            storagePool: lvm-thin # LINSTOR
