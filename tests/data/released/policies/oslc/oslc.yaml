apiVersion: usher.dev/v1
kind: Policy
metadata: {name: oslc-workflows}
spec:
  params:
    nodeSelector: {openstack-control-plane: enabled}
    tolerations: [{key: openstack-control-plane, operator: Exists, effect: NoSchedule}]
    # Where the charts are, in the operator's container.
    chartFolder: /opt/openstacklcm-operator/helm-charts/
  match:
    kinds: [argoproj.io/Workflow]
    operations: [CREATE]
    namespaceSelector: {matchLabels: {usher.dev/oslc: enabled}}
    owners: [{kind: openstacklcm.airshipit.org/*}]
  mutate:
    - nodeSelector: {$rego: input.params.nodeSelector}
    - tolerations: {$rego: input.params.tolerations}
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: oslc-resources}
spec:
  paramsFrom: oslc-workflows
  match:
    kinds:
      - openstacklcm.airshipit.org/Oslc
      - openstacklcm.airshipit.org/PlanningPhase
      - openstacklcm.airshipit.org/InstallPhase
      - openstacklcm.airshipit.org/TestPhase
      - openstacklcm.airshipit.org/TrafficRolloutPhase
      - openstacklcm.airshipit.org/OperationalPhase
      - openstacklcm.airshipit.org/TrafficDrainPhase
      - openstacklcm.airshipit.org/UpgradePhase
      - openstacklcm.airshipit.org/RollbackPhase
      - openstacklcm.airshipit.org/DeletePhase
    namespaceSelector: {matchLabels: {usher.dev/oslc: enabled}}
  validate:
    - deny: data.oslc.unknown_values
    - deny: data.oslc.source_faults
    - deny: data.oslc.missing_storage_block
    - when: data.oslc.purges
      require: data.oslc.may_purge
      message: purgeDB drops the service's database; to allow it, label the phase or its namespace usher.dev/oslc-purge-db=allowed
    - when: input.object.kind == "UpgradePhase"
      warn: not data.oslc.backs_up
      message: 'this upgrade takes no database backup; set backupDB: "true"'
