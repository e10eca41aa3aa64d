apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: namespace-annotations}
spec:
  ignoreSettings: &pack [namespace-defaults]
  onlyPolicies: *pack
  params:
    namespace-defaults: {defaultTolerations: [], tolerationsWhitelist: [], nodeSelector: {}, allowedNodeSelectors: {}}
  cluster:
    - &namespace
      apiVersion: v1
      kind: Namespace
      metadata:
        name: &name namespace-defaults-example
        annotations:
          scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "team", "value": "a", "effect": "NoSchedule"}]'
          scheduler.alpha.kubernetes.io/tolerationsWhitelist: '[{"key": "spot", "operator": "Exists"}]'
          scheduler.alpha.kubernetes.io/node-selector: team=b, disk = ssd,team=a
  base:
    apiVersion: v1
    kind: Pod
    metadata: {name: app, namespace: *name}
    spec:
      containers: [{name: app, image: app}]
  cases:
    - name: the defaults join the pod's own values
      object: {spec: {tolerations: [{key: spot, value: "yes"}], nodeSelector: {zone: west}}}
      expect:
        changes:
          spec:
            tolerations: [{key: spot, value: "yes"}, {key: team, value: a, effect: NoSchedule}]
            nodeSelector: {team: a, disk: ssd}
    - name: another value for a selected label is refused
      object: {spec: {nodeSelector: {disk: hdd}}}
      expect:
        denied: must agree with the namespace's node-selector
    - name: a toleration outside the list is refused
      object: {spec: {tolerations: [{key: gpu, operator: Exists}]}}
      expect:
        denied: gpu
    - name: a namespace without annotations changes nothing
      cluster: [{<<: *namespace, metadata: {name: *name}}]
      object: {spec: {tolerations: [{operator: Exists}]}}
      expect: unchanged
    - name: field names are read as Go reads them
      cluster:
        - <<: *namespace
          metadata:
            name: *name
            annotations:
              scheduler.alpha.kubernetes.io/defaultTolerations: '[{"Key": "team", "OPERATOR": "Exists", "note": 1, "value": null}]'
      expect:
        changes: {spec: {tolerations: [{key: team, operator: Exists}]}}
    - name: unreadable default tolerations refuse the pod
      cluster:
        - <<: *namespace
          metadata: {name: *name, annotations: {scheduler.alpha.kubernetes.io/defaultTolerations: "key: team"}}
      expect:
        denied: defaultTolerations annotation must be a JSON list
    - name: so does an unreadable list
      cluster:
        - <<: *namespace
          metadata: {name: *name, annotations: {scheduler.alpha.kubernetes.io/tolerationsWhitelist: "{}"}}
      expect:
        denied: tolerationsWhitelist annotation must be a JSON list
    - name: so does an unreadable selector
      cluster:
        - <<: *namespace
          metadata: {name: *name, annotations: {scheduler.alpha.kubernetes.io/node-selector: "team in (a)"}}
      expect:
        denied: key=value
---
apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: namespace-cluster-defaults}
spec:
  ignoreSettings: &pack [namespace-defaults]
  onlyPolicies: *pack
  params:
    namespace-defaults:
      defaultTolerations: [{key: shared, operator: Exists}]
      tolerationsWhitelist: [{key: spot, operator: Exists}]
      nodeSelector: {pool: shared}
      allowedNodeSelectors: {namespace-defaults-example: {disk: [ssd]}}
  base:
    apiVersion: v1
    kind: Pod
    metadata: {name: app, namespace: &name namespace-defaults-example}
    spec:
      containers: [{name: app, image: app}]
  cases:
    - name: the settings stand in for missing annotations
      object: {spec: {nodeSelector: {disk: ssd}}}
      expect:
        changes: {spec: {tolerations: [{key: shared, operator: Exists}], nodeSelector: {pool: shared}}}
    - name: the settings' lists hold
      object: {spec: {tolerations: [{key: gpu, operator: Exists}], nodeSelector: {disk: hdd}}}
      expect:
        denied: [gpu, disk]
    - name: empty annotations hide the settings
      cluster:
        - apiVersion: v1
          kind: Namespace
          metadata:
            name: *name
            annotations:
              scheduler.alpha.kubernetes.io/defaultTolerations: ""
              scheduler.alpha.kubernetes.io/tolerationsWhitelist: "[]"
              scheduler.alpha.kubernetes.io/node-selector: ""
      object: {spec: {tolerations: [{key: gpu, operator: Exists}]}}
      expect: unchanged
