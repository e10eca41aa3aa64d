# Where the built-in kinds describe pods, and what an update may change. tests/cluster/catalog proves the latter.
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: pods}
spec:
  kinds: [Pod]
  pods: [template: .]
  immutable: [spec]
  changeable:
    - spec.containers[*].image
    - spec.initContainers[*].image
    - spec.schedulingGates
    - spec.activeDeadlineSeconds?
    - when: {spec.schedulingGates: "*"}
      paths: [spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution]
  mayOnlyGrow:
    - spec.tolerations
    - when: {spec.schedulingGates: "*"}
      paths:
        - spec.nodeSelector
        - spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms
  finished: [status.phase: [Succeeded, Failed]]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: pod-templates}
spec:
  kinds: [PodTemplate]
  pods: [template: template]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: deployments-and-daemon-sets}
spec:
  kinds: [apps/Deployment, apps/DaemonSet]
  pods: [template: spec.template]
  immutable: [spec.selector]
  changeable: [spec]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: replica-sets}
spec:
  kinds: [apps/ReplicaSet]
  pods: [template: spec.template]
  immutable: [spec.selector]
  changeable: [spec]
  # Such a one is kept only for a rollback.
  finished: [{spec.replicas: 0, "metadata.ownerReferences[controller=true]": "*"}]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: replication-controllers}
spec:
  kinds: [ReplicationController]
  pods: [template: spec.template]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: stateful-sets}
spec:
  kinds: [apps/StatefulSet]
  pods: [template: spec.template]
  immutable: [spec.selector, spec.serviceName, spec.podManagementPolicy, spec.volumeClaimTemplates]
  changeable:
    - spec.minReadySeconds
    - spec.persistentVolumeClaimRetentionPolicy
    - spec.replicas
    - spec.revisionHistoryLimit
    - spec.updateStrategy
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: jobs}
spec:
  kinds: [batch/Job]
  pods: [template: spec.template]
  immutable:
    - spec.template
    - spec.selector
    - spec.completionMode
    - spec.podFailurePolicy
    - spec.successPolicy
    - spec.backoffLimitPerIndex
    - spec.managedBy
    - {when: {spec.completionMode: NonIndexed}, paths: [spec.completions]}
  changeable:
    - spec.activeDeadlineSeconds
    - spec.backoffLimit
    - spec.ttlSecondsAfterFinished
    # Job queues move a suspended Job by editing these.
    - when: {spec.suspend: true, status.startTime: null}
      paths:
        - spec.template.spec.tolerations
        - spec.template.spec.nodeSelector
        - spec.template.spec.affinity.nodeAffinity
        - spec.template.spec.schedulingGates
        - spec.template.metadata.annotations
        - spec.template.metadata.labels
  finished:
    - status.conditions[type=Complete].status: "True"
    - status.conditions[type=Failed].status: "True"
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: cron-jobs}
spec:
  kinds: [batch/CronJob]
  pods: [template: spec.jobTemplate.spec.template]
  changeable: [spec]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: claims}
spec:
  kinds: [PersistentVolumeClaim]
  immutable:
    - spec.accessModes
    - spec.dataSource
    - spec.dataSourceRef
    - spec.resources
    - spec.selector
    - spec.storageClassName
    - spec.volumeAttributesClassName
    - spec.volumeMode
    - spec.volumeName
  mayOnlyGrow:
    - {when: {status.phase: Bound}, paths: [spec.resources.requests.storage, spec.volumeAttributesClassName]}
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: volumes}
spec:
  kinds: [PersistentVolume]
  immutable:
    - spec.nodeAffinity
    - spec.volumeMode
    - spec.awsElasticBlockStore
    - spec.azureDisk
    - spec.azureFile
    - spec.cephfs
    - spec.cinder
    - spec.csi
    - spec.fc
    - spec.flexVolume
    - spec.gcePersistentDisk
    - spec.glusterfs
    - spec.hostPath
    - spec.iscsi
    - spec.local
    - spec.nfs
    - spec.portworxVolume
    - spec.rbd
    - spec.vsphereVolume
  changeable: [spec.mountOptions, spec.persistentVolumeReclaimPolicy]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: services}
