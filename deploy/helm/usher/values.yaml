# Where policies come from: at most one of `files`, `configMap` and `git`. With none, usher serves files/example.yaml,
# which acts only on pods that ask for it by a label.
policies:
  # File name to text. For one file: --set-file 'policies.files.pool\.yaml=policies/pool.yaml'
  files: {}
  # A ConfigMap of yours in usher's namespace, with one key per file.
  configMap: ""
  git:
    url: ""
    # A branch or tag. Empty: the remote's default branch.
    ref: ""
    # A folder in the repository. Empty: usher's default.
    path: ""
    interval: 30s
    # A Secret with the key `token`, and the user name that the host expects with it.
    tokenSecret: ""
    username: ""
    # A ConfigMap with the key `ca.crt`, for a host with a private CA.
    caConfigMap: ""

# The environment whose Settings lie over the general ones, such as staging.
environment: ""

# Never sent to usher, like kube-system, kube-node-lease and usher's own namespace.
excludeNamespaces: []

# How often the replica that registers audits the cluster, for the metric usher_audit_findings, such as 1h. Empty: never.
auditInterval: ""

rbac:
  # Read access for the kinds that policies look up, as printed by `usher manifests --only values`.
  lookups: []
  # The rights to watch and patch pods, which a policy with `split` needs.
  split: false
  # With auditInterval, usher may list pods, workloads and StorageClasses. For other kinds that policies match, add the
  # rules from `usher manifests --only values --audit`.
  audit: []

# Lets the API server stand in for policies with `failurePolicy: Standby`. It needs MutatingAdmissionPolicy.
standby: false

# Lets policies read the data of looked-up Secrets without tls.clientCAConfigMap. Whoever can reach the webhook's port
# can then read what they copy, so set it only with networkPolicy.webhookFrom or the like.
trustCallers: false

# By default usher makes and renews its own CA and certificate, in the Secret usher-tls.
tls:
  # Instead, a Secret of yours with tls.crt, tls.key and ca.crt, for the name usher.NAMESPACE.svc.
  secret: ""
  # Instead, a certificate from cert-manager.
  certManager:
    enabled: false
    # Empty: the chart adds a self-signed CA and its Issuer.
    issuerRef: {}
  # A ConfigMap with the key `ca.crt`. Only clients with a certificate from that CA may then send reviews.
  clientCAConfigMap: ""

image:
  # A released chart names the released image here.
  repository: usher
  # Empty: the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
resources:
  requests: {cpu: 20m, memory: 32Mi}
  # No CPU limit: throttling would delay every pod's creation.
  limits: {memory: 512Mi}

service:
  port: 443
containerPorts:
  # The API server must be able to reach this port on the pods.
  webhook: 8443
  admin: 8080
# Listen on IPv6 as well. Needed where pods have no IPv4 address.
ipv6: false

logLevel: info
# More flags of `usher serve`, and more variables, such as HTTPS_PROXY.
extraArgs: []
extraEnv: []

priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
# Empty: prefer a zone without a replica.
affinity: {}
# Empty: spread over nodes where possible.
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}

podDisruptionBudget:
  enabled: true

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may send reviews: the API servers' addresses. Empty: anyone.
  webhookFrom: []
  # Peers that may read metrics and status. Empty: nobody.
  adminFrom: []

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
