{{- if not (or .Values.policies.configMap (.Values.policies.git).url) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: usher-policies
  {{- include "usher.metadata" . | nindent 2 }}
data:
  {{- .Values.policies.files | default (dict "example.yaml" (.Files.Get "files/example.yaml")) | toYaml | nindent 2 }}
{{- end }}
