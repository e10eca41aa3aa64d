apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: lvm}
spec:
  ignoreSettings: &pack [lvm-defaults]
  onlyPolicies: *pack
  params:
    lvm-defaults:
      profiles:
        default: {volumeGroups: [vg0], deviceClass: ssd, storagePool: lvm-thin}
  base:
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: fast, labels: {usher.dev/lvm-profile: default}}
    provisioner: local.csi.openebs.io
  cases:
    - name: OpenEBS gets a volume group
      expect:
        changes: {parameters: {volgroup: vg0}}
    - name: OpenEBS keeps its pattern, which a volgroup would override
      object: {parameters: {vgPattern: "^data"}}
      expect: unchanged
    - name: OpenEBS keeps its group in any case
      object: {parameters: {VolGroup: mine}}
      expect: unchanged
    - name: TopoLVM gets a device class
      object: {provisioner: topolvm.io}
      expect:
        changes: {parameters: {topolvm.io/device-class: ssd}}
    - name: TopoLVM under its former name gets the former key
      object: {provisioner: topolvm.cybozu.com}
      expect:
        changes: {parameters: {topolvm.cybozu.com/device-class: ssd}}
    - name: TopoLVM keeps its device class
      object: {provisioner: topolvm.io, parameters: {topolvm.io/device-class: hdd}}
      expect: unchanged
    - name: LINSTOR gets a storage pool
      object: {provisioner: linstor.csi.linbit.com}
      expect:
        changes: {parameters: {linstor.csi.linbit.com/storagePool: lvm-thin}}
    - name: LINSTOR keeps a pool that has no prefix
      object: {provisioner: linstor.csi.linbit.com, parameters: {storagepool: mine}}
      expect: unchanged
    - name: LINSTOR keeps the pool of a resource group
      object: {provisioner: linstor.csi.linbit.com, parameters: {linstor.csi.linbit.com/resourceGroup: fast}}
      expect: unchanged
    - name: an unknown profile is refused
      object: {metadata: {labels: {usher.dev/lvm-profile: slow}}}
      expect:
        denied: the LVM profile that this class names does not exist
    - name: another driver draws a warning
      object: {provisioner: ebs.csi.aws.com}
      expect:
        changes: {}
        warnings: usher.dev/lvm-profile has no effect
    - name: another driver's class without the label is left alone
      object: {metadata: {labels: null}, provisioner: ebs.csi.aws.com}
      expect: unchanged
    - name: replacing a class keeps the group that it was stored with
      oldObject:
        metadata:
          annotations:
            usher.dev/changes: |-
              v1 216c7095
              StorageClass: lvm-defaults added parameters.volgroup (05efc7cf)
        parameters: {volgroup: former}
      expect:
        changes: {parameters: {volgroup: former}}
        warnings: kept the stored parameters
