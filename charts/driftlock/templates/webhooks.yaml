{{- if and (eq .Values.tls.source "secret") (not .Values.webhook.caBundle) (not .Values.webhook.annotations) }}
{{- fail "tls.source=secret needs webhook.caBundle, or webhook.annotations that have one injected" }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "driftlock.configurationMetadata" . | nindent 2 }}
webhooks:
  - {{ include "driftlock.webhook" (list . "validate") | indent 4 | trim }}
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    rules:
      - operations: [CREATE, UPDATE, DELETE]
        apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*"]
        scope: "*"
      - operations: [UPDATE]
        apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*/scale", "*/status"]
        scope: "*"
      - operations: [UPDATE]
        apiGroups: [""]
        apiVersions: ["*"]
        resources: [namespaces/finalize, pods/ephemeralcontainers, pods/resize]
        scope: "*"
{{- if .Values.webhook.mutating }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "driftlock.configurationMetadata" . | nindent 2 }}
webhooks:
  - {{ include "driftlock.webhook" (list . "mutate") | indent 4 | trim }}
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*"]
        scope: "*"
{{- end }}
