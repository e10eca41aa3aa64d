# What OpenAPI does not say about Kubernetes' types. The tests in tests/cluster/catalog prove it on a real API server.
#
# defaults      Rules that run in order, on a type before its parts. Each writes only where there is no value.
#   set         Values, by path.
#   copy        Paths whose values come from another path. `copyKeys` does that for each key of a map.
#   totalRequest  Paths that get what the pod's containers together request of a resource.
#   each        The list entries at which those paths start.
#   when        A condition on the whole type, as in a KindProfile.
#   replaces    The rule also writes over a value.
#   otherwiseInvalid  Where `when` does not hold, the field is not allowed.
# onCreate      Such rules for what is set between mutating and validating webhooks. Generated values are stand-ins.
# omitempty     Fields in which 0 and "" mean no value, besides those that built-in.json marks.
# required      Fields that validation requires, besides those in the schema.
# keys          The fields that tell entries of this type apart, in a list for which the schema names none.
# exclusive     Fields of which only one may be set.
# atMost        Maps of amounts that may not exceed those in another.
# refused       Combinations of fields that validation refuses, each a condition and a reason.
# emptyIsAValue Whether `{}` means something.
# alsoAllows    Words of an enum that later versions of Kubernetes accept.

meta.v1.LabelSelector: {emptyIsAValue: true}
core.v1.EmptyDirVolumeSource: {emptyIsAValue: true}
core.v1.Taint: {keys: [key, effect]}
core.v1.Sysctl: {keys: [name]}
core.v1.Toleration:
  refused:
    - {when: {tolerationSeconds: "*", effect: [null, NoSchedule, PreferNoSchedule]}, because: only NoExecute takes seconds}
  alsoAllows: {operator: [Gt, Lt]}
core.v1.EnvVar: {exclusive: [value, valueFrom]}
core.v1.ResourceRequirements: {atMost: {requests: limits}}

# Pods

core.v1.Pod:
  defaults:
    - set: {spec.enableServiceLinks: true}
    - {each: "spec.containers[*]", copyKeys: {resources.requests: resources.limits}}
    - {each: "spec.initContainers[*]", copyKeys: {resources.requests: resources.limits}}
    - when: {spec.resources.limits: "*"}
      totalRequest: {spec.resources.requests.cpu: cpu, spec.resources.requests.memory: memory}
      copy: {spec.resources.requests.cpu: spec.resources.limits.cpu, spec.resources.requests.memory: spec.resources.limits.memory}
    - {each: "spec.containers[*].ports[*]", when: {spec.hostNetwork: true}, copy: {hostPort: containerPort}}
    - {each: "spec.initContainers[*].ports[*]", when: {spec.hostNetwork: true}, copy: {hostPort: containerPort}}
  onCreate:
    - {set: {metadata.generation: 1, status.phase: Pending}, replaces: true}
    - when: {spec.schedulingGates: "*"}
      set:
        status.conditions:
          - type: PodScheduled
            status: "False"
            reason: SchedulingGated
            message: Scheduling is blocked due to non-empty scheduling gates
            lastProbeTime: null
            lastTransitionTime: "2000-01-01T00:00:00Z"
core.v1.SecurityContext:
  refused:
    - {when: {privileged: true, allowPrivilegeEscalation: false}, because: a privileged container can always escalate}
    - when: {"capabilities.add[*]": CAP_SYS_ADMIN, allowPrivilegeEscalation: false}
      because: a container with CAP_SYS_ADMIN can always escalate
