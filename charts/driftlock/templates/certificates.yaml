{{- $name := include "driftlock.fullname" . }}
{{- if eq .Values.tls.source "self" }}
{{- /* The replicas fill it. Made here, so that they need no right to create Secrets and uninstalling removes it. */}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "driftlock.metadata" (list . "-certificates") | nindent 2 }}
type: Opaque
{{- else if eq .Values.tls.source "cert-manager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "driftlock.metadata" (list . "") | nindent 2 }}
spec:
  secretName: {{ include "driftlock.tlsSecret" . }}
  dnsNames: [{{ include "driftlock.serviceHost" . }}]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    {{- default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) .Values.tls.issuerRef | toYaml | nindent 4 }}
{{- if not .Values.tls.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "driftlock.metadata" (list . "-ca") | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-ca
---
{{- /* A lasting CA, so that the caBundle stays the same when the leaf is renewed. */}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "driftlock.metadata" (list . "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h0m0s
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "driftlock.metadata" (list . "-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
