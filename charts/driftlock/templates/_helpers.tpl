{{- define "driftlock.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* Short enough for the longest suffix, and for the 52 characters of a CronJob's name. */}}
{{- define "driftlock.fullname" -}}
{{- $name := include "driftlock.name" . -}}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- default $joined .Values.fullnameOverride | trunc 46 | trimSuffix "-" -}}
{{- end -}}

{{- define "driftlock.labels" -}}
app.kubernetes.io/name: {{ include "driftlock.name" . }}
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{- define "driftlock.selector" -}}
app.kubernetes.io/name: {{ include "driftlock.name" . }}
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/component: webhook
{{- end -}}

{{/* Takes the root and a suffix for the name. */}}
{{- define "driftlock.clusterMetadata" -}}
{{- $root := first . -}}
name: {{ include "driftlock.fullname" $root }}{{ last . }}
labels:
  {{- include "driftlock.labels" $root | nindent 2 }}
{{- end -}}

{{- define "driftlock.metadata" -}}
namespace: {{ (first .).Release.Namespace }}
{{ include "driftlock.clusterMetadata" . }}
{{- end -}}

{{- define "driftlock.serviceAccount" -}}
{{- default (include "driftlock.fullname" .) .Values.serviceAccount.name -}}
{{- end -}}

{{- define "driftlock.tlsSecret" -}}
{{- if eq .Values.tls.source "secret" -}}
{{- required "tls.source=secret needs tls.secretName" .Values.tls.secretName -}}
{{- else -}}
{{- include "driftlock.fullname" . }}-{{ ternary "certificates" "tls" (eq .Values.tls.source "self") -}}
{{- end -}}
{{- end -}}

{{- define "driftlock.serviceHost" -}}
{{- include "driftlock.fullname" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "driftlock.image" -}}
{{- with .Values.image -}}
{{- /* A values file makes a float of 20270105, which would print with an exponent. */ -}}
{{- $tag := ternary (int64 .tag) .tag (kindIs "float64" .tag) -}}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ default $.Chart.AppVersion $tag }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* The flags that the webhook and the scan share, so that both judge alike. */}}
{{- define "driftlock.judgementArgs" -}}
- --default-mode={{ .Values.defaultMode }}
- --leftovers={{ .Values.leftovers }}
- --controllers={{ .Values.controllers | default "trust" }}
- --unmanaged={{ .Values.unmanaged | default "record" }}
- --max-exception={{ .Values.maxException }}
{{- range .Values.catalog.enable }}
- --catalog-enable={{ . }}
{{- end }}
{{- range .Values.catalog.disable }}
- --catalog-disable={{ . }}
{{- end }}
{{- range $entry, $namespace := .Values.catalog.namespaces }}
- --catalog-namespace={{ $entry }}={{ $namespace }}
{{- end }}
{{- with .Values.argocd }}
{{- with .namespace }}
- --argocd-namespace={{ . }}
{{- end }}
{{- with .trackingMethod }}
- --tracking-method={{ . }}
{{- end }}
{{- with .trackingLabel }}
- --tracking-label={{ . }}
{{- end }}
{{- with .installationId }}
- {{ printf "--installation-id=%s" . | quote }}
{{- end }}
{{- range .users }}
- {{ printf "--argocd-user=%s" . | quote }}
{{- end }}
{{- with .cluster }}
- {{ printf "--argocd-cluster=%s" . | quote }}
{{- end }}
{{- if .url }}
{{- $_ := required "argocd.url needs argocd.tokenSecret.name" .tokenSecret.name }}
- {{ printf "--argocd-url=%s" .url | quote }}
- --argocd-token-file=/etc/driftlock/argocd-token/{{ .tokenSecret.key }}
{{- if .caSecret.name }}
- --argocd-ca-file=/etc/driftlock/argocd-ca/{{ .caSecret.key }}
{{- end }}
{{- end }}
{{- end }}
{{- if .Values.git.enabled }}
- --git
{{- if .Values.git.readRepositorySecrets }}
- --git-repository-secrets
{{- end }}
{{- end }}
{{- end -}}

{{/* The Secrets that those flags name, by the directory each is mounted at. */}}
{{- define "driftlock.sourceSecrets" -}}
{{- with .Values.argocd }}
{{- if .url }}
argocd-token: {{ .tokenSecret.name | quote }}
{{- with .caSecret.name }}
argocd-ca: {{ . | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The end of a container and the rest of its Pod. Takes the root and the Secrets to mount. */}}
{{- define "driftlock.podTail" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{- $secrets := last . }}
    image: {{ include "driftlock.image" $root | quote }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    {{- with $values.extraEnv }}
    env:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    securityContext:
      {{- toYaml $values.securityContext | nindent 6 }}
    volumeMounts:
      - name: tmp
        mountPath: /tmp
      {{- range $directory, $_ := $secrets }}
      - name: {{ $directory }}
        mountPath: /etc/driftlock/{{ $directory }}
        readOnly: true
      {{- end }}
      {{- with $values.extraVolumeMounts }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
volumes:
  - name: tmp
    emptyDir: {}
  {{- range $directory, $secret := $secrets }}
  - name: {{ $directory }}
    secret:
      secretName: {{ $secret }}
  {{- end }}
  {{- with $values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
enableServiceLinks: false
securityContext:
  {{- toYaml $values.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $values $field }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}
