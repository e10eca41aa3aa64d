{{- $version := "" }}
{{- range list "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $version = . }}
{{- end }}
{{- end }}
{{- /* Where the cluster lacks the kind, usher's status says so, and its policies act as Fail. */}}
{{- if and .Values.standby $version }}
{{- range $phase, $version := dict "Mutating" $version "Validating" "v1" }}
---
# usher fills in `matchConditions` and `variables`, without which this does nothing. It may not create the object.
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: {{ $phase }}AdmissionPolicy
metadata:
  name: usher
  labels:
    {{- include "usher.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-node-lease, kube-system]}]
    objectSelector: {}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, podtemplates], scope: "*"}]
  {{- if eq $phase "Mutating" }}
  reinvocationPolicy: IfNeeded
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: 'dyn(variables).?patch.orValue([]).map(p, JSONPatch{op: "add", path: string(p[0]), value: p[1]})'
  {{- else }}
  # Without one, no expression may mention `variables`. usher adds the others.
  variables: [{name: declared, expression: "true"}]
  validations:
    - expression: dyn(variables).?refusals.orValue([]).size() == 0
      messageExpression: string(dyn(variables).refusals[0])
      reason: Forbidden
  {{- end }}
{{- range $name := ternary (list "usher" "usher-trial") (list "usher") (eq $phase "Mutating") }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: {{ $phase }}AdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "usher.labels" $ | nindent 4 }}
spec:
  policyName: usher
  {{- if eq $phase "Validating" }}
  validationActions: [Deny]
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
