apiVersion: usher.dev/v1
kind: Policy
metadata: {name: lvm-defaults}
spec:
  paramsSchema:
    type: object
    required: [profiles]
    properties:
      profiles:
        type: object
        additionalProperties:
          type: object
          properties:
            volumeGroups: {type: array, minItems: 1, items: {type: string, pattern: '^[A-Za-z0-9+_.][-A-Za-z0-9+_.]*$'}}
            deviceClass: {type: string}
            storagePool: {type: string}
  match:
    kinds: [StorageClass]
    objectSelector: {matchExpressions: [{key: usher.dev/lvm-profile, operator: Exists}]}
  mutate:
    - when: data.lvm.lacks == "volumeGroups"
      volumeGroups:
        names: {$rego: data.lvm.profile.volumeGroups}
      message: the LVM profile that this class names does not exist, or has no volumeGroups
    - when: data.lvm.lacks == "deviceClass"
      storageParameters:
        $rego: "{data.lvm.device_class_key: data.lvm.profile.deviceClass}"
      message: the LVM profile that this class names does not exist, or has no deviceClass
    - when: data.lvm.lacks == "storagePool"
      storageParameters:
        linstor.csi.linbit.com/storagePool: {$rego: data.lvm.profile.storagePool}
      message: the LVM profile that this class names does not exist, or has no storagePool
  validate:
    - when: input.object.metadata.labels["usher.dev/lvm-profile"]
      warn: not data.lvm.has_known_driver
      message: usher.dev/lvm-profile has no effect, as the provisioner is not OpenEBS LVM, TopoLVM or LINSTOR
