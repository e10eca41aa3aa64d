# For each kind of an embedded profile that describes pods: the parts of an object, and where a toleration, a node
# selector, a node affinity and a label have to arrive. `pods` is short for the usual fields of these pod specs, and
# `templates` for those of these pod templates.
- kinds: [k6.io/v1alpha1/TestRun]
  spec: {initializer: {image: k6}}
  pods: [spec/runner, spec/starter, spec/initializer]
  labels: [spec/runner/metadata, spec/starter/metadata, spec/initializer/metadata]
- kinds: [k6.io/v1alpha1/PrivateLoadZone]
  spec: {}
  tolerations: [spec/podTemplate/spec]
  nodeSelector: [spec]
  labels: [spec/podTemplate/metadata]
- kinds: [argoproj.io/v1alpha1/Workflow, argoproj.io/v1alpha1/WorkflowTemplate, argoproj.io/v1alpha1/ClusterWorkflowTemplate]
  spec: &workflow
    templateDefaults: {nodeSelector: {a: b}}
    templates:
      - {name: a, tolerations: [{key: own, operator: Exists}], nodeSelector: {a: b}, affinity: {podAffinity: {}}}
      - {name: b}
  pods: [spec, spec/templates/0]
  nodeSelector: [spec/templateDefaults]
  labels: [spec/podMetadata]
- kinds: [argoproj.io/v1alpha1/CronWorkflow]
  spec: {workflowSpec: *workflow}
  pods: [spec/workflowSpec, spec/workflowSpec/templates/0]
  nodeSelector: [spec/workflowSpec/templateDefaults]
  labels: [spec/workflowSpec/podMetadata]
- kinds:
    - argoproj.io/v1alpha1/Rollout
    - serving.knative.dev/v1/Service
    - serving.knative.dev/v1/Configuration
    - postgresql.cnpg.io/v1/Pooler
  spec: &holder {template: &template {spec: {containers: [{name: app, image: app}]}}}
  templates: [spec/template]
- kinds: [sparkoperator.k8s.io/v1beta2/SparkApplication]
  spec: &spark {driver: {cores: 1}, executor: {cores: 1}}
  pods: [spec/driver, spec/executor]
  labels: [spec/driver, spec/executor]
- kinds: [sparkoperator.k8s.io/v1beta2/ScheduledSparkApplication]
  spec: {template: *spark}
  pods: [spec/template/driver, spec/template/executor]
  labels: [spec/template/driver, spec/template/executor]
- kinds: [ray.io/v1/RayCluster]
  spec: &ray {headGroupSpec: *holder, workerGroupSpecs: [*holder]}
  templates: [spec/headGroupSpec/template, spec/workerGroupSpecs/0/template]
- kinds: [ray.io/v1/RayJob]
  spec: {rayClusterSpec: *ray, submitterPodTemplate: *template}
  templates:
    [spec/rayClusterSpec/headGroupSpec/template, spec/rayClusterSpec/workerGroupSpecs/0/template, spec/submitterPodTemplate]
- kinds: [ray.io/v1/RayService]
  spec: {rayClusterConfig: *ray}
  templates: [spec/rayClusterConfig/headGroupSpec/template, spec/rayClusterConfig/workerGroupSpecs/0/template]
- {kinds: [kubeflow.org/v1/PyTorchJob], spec: {pytorchReplicaSpecs: &replicas {Worker: *holder}}, templates: [spec/pytorchReplicaSpecs/Worker/template]}
- {kinds: [kubeflow.org/v1/TFJob], spec: {tfReplicaSpecs: *replicas}, templates: [spec/tfReplicaSpecs/Worker/template]}
- {kinds: [kubeflow.org/v1/MPIJob], spec: {mpiReplicaSpecs: *replicas}, templates: [spec/mpiReplicaSpecs/Worker/template]}
- {kinds: [kubeflow.org/v1/XGBoostJob], spec: {xgbReplicaSpecs: *replicas}, templates: [spec/xgbReplicaSpecs/Worker/template]}
- {kinds: [kubeflow.org/v1/PaddleJob], spec: {paddleReplicaSpecs: *replicas}, templates: [spec/paddleReplicaSpecs/Worker/template]}
- {kinds: [kubeflow.org/v1/JAXJob], spec: {jaxReplicaSpecs: *replicas}, templates: [spec/jaxReplicaSpecs/Worker/template]}
- kinds: [trainer.kubeflow.org/v1alpha1/TrainingRuntime, trainer.kubeflow.org/v1alpha1/ClusterTrainingRuntime]
  spec: {template: {spec: {replicatedJobs: [{name: node, template: {spec: *holder}}]}}}
  templates: [spec/template/spec/replicatedJobs/0/template/spec/template]
- kinds: [kubevirt.io/v1/VirtualMachine, kubevirt.io/v1/VirtualMachineInstanceReplicaSet]
  spec: {template: {spec: &machine {domain: {devices: {}}}}}
  templates: [spec/template]
- {kinds: [kubevirt.io/v1/VirtualMachineInstance], spec: *machine, pods: [spec], labels: [metadata]}
- kinds: [postgresql.cnpg.io/v1/Cluster]
  spec: {instances: 1}
  tolerations: [spec/affinity]
  nodeSelector: [spec/affinity]
  nodeAffinity: [spec/affinity]
  labels: [spec/inheritedMetadata]
