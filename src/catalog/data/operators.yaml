# Operators' kinds. Given their CRDs (see tests/data/crds), tests/cluster/catalog shows that each place is there.
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: k6-test-runs}
spec:
  kinds: [k6.io/TestRun]
  scope: Namespaced
  pods:
    - spec: spec.runner
      lacks: [nodeName, containers]
      dropsAffinity:
        when: {spec.separate: true}
        because: "under `separate: true`, k6-operator replaces the runners' affinity"
    - {spec: spec.starter, lacks: [nodeName, containers]}
    # Without its own block the initializer inherits all of the runner's, and creating one would end that.
    - {spec: "spec.initializer?", lacks: [nodeName, containers]}
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: k6-load-zones}
spec:
  kinds: [k6.io/PrivateLoadZone]
  scope: Namespaced
  pods:
    - spec: spec
      tolerations: podTemplate.spec.tolerations
      metadata: podTemplate.metadata
      lacks: [nodeAffinity, nodeName, containers]
      # One published form of the CRD requires this field.
      startsAs: {podTemplate.spec: {containers: []}}
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: deckhouse-volume-groups}
spec:
  kinds: [storage.deckhouse.io/LVMVolumeGroup]
  scope: Cluster
  immutable: [spec.type, spec.local.nodeName, spec.actualVGNameOnTheNode]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: deckhouse-local-classes}
spec:
  kinds: [storage.deckhouse.io/LocalStorageClass]
  scope: Cluster
  immutable: [spec.reclaimPolicy, spec.volumeBindingMode, spec.lvm.type, spec.fsType]
  changeable: [spec.lvm.lvmVolumeGroups]
  volumeGroups:
    - list: spec.lvm.lvmVolumeGroups
      typeField: spec.lvm.type
      thick: {type: Thick, entry: {name: $name}}
      thin: {type: Thin, entry: {name: $name, thin: {poolName: $thinPool}}}
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: deckhouse-replicated-pools}
spec:
  kinds: [storage.deckhouse.io/ReplicatedStoragePool]
  scope: Cluster
  immutable: [spec.type, spec.lvmVolumeGroups, spec.zones, spec.nodeLabelSelector]
  volumeGroups:
    - list: spec.lvmVolumeGroups
      typeField: spec.type
      thick: {type: LVM, entry: {name: $name}}
      thin: {type: LVMThin, entry: {name: $name, thinPoolName: $thinPool}}
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: deckhouse-replicated-classes}
spec:
  kinds: [storage.deckhouse.io/ReplicatedStorageClass]
  scope: Cluster
  immutable: [spec.storage, spec.topology, spec.volumeAccess, spec.zones]
  volumeGroups:
    # Such a class takes its groups from the pool, and may not have both.
    - {when: {spec.storagePool: "*"}, leaveAlone: true}
    - list: spec.storage.lvmVolumeGroups
      typeField: spec.storage.type
      thick: {type: LVM, entry: {name: $name}}
      thin: {type: LVMThin, entry: {name: $name, thinPoolName: $thinPool}}
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: argo-workflows}
spec:
  kinds: [argoproj.io/Workflow, argoproj.io/WorkflowTemplate]
  scope: Namespaced
  pods:
    - {spec: spec, metadata: podMetadata, lacks: [nodeName, containers]}
    # A template's own tolerations, selector or affinity replace the workflow's.
    - {spec: "spec.templateDefaults?", onlyIfSet: true, lacks: [nodeName, containers]}
    - {spec: "spec.templates[*]", onlyIfSet: true, lacks: [nodeName, containers]}
    - {spec: "spec.templates[*].steps[*][*].inline?", onlyIfSet: true, lacks: [nodeName, containers]}
    - {spec: "spec.templates[*].dag.tasks[*].inline?", onlyIfSet: true, lacks: [nodeName, containers]}
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: argo-cluster-workflow-templates}
spec:
  kinds: [argoproj.io/ClusterWorkflowTemplate]
  scope: Cluster
  pods:
    - {spec: spec, metadata: podMetadata, lacks: [nodeName, containers]}
    # A template's own tolerations, selector or affinity replace the workflow's.
    - {spec: "spec.templateDefaults?", onlyIfSet: true, lacks: [nodeName, containers]}
    - {spec: "spec.templates[*]", onlyIfSet: true, lacks: [nodeName, containers]}
    - {spec: "spec.templates[*].steps[*][*].inline?", onlyIfSet: true, lacks: [nodeName, containers]}
    - {spec: "spec.templates[*].dag.tasks[*].inline?", onlyIfSet: true, lacks: [nodeName, containers]}
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: argo-cron-workflows}
spec:
  kinds: [argoproj.io/CronWorkflow]
  scope: Namespaced
  pods:
    - {spec: spec.workflowSpec, metadata: podMetadata, lacks: [nodeName, containers]}
    # A template's own tolerations, selector or affinity replace the workflow's.
    - {spec: "spec.workflowSpec.templateDefaults?", onlyIfSet: true, lacks: [nodeName, containers]}
    - {spec: "spec.workflowSpec.templates[*]", onlyIfSet: true, lacks: [nodeName, containers]}
    - {spec: "spec.workflowSpec.templates[*].steps[*][*].inline?", onlyIfSet: true, lacks: [nodeName, containers]}
    - {spec: "spec.workflowSpec.templates[*].dag.tasks[*].inline?", onlyIfSet: true, lacks: [nodeName, containers]}
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: argo-rollouts}
spec:
  kinds: [argoproj.io/Rollout]
  scope: Namespaced
  # A Rollout with `workloadRef` has no template.
  pods: [template: "spec.template?"]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: spark-applications}
