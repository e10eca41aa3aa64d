apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: dedicated-nodes}
spec:
  ignoreSettings: &pack [dedicated-nodes, dedicated-nodes-guard, dedicated-nodes-gpu]
  onlyPolicies: *pack
  params:
    dedicated-nodes:
      pools: [batch, web]
      key: dedicated
      exemptNamespaces: [monitoring]
      gpuResources: [nvidia.com/gpu]
  cluster:
    - {apiVersion: v1, kind: Namespace, metadata: {name: batch, labels: {usher.dev/dedicated: batch}}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: typo, labels: {usher.dev/dedicated: bacth}}}
  base:
    apiVersion: v1
    kind: Pod
    metadata: {name: app}
    spec:
      containers: [{name: app, image: app}]
  cases:
    - name: a labelled namespace's pod goes to its pool
      object: {metadata: {namespace: batch}}
      expect:
        changes:
          spec:
            tolerations: [{key: dedicated, value: batch, effect: NoSchedule}]
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms: [{matchExpressions: [{key: dedicated, operator: In, values: [batch]}]}]
    - name: a pool that is not listed is refused
      object: {metadata: {namespace: typo}}
      expect:
        denied: names a pool that the settings do not list
    - name: an ordinary pod is left alone
      object: {spec: {tolerations: [{key: spot, operator: Exists}]}}
      expect: unchanged
    - name: another namespace may not tolerate the pool
      object: {spec: {tolerations: [{key: dedicated, value: batch}]}}
      expect:
        denied: tolerates dedicated=batch:NoSchedule
    - name: nor may it tolerate everything
      object: {spec: {tolerations: [{operator: Exists}]}}
      expect:
        denied: [dedicated=batch, dedicated=web]
    - name: one pool's namespace may not tolerate another pool
      object: {metadata: {namespace: batch}, spec: {tolerations: [{key: dedicated, operator: Exists}]}}
      expect:
        denied: tolerates dedicated=web:NoSchedule
    - name: a node agent may
      object: {metadata: {namespace: monitoring}, spec: {tolerations: [{operator: Exists}]}}
      expect: unchanged
    - name: a pod that asks for a GPU tolerates its taint
      object:
        spec:
          initContainers: [{name: warm-up, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
      expect:
        changes: {spec: {tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}}
    - name: asking for none is not asking
      object:
        spec:
          containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: "0"}}}]
      expect: unchanged
