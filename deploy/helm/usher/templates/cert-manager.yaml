{{- if (.Values.tls.certManager).enabled -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: usher-serving
  {{- include "usher.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "usher.tlsSecret" . }}
  dnsNames: ["usher.{{ .Release.Namespace }}.svc"]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef:
    {{- .Values.tls.certManager.issuerRef | default (dict "name" "usher-ca") | toYaml | nindent 4 }}
{{- if not .Values.tls.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: usher-self-signed
  {{- include "usher.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: usher-ca
  {{- include "usher.metadata" . | nindent 2 }}
spec:
  isCA: true
  commonName: usher
  secretName: usher-ca
  duration: 87600h0m0s
  # With the same key, the renewed CA still vouches for the certificate in use.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: usher-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: usher-ca
  {{- include "usher.metadata" . | nindent 2 }}
spec:
  ca: {secretName: usher-ca}
{{- end }}
{{- end }}
