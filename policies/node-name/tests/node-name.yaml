apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: node-name}
spec:
  ignoreSettings: &pack [node-name]
  onlyPolicies: *pack
  cluster:
    - {apiVersion: v1, kind: Namespace, metadata: {name: team, labels: {usher.dev/node-name: checked}}}
    - {apiVersion: v1, kind: Node, metadata: {name: plain, labels: {disk: hdd}}}
    - {apiVersion: v1, kind: Node, metadata: {name: cordoned}, spec: {unschedulable: true}}
    - {apiVersion: v1, kind: Node, metadata: {name: tainted}, spec: {taints: [{key: gpu, effect: NoSchedule}]}}
  base:
    apiVersion: v1
    kind: Pod
    metadata: {name: app, namespace: team}
    spec:
      containers: [{name: app, image: app}]
  cases:
    - name: a node that the scheduler could choose passes
      object: {spec: {nodeName: plain, nodeSelector: {disk: hdd}}}
      expect: unchanged
    - name: a missing node is refused
      object: {spec: {nodeName: gone}}
      expect:
        denied: node gone does not exist
    - name: a taint cannot be got around
      object: {spec: {nodeName: tainted}}
      expect:
        denied: untolerated taint
    - name: a tolerated taint passes
      object: {spec: {nodeName: tainted, tolerations: [{key: gpu, operator: Exists}]}}
      expect: unchanged
    - name: a cordon cannot be got around
      object: {spec: {nodeName: cordoned}}
      expect:
        denied: unschedulable
    - name: the pod's own selector cannot be got around
      object: {spec: {nodeName: plain, nodeSelector: {disk: ssd}}}
      expect:
        denied: didn't match Pod's node affinity/selector
    - name: a pod that names no node is left to the scheduler
      object: {spec: {nodeSelector: {disk: ssd}}}
      expect: unchanged
    - name: a kubelet's mirror pod passes
      user: system:node:cordoned
      object: {spec: {nodeName: cordoned}}
      expect: unchanged
