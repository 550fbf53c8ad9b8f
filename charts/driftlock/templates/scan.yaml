{{- if .Values.scan.enabled }}
{{- $account := printf "%s-scan" (include "driftlock.fullname" .) }}
{{- $secrets := include "driftlock.sourceSecrets" . | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "driftlock.metadata" (list . "-scan") | nindent 2 }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "driftlock.clusterMetadata" (list . "-scan") | nindent 2 }}
rules:
  {{- include "driftlock.judgementRules" . | nindent 2 }}
  {{- include "driftlock.builtinRules" (dict "verbs" "[get, list]" "secrets" .Values.scan.secrets) | nindent 2 }}
  {{- range .Values.scan.readable }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [get, list]
  {{- end }}
  - apiGroups: [openreports.io]
    resources: [reports, clusterreports]
    verbs: [list]
  - apiGroups: [openreports.io]
    resources: [reports, clusterreports]
    resourceNames: [driftlock]
    verbs: [create, patch, delete]
---
{{ include "driftlock.binding" (dict "root" . "kind" "ClusterRole" "suffix" "-scan" "accounts" (list $account)) }}
---
{{- /* Operators aggregate the reading of their custom resources to `view`. */}}
{{ include "driftlock.binding" (dict "root" . "kind" "ClusterRole" "suffix" "-scan-view" "role" "view" "accounts" (list $account)) }}
{{- end }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "driftlock.metadata" (list . "-scan") | nindent 2 }}
spec:
  schedule: {{ .Values.scan.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      {{- /* A scan that hangs would otherwise hold back all later ones. */}}
      activeDeadlineSeconds: 3000
      template:
        metadata:
          labels:
            {{- $labels := include "driftlock.selector" . | fromYaml }}
            {{- merge (dict "app.kubernetes.io/component" "scan") $labels .Values.podLabels | toYaml | nindent 12 }}
        spec:
          serviceAccountName: {{ $account }}
          restartPolicy: Never
          containers:
            - name: scan
              args:
                - scan
                - --all-namespaces
                - --report
                - --exit-zero
                - --log-level={{ .Values.logLevel }}
                {{- if not .Values.scan.secrets }}
                - --exclude=secrets
                {{- end }}
                {{- include "driftlock.judgementArgs" . | nindent 16 }}
                {{- with .Values.scan.extraArgs }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
              resources:
                {{- toYaml .Values.scan.resources | nindent 16 }}
          {{- include "driftlock.podTail" (list . $secrets) | indent 10 | replace "          \n" "\n" }}
{{- end }}
