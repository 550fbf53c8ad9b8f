{{/* Takes the root and further annotations. Without the first one, AKS rewrites the namespaceSelector. */}}
{{- define "driftlock.configurationMetadata" -}}
{{- $root := first . -}}
{{- $annotations := merge (deepCopy $root.Values.webhook.annotations) (dict "admissions.enforcer/disabled" "true") (last .) -}}
{{- if eq $root.Values.tls.source "cert-manager" -}}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" $root.Release.Namespace (include "driftlock.fullname" $root)) -}}
{{- end -}}
{{ include "driftlock.clusterMetadata" (list $root "") }}
annotations:
  {{- toYaml $annotations | nindent 2 }}
{{- end -}}

{{/* What all webhooks have in common. Takes the root, the name and the route. */}}
{{- define "driftlock.webhook" -}}
{{- $root := first . -}}
{{- $webhook := $root.Values.webhook -}}
name: {{ index . 1 }}.driftlock.dev
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
matchPolicy: Equivalent
timeoutSeconds: {{ $webhook.timeoutSeconds }}
clientConfig:
  {{- if $webhook.url }}
  url: {{ printf "%s/%s" (trimSuffix "/" $webhook.url) (last .) | quote }}
  {{- else }}
  service:
    namespace: {{ $root.Release.Namespace }}
    name: {{ include "driftlock.fullname" $root }}
    path: /{{ last . }}
    port: 443
  {{- end }}
  {{- with $webhook.caBundle }}
  caBundle: {{ . | quote }}
  {{- end }}
matchConditions:
  {{- /* One condition, since the API server evaluates all of them, and each has a cost of its own. */}}
  - name: may-be-drift
    expression: >-
      !(request.resource.group == 'coordination.k8s.io' && request.resource.resource == 'leases') &&
      !(request.resource.group in ['', 'events.k8s.io'] && request.resource.resource == 'events') &&
  {{- /* The guard passes these anyway. Not calling it keeps workloads running while it is down. */}}
      !(request.userInfo.username in [
        {{- range list "cronjob-controller" "daemon-set-controller" "deployment-controller" "endpoint-controller" "endpointslice-controller" "generic-garbage-collector" "horizontal-pod-autoscaler" "job-controller" "namespace-controller" "replicaset-controller" "statefulset-controller" }}
        'system:serviceaccount:kube-system:{{ . }}',
        {{- end }}
        'system:kube-controller-manager',
        'system:kube-scheduler']) &&
  {{- if eq (last .) "validate" }}
      (request.?subResource.orValue('') != 'status' ||
        object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({}) ||
        object.metadata.?annotations.orValue({}) != oldObject.metadata.?annotations.orValue({}) ||
        object.metadata.?ownerReferences.orValue([]) != oldObject.metadata.?ownerReferences.orValue([])) &&
  {{- end }}
  {{- /* CRDs and Scales carry no mark. A mark that names another kind is inherited, as on a ReplicaSet.
  Argo CD's field manager shows an object that it tracks by label, whatever the label. The API server
  may have merged that manager into ancient-changes. */}}
      (request.?subResource.orValue('') == 'scale' ||
      (request.resource.group == 'apiextensions.k8s.io' && request.resource.resource == 'customresourcedefinitions') ||
      {{- if eq (last .) "validate" }}
      (request.resource.group == 'driftlock.dev' && request.operation == 'CREATE' &&
        request.resource.resource in ['driftexceptions', 'clusterdriftexceptions']) ||
      {{- end }}
      [oldObject, object].exists(o, o != null && (
      {{- if eq $root.Values.argocd.trackingMethod "label" }}
        o.?metadata.?labels[?{{ toJson (default "app.kubernetes.io/instance" $root.Values.argocd.trackingLabel) }}].hasValue() ||
      {{- end }}
        o.?metadata.?annotations[?'argocd.argoproj.io/tracking-id'].orValue('').contains('/' + request.kind.kind + ':') ||
        o.?metadata.?managedFields.orValue([]).exists(entry, entry.?manager.orValue('') in ['argocd-controller', 'ancient-changes'] ||
          (entry.?manager.orValue('') == 'argocd-application-controller' && request.kind.kind != 'Application')))))
  {{- with $webhook.matchConditions }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