core.v1.PodSpec:
  refused:
    - {when: {hostPID: true, shareProcessNamespace: true}, because: a pod with hostPID has no process namespace to share}
    - {when: {hostUsers: false, hostNetwork: true}, because: &users a pod with its own users cannot share the host's namespaces}
    - {when: {hostUsers: false, hostPID: true}, because: *users}
    - {when: {hostUsers: false, hostIPC: true}, because: *users}
    - {when: {dnsPolicy: None, dnsConfig: null}, because: the dnsPolicy None needs a dnsConfig}
    - {when: {os.name: windows, hostUsers: "*"}, because: &windows a Windows pod takes no settings for Linux}
    - {when: {os.name: windows, securityContext.fsGroup: "*"}, because: *windows}
    - {when: {os.name: windows, securityContext.runAsGroup: "*"}, because: *windows}
    - {when: {os.name: windows, securityContext.runAsUser: "*"}, because: *windows}
    - {when: {os.name: windows, securityContext.seccompProfile: "*"}, because: *windows}
    - {when: {os.name: windows, "containers[*].securityContext.allowPrivilegeEscalation": "*"}, because: *windows}
    - {when: {os.name: windows, "containers[*].securityContext.capabilities": "*"}, because: *windows}
    - {when: {os.name: windows, "containers[*].securityContext.readOnlyRootFilesystem": "*"}, because: *windows}
    - {when: {os.name: windows, "containers[*].securityContext.runAsGroup": "*"}, because: *windows}
    - {when: {os.name: windows, "containers[*].securityContext.runAsUser": "*"}, because: *windows}
    - {when: {os.name: windows, "containers[*].securityContext.seccompProfile": "*"}, because: *windows}
  defaults:
    - set:
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
    - copy: {serviceAccountName: serviceAccount}
    - {copy: {serviceAccount: serviceAccountName}, replaces: true}
core.v1.Container:
  required: [image]
  defaults: &container
    - when: {image: {matches: &latest '^([^/@]+/)*[a-z0-9][a-z0-9._-]*(:latest(@.+)?)?$'}}
      set: {imagePullPolicy: Always}
    - set: {imagePullPolicy: IfNotPresent, terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File}
core.v1.EphemeralContainer: {defaults: *container}
core.v1.ContainerPort: {defaults: [set: {protocol: TCP}]}
core.v1.Probe:
  defaults: [set: {timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3}]
  refused:
    - {when: {.: {noneOf: &handlers [exec, grpc, httpGet, tcpSocket]}}, because: a probe needs a handler}
    - {when: {.: {severalOf: *handlers}}, because: a probe has only one handler}
core.v1.HTTPGetAction: {defaults: [set: {path: /, scheme: HTTP}]}
core.v1.GRPCAction: {defaults: [set: {service: ""}]}
core.v1.ObjectFieldSelector: {defaults: [set: {apiVersion: v1}]}
core.v1.ResourceFieldSelector: {defaults: [set: {divisor: "0"}]}
core.v1.FileKeySelector: {defaults: [set: {optional: false}]}

# Volumes

core.v1.Volume:
  defaults: [{when: {.: {onlyFields: [name]}}, set: {emptyDir: {}}}]
  refused: [{when: {.: {severalBesides: [name]}}, because: a volume has only one source}]
core.v1.ConfigMapVolumeSource: {defaults: &mode [set: {defaultMode: 420}]}
core.v1.DownwardAPIVolumeSource: {defaults: *mode}
core.v1.ProjectedVolumeSource: {defaults: *mode}
core.v1.SecretVolumeSource: {defaults: *mode}
core.v1.ServiceAccountTokenProjection: {defaults: [set: {expirationSeconds: 3600}]}
core.v1.HostPathVolumeSource: {defaults: [set: {type: ""}]}
core.v1.AzureDiskVolumeSource: {defaults: [set: {cachingMode: ReadWrite, fsType: ext4, kind: Shared, readOnly: false}]}
core.v1.ISCSIVolumeSource: {defaults: &iscsi [set: {iscsiInterface: default}]}
core.v1.ISCSIPersistentVolumeSource: {defaults: *iscsi}
core.v1.RBDVolumeSource: {defaults: &rbd [set: {keyring: /etc/ceph/keyring, pool: rbd, user: admin}]}
core.v1.RBDPersistentVolumeSource: {defaults: *rbd}
core.v1.ScaleIOVolumeSource: {defaults: &scaleio [set: {fsType: xfs, storageMode: ThinProvisioned}]}
core.v1.ScaleIOPersistentVolumeSource: {defaults: *scaleio}
core.v1.PersistentVolumeClaim:
  defaults: [set: {status.phase: Pending}]
  onCreate:
    - when: {spec.dataSource.kind: PersistentVolumeClaim, spec.dataSource.apiGroup: null}
      copy: {spec.dataSourceRef: spec.dataSource}
    - when: {spec.dataSource.kind: VolumeSnapshot, spec.dataSource.apiGroup: snapshot.storage.k8s.io}
      copy: {spec.dataSourceRef: spec.dataSource}
    - {when: {spec.dataSourceRef: null}, set: {spec.dataSource: null}, replaces: true}
    - copy: {spec.dataSource: spec.dataSourceRef}
core.v1.PersistentVolumeClaimSpec: {defaults: [set: {volumeMode: Filesystem}]}
core.v1.PersistentVolume:
  defaults: [set: {spec.persistentVolumeReclaimPolicy: Retain, spec.volumeMode: Filesystem, status.phase: Pending}]
  onCreate: [set: {status.phase: Pending, status.lastPhaseTransitionTime: "2000-01-01T00:00:00Z"}]
storage.v1.StorageClass: {defaults: [set: {reclaimPolicy: Delete, volumeBindingMode: Immediate}]}
storage.v1.CSIDriverSpec:
  defaults:
    - set:
        attachRequired: true
        fsGroupPolicy: ReadWriteOnceWithFSType
        podInfoOnMount: false
        requiresRepublish: false
        seLinuxMount: false
        storageCapacity: false
        volumeLifecycleModes: [Persistent]

# Workloads

apps.v1.Deployment: {onCreate: &generation [set: {metadata.generation: 1}]}
apps.v1.ReplicaSet: {onCreate: *generation}
apps.v1.StatefulSet: {onCreate: *generation}
batch.v1.CronJob: {onCreate: *generation}
core.v1.PodTemplate: {onCreate: *generation}
policy.v1.PodDisruptionBudget: {onCreate: *generation}
apps.v1.DeploymentStrategy:
  refused: [{when: {type: Recreate, rollingUpdate: "*"}, because: &rolling only the type RollingUpdate takes `rollingUpdate`}]
apps.v1.StatefulSetUpdateStrategy:
  refused: [{when: {type: OnDelete, rollingUpdate: "*"}, because: *rolling}]
apps.v1.DeploymentSpec:
  defaults:
    - set: {replicas: 1, revisionHistoryLimit: 10, progressDeadlineSeconds: 600, strategy.type: RollingUpdate}
    - when: {strategy.type: RollingUpdate}
      otherwiseInvalid: true
      set: {strategy.rollingUpdate.maxSurge: 25%, strategy.rollingUpdate.maxUnavailable: 25%}
    - {when: {strategy.type: Recreate}, each: strategy.rollingUpdate, set: {maxSurge: 0, maxUnavailable: 0}}
apps.v1.ReplicaSetSpec: {defaults: [set: {replicas: 1}]}
apps.v1.DaemonSet:
  defaults: [set: {'metadata.annotations."deprecated.daemonset.template.generation"': "0"}]
  onCreate:
    - set: {metadata.generation: 1, 'metadata.annotations."deprecated.daemonset.template.generation"': "1"}
      replaces: true
apps.v1.DaemonSetSpec:
  defaults:
    - set: {revisionHistoryLimit: 10, updateStrategy.type: RollingUpdate}
    - when: {updateStrategy.type: RollingUpdate}
      otherwiseInvalid: true
      set: {updateStrategy.rollingUpdate.maxSurge: 0, updateStrategy.rollingUpdate.maxUnavailable: 1}
    - {when: {updateStrategy.type: OnDelete}, each: updateStrategy.rollingUpdate, set: {maxSurge: 0, maxUnavailable: 0}}
apps.v1.StatefulSetSpec:
  defaults:
    - when: {updateStrategy.type: null}
      set: {updateStrategy.rollingUpdate: {}}
    - set:
        persistentVolumeClaimRetentionPolicy.whenDeleted: Retain
        persistentVolumeClaimRetentionPolicy.whenScaled: Retain
        podManagementPolicy: OrderedReady
        replicas: 1
        revisionHistoryLimit: 10
        updateStrategy.type: RollingUpdate
    - {each: "volumeClaimTemplates[*]", set: {apiVersion: v1, kind: PersistentVolumeClaim}, replaces: true}
apps.v1.RollingUpdateStatefulSetStrategy: {defaults: [set: {partition: 0}]}
core.v1.ReplicationController:
  defaults:
    - set: {spec.replicas: 1}
    - copy: {spec.selector: spec.template.metadata.labels, metadata.labels: spec.template.metadata.labels}
  onCreate: *generation
batch.v1.Job:
  onCreate:
    - set: {metadata.generation: 1}
    - when: {spec.manualSelector: false}
      copy:
        spec.selector.matchLabels."batch.kubernetes.io/controller-uid": metadata.uid
        spec.template.metadata.labels."batch.kubernetes.io/controller-uid": metadata.uid
        spec.template.metadata.labels."batch.kubernetes.io/job-name": metadata.name
        spec.template.metadata.labels.controller-uid: metadata.uid
        spec.template.metadata.labels.job-name: metadata.name
  defaults:
    - when: {spec.parallelism: null}
      set: {spec.completions: 1}
    - when: {spec.backoffLimitPerIndex: "*"}
      set: {spec.backoffLimit: 2147483647}
    - when: {spec.podFailurePolicy: "*"}
      set: {spec.podReplacementPolicy: Failed}
    - set:
        spec.backoffLimit: 6
        spec.completionMode: NonIndexed
        spec.manualSelector: false
        spec.parallelism: 1
        spec.podReplacementPolicy: TerminatingOrFailed
        spec.suspend: false
    - copy: {metadata.labels: spec.template.metadata.labels}
batch.v1.PodFailurePolicyOnPodConditionsPattern: {defaults: [set: {status: "True"}]}
batch.v1.CronJobSpec:
  defaults: [set: {concurrencyPolicy: Allow, suspend: false, successfulJobsHistoryLimit: 3, failedJobsHistoryLimit: 1}]
autoscaling.v1.HorizontalPodAutoscalerSpec: {defaults: [set: {minReplicas: 1, targetCPUUtilizationPercentage: 80}]}
autoscaling.v2.HorizontalPodAutoscalerSpec:
  defaults:
    - set:
        minReplicas: 1
        metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]
