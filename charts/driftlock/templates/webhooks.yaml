{{- if and (eq .Values.tls.source "secret") (not .Values.webhook.caBundle) (not .Values.webhook.annotations) }}
{{- fail "tls.source=secret needs webhook.caBundle, or webhook.annotations that have one injected" }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "driftlock.configurationMetadata" (list . dict) | nindent 2 }}
webhooks:
  - {{ include "driftlock.webhook" (list . "validate" "validate") | indent 4 | trim }}
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ append .Values.webhook.excludedNamespaces .Release.Namespace | uniq | toJson }}
        {{- with .Values.webhook.namespaceExpressions }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    rules:
      - operations: [CREATE, UPDATE, DELETE]
        apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*"]
        scope: "*"
      - operations: [UPDATE]
        apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*/scale"]
        scope: "*"
      {{- /* The built-in kinds whose /status can change metadata, but for the busiest: Pods and Nodes.
      That of a custom resource cannot. */}}
      {{- range $group, $resources := dict
        "" "namespaces/finalize namespaces/status persistentvolumeclaims/status persistentvolumes/status pods/ephemeralcontainers pods/resize replicationcontrollers/status resourcequotas/status services/status"
        "apiextensions.k8s.io" "customresourcedefinitions/status"
        "apps" "daemonsets/status deployments/status replicasets/status statefulsets/status"
        "autoscaling" "horizontalpodautoscalers/status"
        "batch" "cronjobs/status jobs/status"
        "certificates.k8s.io" "certificatesigningrequests/status"
        "networking.k8s.io" "ingresses/status servicecidrs/status"
        "policy" "poddisruptionbudgets/status"
      }}
      - operations: [UPDATE]
        apiGroups: [{{ quote $group }}]
        apiVersions: ["*"]
        resources: [{{ replace " " ", " $resources }}]
        scope: "*"
      {{- end }}
{{- if .Values.webhook.mutating }}
---
{{- /* The guard adds the rules and the namespaceSelector, for the namespaces that need a rewrite. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "driftlock.configurationMetadata" (list . (dict "driftlock.dev/managed-rules" "true")) | nindent 2 }}
webhooks:
  {{- range list "mutate" "mutate-creates" "mutate-exposed" }}
  - {{ include "driftlock.webhook" (list $ . "mutate") | indent 4 | trim }}
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    {{- if eq . "mutate-exposed" }}
    objectSelector:
      matchExpressions:
        - {key: driftlock.dev/exposed, operator: Exists}
    {{- end }}
  {{- end }}
{{- end }}