spec:
  kinds: [sparkoperator.k8s.io/SparkApplication]
  scope: Namespaced
  pods:
    # The operator refuses a selector for the whole application beside one for its driver or executors.
    - {spec: spec.driver, nodeSelector: [../nodeSelector, nodeSelector], metadata: ., lacks: [nodeName, containers]}
    - {spec: spec.executor, nodeSelector: [../nodeSelector, nodeSelector], metadata: ., lacks: [nodeName, containers]}
    - {template: "spec.driver.template?", onlyIfSet: true, lacks: [nodeName, containers]}
    - {template: "spec.executor.template?", onlyIfSet: true, lacks: [nodeName, containers]}
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: scheduled-spark-applications}
spec:
  kinds: [sparkoperator.k8s.io/ScheduledSparkApplication]
  scope: Namespaced
  pods:
    # The operator refuses a selector for the whole application beside one for its driver or executors.
    - {spec: spec.template.driver, nodeSelector: [../nodeSelector, nodeSelector], metadata: ., lacks: [nodeName, containers]}
    - {spec: spec.template.executor, nodeSelector: [../nodeSelector, nodeSelector], metadata: ., lacks: [nodeName, containers]}
    - {template: "spec.template.driver.template?", onlyIfSet: true, lacks: [nodeName, containers]}
    - {template: "spec.template.executor.template?", onlyIfSet: true, lacks: [nodeName, containers]}
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: ray-clusters}
spec:
  kinds: [ray.io/RayCluster]
  scope: Namespaced
  pods:
    - template: spec.headGroupSpec.template?
    - template: spec.workerGroupSpecs[*].template?
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: ray-jobs}
spec:
  kinds: [ray.io/RayJob]
  scope: Namespaced
  pods:
    - template: spec.rayClusterSpec.headGroupSpec.template?
    - template: spec.rayClusterSpec.workerGroupSpecs[*].template?
    - template: spec.submitterPodTemplate?
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: ray-services}
spec:
  kinds: [ray.io/RayService]
  scope: Namespaced
  pods:
    - template: spec.rayClusterConfig.headGroupSpec.template?
    - template: spec.rayClusterConfig.workerGroupSpecs[*].template?
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: kubeflow-pytorch-jobs}
spec:
  kinds: [kubeflow.org/PyTorchJob]
  scope: Namespaced
  pods: [template: "spec.pytorchReplicaSpecs.*.template?"]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: kubeflow-tf-jobs}
spec:
  kinds: [kubeflow.org/TFJob]
  scope: Namespaced
  pods: [template: "spec.tfReplicaSpecs.*.template?"]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: kubeflow-mpi-jobs}
spec:
  kinds: [kubeflow.org/MPIJob]
  scope: Namespaced
  pods: [template: "spec.mpiReplicaSpecs.*.template?"]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: kubeflow-xgboost-jobs}
spec:
  kinds: [kubeflow.org/XGBoostJob]
  scope: Namespaced
  pods: [template: "spec.xgbReplicaSpecs.*.template?"]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: kubeflow-paddle-jobs}
spec:
  kinds: [kubeflow.org/PaddleJob]
  scope: Namespaced
  pods: [template: "spec.paddleReplicaSpecs.*.template?"]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: kubeflow-jax-jobs}
spec:
  kinds: [kubeflow.org/JAXJob]
  scope: Namespaced
  pods: [template: "spec.jaxReplicaSpecs.*.template?"]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: kubeflow-training-runtimes}
spec:
  kinds: [trainer.kubeflow.org/TrainingRuntime]
  scope: Namespaced
  pods: [template: "spec.template.spec.replicatedJobs[*].template.spec.template?"]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: kubeflow-cluster-training-runtimes}
spec:
  kinds: [trainer.kubeflow.org/ClusterTrainingRuntime]
  scope: Cluster
  pods: [template: "spec.template.spec.replicatedJobs[*].template.spec.template?"]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: kubevirt-virtual-machines}
spec:
  kinds: [kubevirt.io/VirtualMachine, kubevirt.io/VirtualMachineInstanceReplicaSet]
  scope: Namespaced
  pods: [{template: "spec.template?", lacks: [nodeName, containers]}]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: kubevirt-instances}
spec:
  kinds: [kubevirt.io/VirtualMachineInstance]
  scope: Namespaced
  pods: [{template: ., lacks: [nodeName, containers]}]
  # KubeVirt's own webhook lets only KubeVirt change it.
  immutable: [spec]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: knative-services}
spec:
  kinds: [serving.knative.dev/Service, serving.knative.dev/Configuration]
  scope: Namespaced
  pods: [{template: "spec.template?", lacks: [nodeName]}]
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: cloudnative-pg-clusters}
spec:
  kinds: [postgresql.cnpg.io/Cluster]
  scope: Namespaced
  pods:
    - {spec: spec.affinity, nodeAffinity: nodeAffinity, metadata: ../inheritedMetadata, lacks: [nodeName, containers]}
---
apiVersion: usher.dev/v1
kind: KindProfile
metadata: {name: cloudnative-pg-poolers}
spec:
  kinds: [postgresql.cnpg.io/Pooler]
  scope: Namespaced
  pods: [{template: spec.template, startsAs: {.: {containers: []}}}]
