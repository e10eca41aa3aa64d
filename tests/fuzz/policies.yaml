# What the `review` target decides under: every verb and rule, all three modes, and only quick Rego.
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: placement}
spec:
  match: {kinds: [Pod, Deployment, DaemonSet, CronJob, k6.io/TestRun, argoproj.io/Workflow]}
  exclude: [{names: [skip-*]}, {owners: [{kind: batch/Job, name: "once-?"}]}, {groups: ["system:masters"]}]
  mutate:
    - tolerations:
        - {key: pool, value: batch, effect: NoSchedule}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
    - nodeSelector: {pool: batch}
    - nodeAffinity:
        required: [{key: zone, operator: NotIn, values: [c]}]
        preferred: [{weight: 10, preference: {matchExpressions: [{key: disk, operator: Exists}]}}]
    - labels: {placed: "yes"}
    - annotations: {example.com/owner: c}
      onConflict: overwrite
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: disks}
spec:
  priority: 5
  match: {kinds: [Pod, k6.io/PrivateLoadZone], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}}
  mutate:
    - nodeSelector: {disk: ssd}
      onConflict: deny
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: fields}
spec:
  match: {kinds: [Pod], objectSelector: {matchLabels: {placed: "yes", app: web}}}
  mutate:
    - pinTo: [batch-1, general-1]
    - set: {path: "spec.containers[name=side].image", value: side}
    - set: {path: "spec.containers[*].securityContext.runAsUser", value: 1000}
      onConflict: overwrite
    - remove: "spec.volumes[name=scratch]"
    - forEach: containers
      add: {path: env, key: name, value: {name: TZ, value: UTC}}
    - jsonPatch:
        - {op: test, path: /spec/hostNetwork, value: true}
        - {op: move, from: /spec/hostname, path: /spec/subdomain}
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: rehearsal}
spec:
  mode: warn
  match: {kinds: [Pod], namespaces: [def*], users: ["*"]}
  mutate: [{nodeName: batch-1}]
  validate: [{schedulable: true}]
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: expressions}
spec:
  onError: allow
  match: {kinds: [Pod], objectSelector: {matchExpressions: [{key: team, operator: Exists}]}}
  mutate:
    - annotations: {team: {$rego: input.object.metadata.labels.team}}
  validate:
    - warn: sprintf("team %v", [input.object.metadata.labels.team])
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: guard}
spec:
  match: {kinds: [Pod, Binding]}
  validate:
    - allowedNodes: {names: [general-1], selector: {matchLabels: {pool: batch}}}
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: shadow-guard}
spec:
  mode: shadow
  match: {kinds: [Pod], operations: [CREATE, UPDATE, DELETE]}
  validate:
    - allowedTolerations: [{key: spot, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]
    - allowedNodeSelector: {zone: [a, b]}
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: volumes}
spec:
  match:
    kinds:
      - StorageClass
      - storage.deckhouse.io/LocalStorageClass
      - storage.deckhouse.io/ReplicatedStoragePool
      - storage.deckhouse.io/ReplicatedStorageClass
  mutate:
    - volumeGroups: {selector: {matchLabels: {usher.dev/storage-tier: fast}}}
---
apiVersion: usher.dev/v1
kind: Exception
metadata: {name: capture}
spec: {policies: ["*guard"], match: {names: [capture-*]}, reason: debugging, expires: 2030-03-31}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: AssignImage
metadata: {name: mirror}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  location: "spec.initContainers[name: *].image"
  parameters: {assignDomain: mirror.example.com}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: ModifySet
metadata: {name: arguments}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  match: {namespaces: [def*], labelSelector: {matchLabels: {app: web}}}
  location: "spec.containers[name: *].args"
  parameters: {operation: prune, values: {fromList: [--debug]}}
