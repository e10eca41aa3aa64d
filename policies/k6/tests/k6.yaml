apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: k6-test-runs}
spec:
  ignoreSettings: &pack [k6-placement, k6-zone]
  onlyPolicies: *pack
  params:
    k6-placement:
      profiles:
        load:
          tolerations: [{key: pool, value: load, effect: NoSchedule}]
          nodeSelector: {pool: load}
        own-selector: {tolerateNodeSelector: true}
        pinned: {nodes: [load-1]}
  base:
    apiVersion: k6.io/v1alpha1
    kind: TestRun
    metadata:
      name: plz-test-1
      ownerReferences: [{apiVersion: k6.io/v1alpha1, kind: PrivateLoadZone, name: zone, uid: zone-uid, controller: true}]
    spec: {parallelism: 2}
  cluster:
    - &zone
      apiVersion: k6.io/v1alpha1
      kind: PrivateLoadZone
      metadata: {name: zone, uid: zone-uid, labels: {usher.dev/k6-profile: load}}
      spec: {token: token}
  cases:
    - name: a zone's profile reaches runner and starter, and no initializer is made
      expect:
        changes:
          spec:
            runner: &load
              tolerations: [{key: pool, value: load, effect: NoSchedule}]
              nodeSelector: {pool: load}
            starter: *load
    - name: an initializer that exists is placed too
      object: {spec: {initializer: {image: k6}}}
      expect:
        changes: {spec: {runner: *load, starter: *load, initializer: *load}}
    - name: what the zone declares is passed on, once
      cluster:
        - <<: *zone
          metadata: {name: zone}
          spec: {nodeSelector: {disk: ssd}, podTemplate: {spec: {tolerations: [{key: spot, operator: Exists}]}}}
      object:
        spec:
          runner: &declared {nodeSelector: {disk: ssd}, tolerations: [{key: spot, operator: Exists}]}
      expect:
        changes: {spec: {starter: *declared}}
    - name: a zone with no field for tolerations gets those that match its selector
      cluster:
        - <<: *zone
          metadata: {name: zone, labels: {usher.dev/k6-profile: own-selector}}
          spec: {nodeSelector: {pool: load}}
      expect:
        changes: {spec: {runner: *load, starter: *load}}
    - name: a zone that declares nothing changes nothing
      cluster: [{<<: *zone, metadata: {name: zone}}]
      expect: unchanged
    - name: a later zone of the same name does not count
      cluster: [{<<: *zone, metadata: {name: zone, uid: another, labels: {usher.dev/k6-profile: load}}}]
      expect: unchanged
    - name: a run with no zone and no label is left alone
      object: {metadata: {ownerReferences: null}}
      expect: unchanged
    - name: a run's own label wins over its zone's
      object: {metadata: {labels: {usher.dev/k6-profile: pinned}}}
      expect:
        changes:
          spec:
            runner: &pinned
              affinity:
                nodeAffinity:
                  requiredDuringSchedulingIgnoredDuringExecution:
                    nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [load-1]}]}]
            starter: *pinned
    - name: a pin that separate would discard is refused
      object: {spec: {separate: true, runner: *pinned}}
      expect:
        denied: their pin would be lost
    - name: a profile's pin is refused with separate too
      object: {metadata: {labels: {usher.dev/k6-profile: pinned}}, spec: {separate: true}}
      expect:
        denied: separate
    - name: separate goes well with a node selector
      object: {spec: {separate: true}}
      expect:
        changes: {spec: {runner: *load, starter: *load}}
    - name: an unknown profile is refused
      object: {metadata: {labels: {usher.dev/k6-profile: laod}}}
      expect:
        denied: "there is no k6 profile laod; the profiles are: load, own-selector, pinned"
---
apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: k6-zones}
spec:
  ignoreSettings: &pack [k6-placement, k6-zone]
  onlyPolicies: *pack
  params:
    k6-placement:
      profiles:
        load:
          tolerations: [{key: pool, value: load, effect: NoSchedule}]
          nodeSelector: {pool: load}
        own-selector: {tolerateNodeSelector: true}
  base:
    apiVersion: k6.io/v1alpha1
    kind: PrivateLoadZone
    metadata: {name: zone}
    spec: {token: token}
  cases:
    - name: sound tolerations pass
      object:
        spec:
          podTemplate:
            spec:
              tolerations: [{operator: Exists}, {key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]
      expect: unchanged
    - name: tolerations that no pod could carry are refused
      object:
        spec:
          podTemplate:
            spec:
              tolerations:
                - {key: a, efect: NoSchedule}
                - {key: a, value: 1}
                - {key: a, operator: In}
                - {key: a, effect: Never}
                - {value: b}
                - {key: a, operator: Exists, value: b}
                - {key: a, tolerationSeconds: 5}
      expect:
        denied:
          - there is no field efect
          - value must be a string
          - operator must be Equal or Exists
          - effect must be NoSchedule
          - an empty key needs operator Exists
          - operator Exists takes no value
          - tolerationSeconds needs effect NoExecute
    - name: an unknown profile is refused
      object: {metadata: {labels: {usher.dev/k6-profile: no-such-profile}}}
      expect:
        denied: there is no k6 profile no-such-profile
    - name: editing a registered zone draws a warning
      oldObject: &registered {metadata: {annotations: {privateloadzones.k6.io/plz-uid: "1"}}}
      object: {<<: *registered, spec: {image: k6}}
      expect:
        changes: {}
        warnings: editing a registered zone has no effect
    - name: registering it does not
      oldObject: {}
      object: *registered
      expect: unchanged
