{{- /* For people. None is aggregated to edit or admin: who may edit an object may not thereby excuse the edit. */}}
{{- if .Values.rbac.create }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "driftlock.clusterMetadata" (list . "-viewer") | nindent 2 }}
rules:
  - apiGroups: [driftlock.dev]
    resources: [clusterdriftpolicies, driftpolicies, clusterdriftexceptions, driftexceptions, clusterdrifthistories, drifthistories]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "driftlock.clusterMetadata" (list . "-policy-editor") | nindent 2 }}
rules:
  - apiGroups: [driftlock.dev]
    resources: [clusterdriftpolicies, driftpolicies]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "driftlock.clusterMetadata" (list . "-exception-taker") | nindent 2 }}
rules:
  - apiGroups: [driftlock.dev]
    resources: [clusterdriftexceptions, driftexceptions]
    verbs: [get, list, watch, create, delete]
{{- end }}
