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
  {{- if eq (last .) "unmanaged" }}
  - name: may-be-unmanaged
    expression: >-
      !(request.resource.group in ['authentication.k8s.io', 'authorization.k8s.io', 'coordination.k8s.io', 'events.k8s.io']) &&
      !(request.resource.group == '' && request.resource.resource in ['bindings', 'events']) &&
      [oldObject, object].exists(o, o != null && o.?metadata.?ownerReferences.orValue([]).size() == 0 &&
        !o.?metadata.?annotations[?'argocd.argoproj.io/tracking-id'].orValue('').endsWith(
          '/' + request.kind.kind + ':' + o.?metadata.?namespace.orValue('') + '/' + o.?metadata.?name.orValue(''))) &&
      !request.userInfo.username.matches('^system:(apiserver$|node:|kube-|cloud-controller-manager$|serviceaccount:kube-system:.*(binder|cleaner|collector|controller|controller-manager|provider|publisher|scheduler|signer)$)')
  {{- else }}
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
  {{- /* CRDs and Scales carry no mark. A mark that names another kind is inherited, as on a ReplicaSet,
  and a new object with another's mark is a copy. A dead guard must not hold up a copy, nor a new CRD.
  Argo CD's field manager shows an object that it tracks by label, whatever the label. The API server
  may have merged that manager into ancient-changes. */}}
      (request.?subResource.orValue('') == 'scale' ||
      (request.resource.group == 'apiextensions.k8s.io' && request.resource.resource == 'customresourcedefinitions'
      {{- if eq (last .) "validate" }} && request.operation != 'CREATE'{{ end }}) ||
      {{- if eq (last .) "validate" }}
      (request.resource.group == 'driftlock.dev' && request.operation == 'CREATE' &&
        request.resource.resource in ['driftexceptions', 'clusterdriftexceptions']) ||
      {{- end }}
      [oldObject, object].exists(o, o != null && (
      {{- if eq $root.Values.argocd.trackingMethod "label" }}
        o.?metadata.?labels[?{{ toJson (default "app.kubernetes.io/instance" $root.Values.argocd.trackingLabel) }}].hasValue() ||
      {{- end }}
        (o.?metadata.?annotations[?'argocd.argoproj.io/tracking-id'].orValue('').contains('/' + request.kind.kind + ':') &&
          (request.operation != 'CREATE' || o.metadata.annotations['argocd.argoproj.io/tracking-id'].endsWith(
            o.metadata.?namespace.orValue('') + '/' + o.metadata.?name.orValue('')))) ||
        o.?metadata.?managedFields.orValue([]).exists(entry, entry.?manager.orValue('') in ['argocd-controller', 'ancient-changes'] ||
          (entry.?manager.orValue('') == 'argocd-application-controller' && request.kind.kind != 'Application')))))
  {{- end }}
  {{- with $webhook.matchConditions }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "driftlock.namespaceSelector" -}}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ append .Values.webhook.excludedNamespaces .Release.Namespace | uniq | toJson }}
    {{- with .Values.webhook.namespaceExpressions }}
    {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end -}}
