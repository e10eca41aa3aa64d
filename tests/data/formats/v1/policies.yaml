apiVersion: usher.dev/v1
kind: Policy
metadata: {name: pods, labels: {team: platform}, annotations: {note: every field of the format}}
spec:
  mode: enforce
  onError: deny
  failurePolicy: Fail
  priority: 5
  narrowDaemonSets: false
  params: {zone: a}
  lookups: [StorageClass, {kind: Node, selector: {matchLabels: {pool: batch}}}]
  match:
    kinds: [Pod, Binding]
    operations: [CREATE, UPDATE]
    subresources: [""]
    namespaces: [shop-*]
    names: ["*"]
    namespaceSelector: {matchExpressions: [{key: legacy, operator: DoesNotExist}]}
    objectSelector: {matchLabels: {app: web}}
    owners: [{kind: apps/*, name: web-*}]
    users: ["*"]
    groups: ["system:authenticated"]
    when: count(cluster.list("Node", "")) > 0
  exclude: [{namespaces: [shop-system]}]
  mutate:
    - tolerations: [{key: pool, value: batch, effect: NoSchedule}]
    - nodeSelector: {zone: {$rego: input.params.zone}}
      onConflict: overwrite
      message: no zone
    - nodeAffinity:
        required: [{key: pool, operator: Exists}]
        preferred: [{weight: 1, preference: {matchExpressions: [{key: disk, operator: Exists}]}}]
    - pinTo: [n1]
    - nodeName: n1
      when: data.v1.is_direct
    - labels: {version: 1.10}
    - annotations: {seen: yes}
    - set: {path: "spec.containers[name=app].imagePullPolicy", value: Always}
    - remove: spec.hostPID
    - add: {path: env, key: name, value: {name: TZ, value: UTC}}
      forEach: containers
    - jsonPatch: [{op: add, path: /spec/hostname, value: web}]
  validate:
    - require: input.item.image
      forEach: containers
    - deny: input.object.spec.hostNetwork
      message: no host network
    - warn: input.object.spec.hostIPC
      when: input.request.operation == "CREATE"
    - allowedTolerations: []
    - allowedNodeSelector: {zone: [a]}
    - allowedNodes: {names: [n1], selector: {matchLabels: {pool: batch}}}
    - schedulable: true
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: classes}
spec:
  paramsFrom: pods
  verify: true
  match: {kinds: [StorageClass]}
  mutate:
    - storageParameters: {zone: {$rego: input.params.zone}}
    - volumeGroups: {names: [vg], thinPool: thin, format: common-scheduler}
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: custom}
spec:
  mode: shadow
  match: {kinds: [example.com/v1/App]}
  mutate:
    - nodeSelector: {pool: batch}
      at: [spec.worker, "spec.helper?"]
---
apiVersion: usher.dev/v1
kind: Exception
metadata: {name: capture}
spec:
  policies: [pods]
  match: {users: [network-admin]}
  reason: packet capture
  expires: 2030-12-31
