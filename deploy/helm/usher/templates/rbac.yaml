apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher
  {{- include "usher.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher
  labels:
    {{- include "usher.labels" . | nindent 4 }}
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
  {{- if .Values.rbac.split }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  {{- end }}
  {{- if .Values.auditInterval }}
  - {apiGroups: [""], resources: [pods, replicationcontrollers], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
  {{- with .Values.rbac.audit }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- if .Values.standby }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings, validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [usher]
    verbs: [get, update]
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingadmissionpolicybindings], resourceNames: [usher-trial], verbs: [get, update]}
  {{- end }}
  {{- with .Values.rbac.lookups }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher
  labels:
    {{- include "usher.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher}
subjects:
  - {kind: ServiceAccount, name: usher, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher
  {{- include "usher.metadata" . | nindent 2 }}
# RBAC cannot limit `create` to a name.
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [usher], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [usher-last-good], verbs: [get, update]}
  {{- if .Values.standby }}
  # For trying compiled policies, in a dry run.
  - {apiGroups: [""], resources: [podtemplates], verbs: [create]}
  {{- end }}
  {{- if not (include "usher.tlsSecret" .) }}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [usher-tls], verbs: [get, update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher
  {{- include "usher.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher}
subjects:
  - {kind: ServiceAccount, name: usher, namespace: {{ .Release.Namespace | quote }}}
