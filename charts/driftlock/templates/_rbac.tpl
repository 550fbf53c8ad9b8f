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
  resources: [clusterdriftpolicies, driftpolicies, clusterdriftexceptions, driftexceptions, clusterdrifthistories, drifthistories]
  verbs: [get, list, watch]
{{- end -}}

{{/* Reading Kubernetes' own kinds. Takes verbs and secrets. RBAC cannot say "all but Secrets", so the core group is spelled out. */}}
{{- define "driftlock.builtinRules" -}}
- apiGroups: [""]
  resources:
    - configmaps
    - endpoints
    - limitranges
    - nodes
    - persistentvolumeclaims
    - persistentvolumes
    - pods
    - podtemplates
    - replicationcontrollers
    - resourcequotas
    {{- if .secrets }}
    - secrets
    {{- end }}
    - serviceaccounts
    - services
  verbs: {{ .verbs }}
- apiGroups:
    - admissionregistration.k8s.io
    - apiregistration.k8s.io
    - apps
    - autoscaling
    - batch
    - certificates.k8s.io
    - discovery.k8s.io
    - flowcontrol.apiserver.k8s.io
    - networking.k8s.io
    - node.k8s.io
    - policy
    - rbac.authorization.k8s.io
    - resource.k8s.io
    - scheduling.k8s.io
    - storage.k8s.io
    - storagemigration.k8s.io
  resources: ["*"]
  verbs: {{ .verbs }}
{{- end -}}

{{/* How long the history keeps an edit, or nothing if there is none. `helm upgrade --reuse-values` brings no `history`. */}}
{{- define "driftlock.historyRetention" -}}
{{- if dig "enabled" true (.Values.history | default dict) }}{{ dig "retention" "30d" (.Values.history | default dict) }}{{ end }}
{{- end -}}