autoscaling.v2.HorizontalPodAutoscalerBehavior:
  defaults:
    - set:
        scaleDown.policies: [{type: Percent, value: 100, periodSeconds: 15}]
        scaleDown.selectPolicy: Max
        scaleUp.policies: [{type: Pods, value: 4, periodSeconds: 15}, {type: Percent, value: 100, periodSeconds: 15}]
        scaleUp.selectPolicy: Max
        scaleUp.stabilizationWindowSeconds: 0

# Networking

core.v1.Service:
  onCreate:
    - when: {spec.clusterIP: None, spec.selector: null}
      set: {spec.ipFamilyPolicy: RequireDualStack, spec.ipFamilies: [IPv4, IPv6]}
    - when: {spec.clusterIP: None}
      set: {spec.clusterIPs: [None]}
    - when: {spec.clusterIP: null, spec.type: [ClusterIP, LoadBalancer, NodePort]}
      set: {spec.clusterIP: 10.96.0.1, spec.clusterIPs: [10.96.0.1]}
    - when: {spec.type: [ClusterIP, LoadBalancer, NodePort]}
      set: {spec.ipFamilyPolicy: SingleStack, spec.ipFamilies: [IPv4]}
    - {each: "spec.ports[*]", when: {spec.type: NodePort}, set: {nodePort: 30000}}
    - {each: "spec.ports[*]", when: {spec.allocateLoadBalancerNodePorts: true}, set: {nodePort: 30000}}
    - when: {spec.type: LoadBalancer, spec.externalTrafficPolicy: Local}
      set: {spec.healthCheckNodePort: 30000}
