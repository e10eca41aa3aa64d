apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: resilience}
spec:
  ignoreSettings: &pack [resilience-spread, resilience-spot-namespace, resilience-spot-workload]
  onlyPolicies: *pack
  params:
    resilience-spread: {spreadOver: [zone], provider: aks, onDemandShare: 30, onDemandAtLeast: 1}
  cluster:
    - {apiVersion: v1, kind: Namespace, metadata: {name: plain}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: thrifty, labels: {usher.dev/spot: enabled}}}
  base:
    apiVersion: v1
    kind: Pod
    metadata:
      name: web-1
      namespace: plain
      labels: {app: web, usher.dev/spread: disabled}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
    spec:
      containers: [{name: app, image: app}]
  cases:
    - name: a workload is spread by default
      object: {metadata: {labels: {usher.dev/spread: null}}}
      expect:
        changes:
          spec:
            topologySpreadConstraints:
              - topologyKey: topology.kubernetes.io/zone
                maxSkew: 1
                whenUnsatisfiable: ScheduleAnyway
                nodeTaintsPolicy: Honor
                labelSelector: {matchLabels: {app: web}}
    - name: a workload can opt out of the spread, and is on no spot node unless it asks
      object: {}
      expect: unchanged
    - name: in a namespace that opts in, a pod waits for its part
      object: {metadata: {namespace: thrifty}}
      expect:
        changes:
          metadata: {labels: {usher.dev/part: ""}}
          spec: {schedulingGates: [{name: usher.dev/split}]}
    - name: a workload there can opt out
      object: {metadata: {namespace: thrifty, labels: {usher.dev/spot: disabled}}}
      expect: unchanged
    - name: the first pod of a workload that opts in is on demand
      object: {metadata: {labels: {usher.dev/spot: enabled, apps.kubernetes.io/pod-index: "0"}}}
      expect:
        changes:
          metadata: {labels: {usher.dev/part: on-demand}}
          spec:
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions: [{key: kubernetes.azure.com/scalesetpriority, operator: NotIn, values: [spot]}]
    - name: its second pod is on a spot node
      object: {metadata: {labels: {usher.dev/spot: enabled, apps.kubernetes.io/pod-index: "1"}}}
      expect:
        changes:
          metadata: {labels: {usher.dev/part: spot}}
          spec:
            nodeSelector: {kubernetes.azure.com/scalesetpriority: spot}
            tolerations: [{key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}]
