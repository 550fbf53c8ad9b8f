{{- $secrets := include "driftlock.sourceSecrets" . | fromYaml }}
{{- if ne .Values.tls.source "self" }}
{{- $_ := set $secrets "tls" (include "driftlock.tlsSecret" .) }}
{{- end }}
{{- with .Values.tls.clientCaSecret.name }}
{{- $_ := set $secrets "client-ca" . }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "driftlock.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    rollingUpdate:
      {{- /* On the host's network a surge Pod may find its port taken on every node. */}}
      maxSurge: {{ ternary 0 1 .Values.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}
  selector:
    matchLabels:
      {{- include "driftlock.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "driftlock.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "driftlock.serviceAccount" . }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "driftlock.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: driftlock
          args:
            - serve
            {{- $address := ternary "[::]" "0.0.0.0" (eq (toString .Values.ipv6) "true") }}
            - --listen={{ $address }}:{{ .Values.port }}
            - --metrics-listen={{ $address }}:{{ .Values.metricsPort }}
            - --log-level={{ .Values.logLevel }}
            - --shutdown-delay=5s
            - --history-retention={{ include "driftlock.historyRetention" . | default "0s" }}
            - --webhook-configuration={{ include "driftlock.fullname" . }}
            {{- if eq .Values.tls.source "self" }}
            - --tls-secret={{ .Release.Namespace }}/{{ include "driftlock.tlsSecret" . }}
            - --tls-name={{ include "driftlock.serviceHost" . }}
            {{- with .Values.webhook.url }}
            - --tls-name={{ (urlParse .).hostname }}
            {{- end }}
            {{- else }}
            - --tls-cert=/etc/driftlock/tls/tls.crt
            - --tls-key=/etc/driftlock/tls/tls.key
            {{- end }}
            {{- if .Values.tls.clientCaSecret.name }}
            - --tls-client-ca=/etc/driftlock/client-ca/{{ .Values.tls.clientCaSecret.key }}
            {{- end }}
            {{- range .Values.tls.clientNames }}
            - {{ printf "--tls-client-name=%s" . | quote }}
            {{- end }}
            {{- with .Values.clusterName }}
            - {{ printf "--cluster-name=%s" . | quote }}
            {{- end }}
            {{- with .Values.denialHelp }}
            - {{ printf "--denial-help=%s" . | replace "$" "$$" | quote }}
            {{- end }}
            {{- include "driftlock.judgementArgs" . | nindent 12 }}
            {{- with .Values.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: https
              containerPort: {{ .Values.port }}
              protocol: TCP
            - name: metrics
              containerPort: {{ .Values.metricsPort }}
              protocol: TCP
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
      {{- include "driftlock.podTail" (list . $secrets) | indent 6 | replace "      \n" "\n" }}
