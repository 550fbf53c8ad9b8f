{{- $name := include "driftlock.fullname" . }}
{{- $accounts := list (include "driftlock.serviceAccount" .) }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace }}
  name: {{ include "driftlock.serviceAccount" . }}
  labels:
    {{- include "driftlock.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "driftlock.clusterMetadata" (list . "") | nindent 2 }}
rules:
  {{- include "driftlock.judgementRules" . | nindent 2 }}
  - apiGroups: [driftlock.dev]
    resources: [clusterdriftpolicies/status, driftpolicies/status, clusterdriftexceptions/status, driftexceptions/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [argocd-cm]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods, replicationcontrollers]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get]
  {{- range .Values.rbac.scalable }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [get]
  {{- end }}
  {{- if include "driftlock.historyRetention" . }}
  - apiGroups: [driftlock.dev]
    resources: [clusterdrifthistories, drifthistories]
    verbs: [create, update, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  {{- include "driftlock.builtinRules" (dict "verbs" "[get]") | nindent 2 }}
  {{- range dig "readable" list (.Values.history | default dict) }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [get]
  {{- end }}
  {{- end }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [list, watch{{ if or (eq .Values.tls.source "self") (eq (include "driftlock.token" .) "auto") }}, patch{{ end }}]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [list, watch{{ if .Values.webhook.mutating }}, patch{{ end }}]
---
{{ include "driftlock.binding" (dict "root" . "kind" "ClusterRole" "suffix" "" "accounts" $accounts) }}
{{- if eq .Values.tls.source "self" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "driftlock.metadata" (list . "") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "driftlock.tlsSecret" . }}]
    verbs: [list, watch, patch]
---
{{ include "driftlock.binding" (dict "root" . "kind" "Role" "namespace" .Release.Namespace "suffix" "" "accounts" $accounts) }}
{{- end }}
{{- if and .Values.git.enabled .Values.git.readRepositorySecrets }}
{{- $argocd := .Values.argocd.namespace | default "argocd" }}
{{- if .Values.scan.enabled }}
{{- $accounts = append $accounts (printf "%s-scan" $name) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ $argocd }}
  {{- include "driftlock.clusterMetadata" (list . "-repositories") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [argocd-ssh-known-hosts-cm, argocd-tls-certs-cm]
    verbs: [get]
---
{{ include "driftlock.binding" (dict "root" . "kind" "Role" "namespace" $argocd "suffix" "-repositories" "accounts" $accounts) }}
{{- end }}
{{- end }}
