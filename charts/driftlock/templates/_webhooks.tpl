{{/* Takes the root and further annotations. Without the first one, AKS rewrites the namespaceSelector. */}}
{{- define "driftlock.configurationMetadata" -}}
{{- $root := first . -}}
{{- $annotations := merge (deepCopy $root.Values.webhook.annotations) (dict "admissions.enforcer/disabled" "true") (last .) -}}
{{- if eq (include "driftlock.token" $root) "auto" -}}
{{- $_ := set $annotations "driftlock.dev/managed-token" (printf "%s/%s" $root.Release.Namespace (include "driftlock.fullname" $root)) -}}
{{- end -}}
{{- if ne $root.Values.tls.source "self" -}}
{{- $_ := set $annotations "driftlock.dev/tls-source" $root.Values.tls.source -}}
{{- end -}}
{{- if eq $root.Values.tls.source "cert-manager" -}}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" $root.Release.Namespace (include "driftlock.fullname" $root)) -}}
{{- end -}}
{{ include "driftlock.clusterMetadata" (list $root "") }}
annotations:
  {{- toYaml $annotations | nindent 2 }}
{{- end -}}

{{/* auto, none, or the token itself. A client certificate proves more than a token. */}}
{{- define "driftlock.token" -}}
{{- if .Values.tls.clientCaSecret.name }}none{{ else }}{{ .Values.webhook.token | default "auto" }}{{ end -}}
{{- end -}}

{{/* Takes the root and the route. It is empty where the guard writes the path, so that Argo CD stays Synced. */}}
{{- define "driftlock.path" -}}
{{- $root := first . -}}
{{- $token := include "driftlock.token" $root -}}
{{- $live := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" (include "driftlock.fullname" $root) -}}
{{- /* Replicas of 0.2.0 may be running, and they serve no other path. */ -}}
{{- $isPlain := eq (dig "clientConfig" "service" "path" "" (first ($live.webhooks | default (list dict)))) "/validate" -}}
{{- if not (has $token (list "auto" "none")) -}}
/{{ last . }}/{{ $token }}
{{- else if or (eq $token "none") $root.Values.webhook.url $isPlain -}}
/{{ last . }}
{{- end -}}
{{- end -}}

{{/* While replicas with their own certificate are being replaced, their CA stays in the bundle. */}}
{{- define "driftlock.caBundle" -}}
{{- $own := dict -}}
{{- if and .Values.webhook.caBundle (ne .Values.tls.source "self") -}}
{{- $own = lookup "v1" "Secret" .Release.Namespace (printf "%s-certificates" (include "driftlock.fullname" .)) -}}
{{- end -}}
{{- with dig "data" "ca.crt" "" $own -}}
{{- printf "%s\n%s" (b64dec $.Values.webhook.caBundle | trim) (b64dec .) | b64enc -}}
{{- else -}}
{{- .Values.webhook.caBundle -}}
{{- end -}}
{{- end -}}

{{/* What all webhooks have in common. Takes the root, the name and the route. */}}
{{- define "driftlock.webhook" -}}
{{- $root := first . -}}
{{- $webhook := $root.Values.webhook -}}
{{- $path := include "driftlock.path" (list $root (last .)) -}}
name: {{ index . 1 }}.driftlock.dev
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
matchPolicy: Equivalent
timeoutSeconds: {{ $webhook.timeoutSeconds }}
clientConfig:
  {{- if $webhook.url }}
  url: {{ print (trimSuffix "/" $webhook.url) $path | quote }}
  {{- else }}
  service:
    namespace: {{ $root.Release.Namespace }}
    name: {{ include "driftlock.fullname" $root }}
    {{- with $path }}
    path: {{ . }}
    {{- end }}
    port: 443
  {{- end }}
  {{- with include "driftlock.caBundle" $root }}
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
  {{- /* The upgrade that mends a dead guard has to get through. */}}
  {{- if and (eq (last .) "validate") (eq $webhook.failurePolicy "Fail") }}
  {{- $name := include "driftlock.fullname" $root }}
      !(request.resource.group == 'apiextensions.k8s.io' && request.?name.orValue('').endsWith('.driftlock.dev')) &&
      !(request.resource.group == 'rbac.authorization.k8s.io' && request.?namespace.orValue('') + '/' + request.?name.orValue('') in [
        {{- range list "" "-exception-taker" "-history-viewer" "-policy-editor" "-scan" "-scan-view" "-viewer" }}
        '/{{ $name }}{{ . }}',
        {{- end }}
        '{{ $root.Values.argocd.namespace | default "argocd" }}/{{ $name }}-repositories']) &&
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
