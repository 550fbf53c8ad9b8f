{{/* Binds a role of the chart to a service account. Takes root, kind, suffix, account, and maybe namespace and role. */}}
{{- define "driftlock.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  {{- with .namespace }}
  namespace: {{ . }}
  {{- end }}
  {{- include "driftlock.clusterMetadata" (list .root .suffix) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ default (printf "%s%s" (include "driftlock.fullname" .root) .suffix) .role }}
subjects:
  {{- range .accounts }}
  - kind: ServiceAccount
    namespace: {{ $.root.Release.Namespace }}
    name: {{ . }}
  {{- end }}
{{- end -}}

{{/* What any judgement reads, in the webhook or in a scan. */}}
{{- define "driftlock.judgementRules" -}}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
- nonResourceURLs: [/api, /api/*, /apis, /apis/*, /openapi/v3, /openapi/v3/*]
  verbs: [get]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [argoproj.io]
  resources: [applications, appprojects]
  verbs: [get, list, watch]
- apiGroups: [driftlock.dev]
  resources: [clusterdriftpolicies, driftpolicies, clusterdriftexceptions, driftexceptions]
  verbs: [get, list, watch]
{{- end -}}
