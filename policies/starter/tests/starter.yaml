apiVersion: usher.dev/v1
kind: TestSuite
metadata: {name: starter}
spec:
  ignoreSettings: &pack [batch-pool, fast-volumes, load-generators]
  onlyPolicies: *pack
  params:
    fast-volumes: {volumeGroups: [vg-nvme-a, vg-nvme-b]}
  cases:
    - name: a batch pod goes to the batch pool
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: report, labels: {usher.dev/pool: batch}}
        spec: {containers: [{name: app, image: busybox}]}
      expect:
        changes:
          spec:
            tolerations: [{key: pool, value: batch, effect: NoSchedule}]
            nodeSelector: {pool: batch}
    - name: a batch pod may not use the host's network
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: sniffer, labels: {usher.dev/pool: batch}}
        spec: {hostNetwork: true, containers: [{name: app, image: busybox}]}
      expect:
        denied: may not use the host's network
    - name: other pods are left alone
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec: {containers: [{name: app, image: nginx}]}
      expect: unchanged
    - name: a fast class gets its volume groups
      object:
        apiVersion: storage.k8s.io/v1
        kind: StorageClass
        metadata: {name: fast, labels: {usher.dev/volume-group: fast}}
        provisioner: local.csi.openebs.io
      expect:
        changes: {parameters: {vgpattern: "^(vg-nvme-a|vg-nvme-b)$"}}
    - name: a load zone goes to the k6 pool
      object:
        apiVersion: k6.io/v1alpha1
        kind: PrivateLoadZone
        metadata: {name: europe, labels: {usher.dev/load-pool: k6}}
        spec: {token: k6-token}
      expect:
        changes:
          spec:
            nodeSelector: {pool: k6}
            podTemplate: {spec: {containers: [], tolerations: [{key: pool, value: k6, effect: NoSchedule}]}}
