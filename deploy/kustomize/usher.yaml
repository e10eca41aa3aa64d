# Made from the Helm chart by scripts/render-kustomize. Do not edit.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: usher
  namespace: "usher"
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/instance: "usher"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
      app.kubernetes.io/instance: "usher"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher
  namespace: "usher"
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/instance: "usher"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: usher-policies
  namespace: "usher"
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/instance: "usher"
    app.kubernetes.io/version: "0.1.0"
data:
  example.yaml: |
    apiVersion: usher.dev/v1
    kind: Policy
    metadata: {name: example}
    spec:
      match:
        kinds: [Pod]
        objectSelector: {matchLabels: {usher.dev/example: "true"}}
      failurePolicy: Ignore
      mutate:
        - tolerations: [{key: usher.dev/example, operator: Exists, effect: NoSchedule}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/instance: "usher"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [usher]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # What usher reads of its own accord: a pod's owner and node, and what admission plugins take defaults from.
  - {apiGroups: [""], resources: [nodes, replicationcontrollers], verbs: [get]}
  - {apiGroups: [""], resources: [limitranges, serviceaccounts], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [get]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/instance: "usher"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher}
subjects:
  - {kind: ServiceAccount, name: usher, namespace: "usher"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher
  namespace: "usher"
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/instance: "usher"
    app.kubernetes.io/version: "0.1.0"
# RBAC cannot limit `create` to a name.
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [usher], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [usher-last-good], verbs: [get, update]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [usher-tls], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher
  namespace: "usher"
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/instance: "usher"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher}
subjects:
  - {kind: ServiceAccount, name: usher, namespace: "usher"}
---
apiVersion: v1
kind: Service
metadata:
  name: usher
  namespace: "usher"
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/instance: "usher"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: usher
    app.kubernetes.io/instance: "usher"
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
    - {name: admin, port: 8080, targetPort: admin, protocol: TCP}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: usher
  namespace: "usher"
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/instance: "usher"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  # Lets the Service send to a new pod before an old one goes.
  minReadySeconds: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
      app.kubernetes.io/instance: "usher"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: usher
        app.kubernetes.io/name: usher
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: usher
      # The Service would otherwise add variables that begin with USHER_, as usher's own settings do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: usher
              app.kubernetes.io/instance: "usher"
      affinity:
        # Not a second spread constraint: on nodes without a zone, that would switch off the first one too.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: usher
                    app.kubernetes.io/instance: "usher"
      containers:
        - name: usher
          image: "usher:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --listen=0.0.0.0:8443
            - --admin-listen=0.0.0.0:8080
            - --register
            - --namespace=$(POD_NAMESPACE)
            - --service=usher:443
            - --log-level=info
            - --policies=/etc/usher/policies
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
          ports:
            - {name: webhook, containerPort: 8443, protocol: TCP}
            - {name: admin, containerPort: 8080, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: policies, mountPath: /etc/usher/policies, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: policies
          configMap:
            name: usher-policies
            optional: true
---
# usher fills in `webhooks`, but may not create this object. So once it is deleted, it stays deleted.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: usher
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/instance: "usher"
    app.kubernetes.io/version: "0.1.0"
    # Keeps AKS from rewriting the webhooks. Its documentation names the label in one place and the annotation in another.
    admissions.enforcer/disabled: "true"
  annotations:
    admissions.enforcer/disabled: "true"
---
# usher fills in `webhooks`, but may not create this object. So once it is deleted, it stays deleted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: usher
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/instance: "usher"
    app.kubernetes.io/version: "0.1.0"
    # Keeps AKS from rewriting the webhooks. Its documentation names the label in one place and the annotation in another.
    admissions.enforcer/disabled: "true"
  annotations:
    admissions.enforcer/disabled: "true"