spec:
  kinds: [Service]
  immutable: [{when: {spec.type: LoadBalancer}, paths: [spec.loadBalancerClass]}]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: quotas}
spec:
  kinds: [ResourceQuota]
  immutable: [spec.scopes]
  changeable: [spec.hard]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: service-accounts}
spec:
  kinds: [ServiceAccount]
  changeable: [automountServiceAccountToken, imagePullSecrets]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: wholly-changeable}
spec:
  kinds:
    - LimitRange
    - autoscaling/HorizontalPodAutoscaler
    - networking.k8s.io/Ingress
    - networking.k8s.io/NetworkPolicy
    - policy/PodDisruptionBudget
  changeable: [spec]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: secrets}
spec:
  kinds: [Secret]
  immutable: [type, {when: {immutable: true}, paths: [data, immutable]}]
  changeable: [{when: {immutable: [null, false]}, paths: [data]}]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: config-maps}
spec:
  kinds: [ConfigMap]
  immutable: [{when: {immutable: true}, paths: [data, binaryData, immutable]}]
  changeable: [{when: {immutable: [null, false]}, paths: [data, binaryData]}]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: role-bindings}
spec:
  kinds: [rbac.authorization.k8s.io/RoleBinding, rbac.authorization.k8s.io/ClusterRoleBinding]
  immutable: [roleRef]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: priority-classes}
spec:
  kinds: [scheduling.k8s.io/PriorityClass]
  immutable: [value, preemptionPolicy]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: runtime-classes}
spec:
  kinds: [node.k8s.io/RuntimeClass]
  immutable: [handler]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: volume-attributes-classes}
spec:
  kinds: [storage.k8s.io/VolumeAttributesClass]
  immutable: [parameters, driverName]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: storage-classes}
spec:
  kinds: [storage.k8s.io/StorageClass]
  immutable: [parameters, provisioner, reclaimPolicy, volumeBindingMode]
  changeable: [allowVolumeExpansion, allowedTopologies, mountOptions]
  volumeGroups:
    - format: common-scheduler
      list: parameters."csi.storage.deckhouse.io/lvm-volume-groups"
      encoding: json
      typeField: parameters."csi.storage.deckhouse.io/lvm-type"
      # These are Go's field names, as the scheduler's own encoder writes them.
      thick: {type: Thick, entry: {Name: $name, Thin: {PoolName: ""}}}
      thin: {type: Thin, entry: {Name: $name, Thin: {PoolName: $thinPool}}}
    - when: {provisioner: local.csi.storage.deckhouse.io}
      list: parameters."local.csi.storage.deckhouse.io/lvm-volume-groups"
      encoding: yaml
      typeField: parameters."local.csi.storage.deckhouse.io/lvm-type"
      thick: {type: Thick, entry: {name: $name}}
      thin: {type: Thin, entry: {name: $name, thin: {poolName: $thinPool}}}
      also: {'parameters."local.csi.storage.deckhouse.io/type"': lvm}
    - when: {provisioner: local.csi.openebs.io}
      name: parameters.volgroup
      pattern: parameters.vgpattern
    - when: {provisioner: topolvm.io}
      instead: set `topolvm.io/device-class` with `storageParameters`
    - when: {provisioner: topolvm.cybozu.com}
      instead: set `topolvm.cybozu.com/device-class` with `storageParameters`
    - when: {provisioner: linstor.csi.linbit.com}
      instead: set `linstor.csi.linbit.com/storagePool` with `storageParameters`
    - when: {provisioner: replicated.csi.storage.deckhouse.io}
      instead: >-
        its `replicated.csi.storage.deckhouse.io/storagePool` names a pool: put the groups there, or use
        `format: common-scheduler`
    - instead: set the driver's own parameter with `storageParameters`
