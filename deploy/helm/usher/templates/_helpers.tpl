{{/* Names are fixed: a cluster has one usher, whose webhook configurations, Lease and Secret go by that name. */}}

{{- define "usher.selector" -}}
app.kubernetes.io/name: usher
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "usher.labels" -}}
{{ include "usher.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The namespace and labels of a namespaced object. */}}
{{- define "usher.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "usher.labels" . | nindent 2 }}
{{- end }}

{{/* The Secret to mount, if usher does not make its own certificate. */}}
{{- define "usher.tlsSecret" -}}
{{- if and .Values.tls.secret (.Values.tls.certManager).enabled }}
{{- fail "set only one of tls.secret and tls.certManager.enabled" }}
{{- end }}
{{- ternary (.Values.tls.secret | default "") "usher-serving" (not (.Values.tls.certManager).enabled) }}
{{- end }}

{{/* The volumes under /etc/usher, by name. */}}
{{- define "usher.volumes" -}}
{{- with .Values.policies }}
{{- if gt (len (compact (list .files .configMap (.git).url))) 1 }}
{{- fail "set only one of policies.files, policies.configMap and policies.git.url" }}
{{- end }}
{{- if not (.git).url }}
{{- /* Optional, so that a pod can start on the last good revision after the ConfigMap is deleted. */}}
policies: {configMap: {name: {{ .configMap | default "usher-policies" | quote }}, optional: true}}
{{- else }}
{{- with .git.tokenSecret }}
git-token: {secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with .git.caConfigMap }}
git-ca: {configMap: {name: {{ quote . }}}}
{{- end }}
{{- end }}
{{- end }}
{{- with include "usher.tlsSecret" . }}
tls: {secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with .Values.tls.clientCAConfigMap }}
client-ca: {configMap: {name: {{ quote . }}}}
{{- end }}
{{- end }}

{{- define "usher.args" -}}
{{- $any := ternary "0.0.0.0" "[::]" (not .Values.ipv6) -}}
- serve
- --listen={{ $any }}:{{ .Values.containerPorts.webhook }}
- --admin-listen={{ $any }}:{{ .Values.containerPorts.admin }}
- --register
- --namespace=$(POD_NAMESPACE)
- --service=usher:{{ .Values.service.port }}
- --log-level={{ .Values.logLevel }}
{{- with .Values.policies.git | default (dict "url" "") }}
{{- if .url }}
{{- range $flag, $value := dict "git" .url "git-ref" .ref "git-path" .path "git-interval" .interval "git-username" .username }}
{{- if $value }}
- {{ printf "--%s=%s" $flag $value | quote }}
{{- end }}
{{- end }}
{{- if .tokenSecret }}
- --git-token-file=/etc/usher/git-token/token
{{- end }}
{{- if .caConfigMap }}
- --git-ca-file=/etc/usher/git-ca/ca.crt
{{- end }}
{{- else }}
- --policies=/etc/usher/policies
{{- end }}
{{- end }}
{{- with .Values.environment }}
- {{ printf "--environment=%s" . | quote }}
{{- end }}
{{- with .Values.auditInterval }}
- --audit-interval={{ . }}
{{- end }}
{{- range .Values.excludeNamespaces }}
- --exclude-namespace={{ . }}
{{- end }}
{{- if include "usher.tlsSecret" . }}
- --tls-cert=/etc/usher/tls/tls.crt
- --tls-key=/etc/usher/tls/tls.key
{{- end }}
{{- if .Values.tls.clientCAConfigMap }}
- --client-ca=/etc/usher/client-ca/ca.crt
{{- end }}
{{- if .Values.trustCallers }}
- --trust-callers
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
