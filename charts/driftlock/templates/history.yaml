{{- if include "driftlock.historyRetention" . }}
{{- $name := printf "%s-history" (include "driftlock.fullname" .) }}
{{- if .Values.rbac.create }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-viewer
  labels:
    {{- include "driftlock.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [driftlock.dev]
    resources: [drifthistories]
    verbs: [get, list, watch]
{{- end }}
---
{{- /* A role with `*` in one namespace would otherwise let its holder rewrite that namespace's history. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "driftlock.clusterMetadata" (list . "-history") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [driftlock.dev]
        apiVersions: ["*"]
        resources: [drifthistories]
        operations: [CREATE, UPDATE, DELETE]
        scope: "*"
  validations:
    - expression: >-
        authorizer.group('driftlock.dev').resource('drifthistories')
        .check(request.operation == 'DELETE' ? 'delete' : 'update').allowed()
      message: Only driftlock writes a history.
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "driftlock.clusterMetadata" (list . "-history") | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