core.v1.ServiceSpec:
  refused:
    - {when: {clusterIP: None, type: [LoadBalancer, NodePort]}, because: a headless Service has the type ClusterIP}
    - when: {type: ClusterIP, externalIPs: null, externalTrafficPolicy: "*"}
      because: only a Service that is reached from outside takes an externalTrafficPolicy
    - {when: {type: [ClusterIP, NodePort], allocateLoadBalancerNodePorts: "*"}, because: &balancer only a LoadBalancer takes it}
    - {when: {type: [ClusterIP, NodePort], loadBalancerClass: "*"}, because: *balancer}
  defaults:
    - set: {sessionAffinity: None, type: ClusterIP}
    - when: {sessionAffinity: ClientIP}
      otherwiseInvalid: true
      set: {sessionAffinityConfig.clientIP.timeoutSeconds: 10800}
    - when: {sessionAffinity: None}
      set: {sessionAffinityConfig: null}
      replaces: true
    - when: {type: [LoadBalancer, NodePort]}
      otherwiseInvalid: true
      set: {externalTrafficPolicy: Cluster}
    - when: {type: ClusterIP, externalIPs: "*"}
      set: {externalTrafficPolicy: Cluster}
    - when: {type: [ClusterIP, LoadBalancer, NodePort]}
      otherwiseInvalid: true
      set: {internalTrafficPolicy: Cluster}
    - when: {type: LoadBalancer}
      otherwiseInvalid: true
      set: {allocateLoadBalancerNodePorts: true}
