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
    {{- include "driftlock.namespaceSelector" . | nindent 4 }}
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
  {{- /* It fails open in any case, since it sees creates that are none of Argo CD's business. */}}
  - {{ include "driftlock.webhook" (list . "unmanaged" "unmanaged") | indent 4 | trim }}
    failurePolicy: Ignore
    {{- include "driftlock.namespaceSelector" . | nindent 4 }}
    {{- /* The API server tries this before the match condition, which would cost each Pod of a workload. */}}
    objectSelector:
      matchExpressions:
        {{- range list "pod-template-hash" "controller-revision-hash" "batch.kubernetes.io/controller-uid" "rollouts-pod-template-hash" }}
        - {key: {{ . }}, operator: DoesNotExist}
        {{- end }}
    rules:
      - operations: [CREATE, DELETE]
        apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*"]
        scope: "*"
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
