{{- range list "Mutating" "Validating" }}
---
# usher fills in `webhooks`, but may not create this object. So once it is deleted, it stays deleted.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: usher
  labels:
    {{- include "usher.labels" $ | nindent 4 }}
    # Keeps AKS from rewriting the webhooks. Its documentation names the label in one place and the annotation in another.
    admissions.enforcer/disabled: "true"
  annotations:
    admissions.enforcer/disabled: "true"
{{- end }}
