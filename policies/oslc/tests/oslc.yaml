apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: oslc-workflows}
spec:
  ignoreSettings: &pack [oslc-workflows, oslc-resources]
  onlyPolicies: *pack
  params:
    oslc-workflows:
      chartFolder: /charts/
      nodeSelector: {openstack-control-plane: enabled}
      tolerations: [{key: control-plane, operator: Exists}]
  cluster:
    - {apiVersion: v1, kind: Namespace, metadata: {name: openstack, labels: {usher.dev/oslc: enabled}}}
  base:
    apiVersion: argoproj.io/v1alpha1
    kind: Workflow
    metadata:
      name: keystone
      namespace: openstack
      ownerReferences: [{apiVersion: openstacklcm.airshipit.org/v1alpha1, kind: Oslc, name: keystone}]
    spec: {entrypoint: main}
  cases:
    - name: an Oslc's workflow goes to the control plane
      expect: &placed
        changes:
          spec:
            nodeSelector: {openstack-control-plane: enabled}
            tolerations: [{key: control-plane, operator: Exists}]
    - name: so does a phase's
      object:
        metadata:
          ownerReferences: [{apiVersion: openstacklcm.airshipit.org/v1alpha1, kind: TrafficDrainPhase, name: keystone}]
      expect: *placed
    - name: another workflow is left alone
      object: {metadata: {ownerReferences: null}}
      expect: unchanged
---
apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: oslc-resources}
spec:
  ignoreSettings: &pack [oslc-workflows, oslc-resources]
  onlyPolicies: *pack
  params:
    oslc-workflows: {nodeSelector: {}, tolerations: [], chartFolder: /charts/}
  cluster:
    - {apiVersion: v1, kind: Namespace, metadata: {name: openstack, labels: {usher.dev/oslc: enabled}}}
  base:
    apiVersion: openstacklcm.airshipit.org/v1alpha1
    kind: Oslc
    metadata: {name: keystone, namespace: openstack}
    spec:
      targetState: deployed
      source: {type: tar, location: /charts/keystone}
  cases:
    - name: a sound flow passes
      object: {spec: {serviceName: keystone, flowKind: all-phases, source: {type: generate}}}
      expect: unchanged
    - name: unknown values are refused
      object: {spec: {flowKind: instal, targetState: done, source: {type: git}}}
      expect:
        denied: [flowKind instal is not one of, targetState done is not one of, source.type git is not one of]
    - name: a generated source must name its service
      object: {spec: {serviceName: nova, source: {type: generate}}}
      expect:
        denied: must contain the service name nova
    - name: a phase cannot generate
      object: {kind: TestPhase, spec: {source: {type: generate}}}
      expect:
        denied: works only on an Oslc
    - name: a source cannot lead out of the chart folder
      object: {spec: {source: {location: /charts/../etc}}}
      expect:
        denied: source.location must be under /charts/
    - name: a storage type needs its block
      object: {kind: RollbackPhase, spec: {storageType: Ceph, offsite: {path: backups}}}
      expect:
        denied: storageType Ceph needs spec.ceph
    - name: an unknown storage type is refused
      object: {kind: RollbackPhase, spec: {storageType: S3}}
      expect:
        denied: storageType S3 is not one of
    - name: an upgrade with a backup passes
      object: {kind: UpgradePhase, spec: {backupDB: "true", storageType: offsite, offsite: {path: backups}}}
      expect: unchanged
    - name: an upgrade without one draws a warning
      object: {kind: UpgradePhase}
      expect:
        changes: {}
        warnings: takes no database backup
    - name: a deletion that keeps the database passes
      object: {kind: DeletePhase, spec: {purgeDB: "false"}}
      expect: unchanged
    - name: a purge needs consent
      object: &purge {kind: DeletePhase, spec: {purgeDB: "True"}}
      expect:
        denied: purgeDB drops the service's database
    - name: the phase can give it
      object: {<<: *purge, metadata: {labels: {usher.dev/oslc-purge-db: allowed}}}
      expect: unchanged
    - name: so can its namespace
      cluster:
        - apiVersion: v1
          kind: Namespace
          metadata: {name: openstack, labels: {usher.dev/oslc: enabled, usher.dev/oslc-purge-db: allowed}}
      object: *purge
      expect: unchanged
