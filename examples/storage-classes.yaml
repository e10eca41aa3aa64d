apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: fast-openebs
  labels:
    usher.dev/volume-group: fast
provisioner: local.csi.openebs.io
parameters:
  storage: lvm
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: fast-deckhouse
  labels:
    usher.dev/volume-group: fast
provisioner: local.csi.storage.deckhouse.io
volumeBindingMode: WaitForFirstConsumer