core.v1.ServicePort:
  omitempty: [targetPort]
  defaults: [set: {protocol: TCP}, copy: {targetPort: port}, set: {targetPort: 0}]
core.v1.EndpointPort: {defaults: [set: {protocol: TCP}]}
discovery.v1.EndpointPort: {defaults: [set: {name: "", protocol: TCP}]}
discovery.v1.EndpointSlice: {onCreate: *generation}
networking.v1.Ingress: {onCreate: *generation}
networking.v1.NetworkPolicy: {onCreate: *generation}
networking.v1.NetworkPolicyPort: {defaults: [set: {protocol: TCP}]}
networking.v1.NetworkPolicySpec:
  defaults:
    - when: {egress: "*"}
      set: {policyTypes: [Ingress, Egress]}
    - set: {policyTypes: [Ingress]}
networking.v1.IngressClassParametersReference: {defaults: [set: {scope: Cluster}]}

# The rest

core.v1.Secret: {defaults: [set: {type: Opaque}]}
core.v1.Namespace:
  onCreate: [set: {spec.finalizers: [kubernetes], status.phase: Active}]
  defaults:
    - set: {status.phase: Active}
    - {copy: {'metadata.labels."kubernetes.io/metadata.name"': metadata.name}, replaces: true}
core.v1.NodeStatus: {defaults: [copy: {allocatable: capacity}]}
core.v1.LimitRangeItem:
  defaults:
    - {when: {type: Container}, copyKeys: {default: max}}
    - {when: {type: Container}, copyKeys: {defaultRequest: default}}
    - {when: {type: Container}, copyKeys: {defaultRequest: min}}
scheduling.v1.PriorityClass: {defaults: [set: {preemptionPolicy: PreemptLowerPriority}], onCreate: *generation}
rbac.v1.RoleRef:
  omitempty: [apiGroup]
  defaults: [set: {apiGroup: rbac.authorization.k8s.io}]
rbac.v1.Subject: {defaults: [{when: {kind: [Group, User]}, set: {apiGroup: rbac.authorization.k8s.io}}]}
resource.v1.ExactDeviceRequest:
  defaults: &devices
    - set: {allocationMode: ExactCount}
    - {when: {allocationMode: ExactCount}, otherwiseInvalid: true, set: {count: 1}}
resource.v1.DeviceSubRequest: {defaults: *devices}
resource.v1.DeviceToleration: {defaults: [set: {operator: Equal}]}
